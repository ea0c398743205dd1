"""`cubby migrate` against LangBot's own pipelines."""

import secrets

import pytest

from tests.peers.langbot.models import script
from tests.peers.langbot.platforms import HttpBot

LOCAL_AGENT = "plugin:langbot-team/LocalAgent/default"


class Pipeline:
    """One that was set up for LocalAgent. LangBot keeps its settings even without that plugin."""

    def __init__(self, langbot, target, settings):
        self.langbot, self.target = langbot, target
        self.route = f"pipelines/{target['target_uuid']}"
        self.name = f"客服 {secrets.token_hex(4)}"
        ai = {"runner": {"id": LOCAL_AGENT, "expire-time": 77}}
        self.save(self.config() | {"ai": ai | {"runner_config": {LOCAL_AGENT: settings}}})

    def config(self):
        return self.langbot.api("GET", self.route)["pipeline"]["config"]

    def save(self, config):
        self.langbot.api("PUT", self.route, {"name": self.name, "config": config})


@pytest.fixture
def migrate(cubby, langbot):
    url, key = str(langbot.http.base_url), {"LANGBOT_API_KEY": langbot.api_key}
    return lambda *words, **more: cubby.run("migrate", "--langbot", url, *words, env=key, **more)


def test_a_pipeline_moves_over_and_back_and_loses_nothing(
    langbot, runner, website, add_model, migrate
):
    settings = {
        "model": {"primary": add_model(script("Moved.")), "fallbacks": []},
        "prompt": [{"role": "system", "content": 'Say "你好" 😀'}],
        "timeout": 123,
        "retired-setting": 1.5,
    }
    pipeline = Pipeline(langbot, langbot.add_pipeline(runner, {}), settings)
    before = pipeline.config()

    assert "retired-setting" in migrate(pipeline.name).stdout
    assert pipeline.config() == before
    migrate("--apply", pipeline.name)
    after = pipeline.config()
    copied = after["ai"]["runner_config"][runner]
    assert after["ai"]["runner"] == {"id": runner, "expire-time": 77}
    assert (copied["prompt"], copied["timeout"]) == (settings["prompt"], 123)
    assert copied["max-tool-iterations"] == 100 and "retired-setting" not in copied
    assert HttpBot(langbot, website, pipeline.target).chat().ask("Hello").text == "Moved."

    done = migrate("--apply", "--back", pipeline.name, check=False)
    assert done.returncode == 1 and f"no runner {LOCAL_AGENT}" in done.stderr
    # Seen from the other side, the installed runner is the one to go back to.
    copied["timeout"] = 456
    pipeline.save(after | {"ai": after["ai"] | {"runner": before["ai"]["runner"]}})
    migrate("--apply", "--back", "--from", runner, "--to", LOCAL_AGENT, pipeline.name)
    assert pipeline.config() == after

    pipeline.save(after | {"ai": after["ai"] | {"runner": before["ai"]["runner"]}})
    assert "--overwrite" in migrate("--apply", pipeline.name).stdout
    assert pipeline.config() == after
    del after["ai"]["runner_config"][runner]
    assert after | {"ai": after["ai"] | {"runner": before["ai"]["runner"]}} == before


def test_a_name_that_fits_no_pipeline_changes_nothing(runner, migrate):
    done = migrate("--apply", "no such pipeline", check=False)
    assert done.returncode == 1 and "no such pipeline" in done.stderr

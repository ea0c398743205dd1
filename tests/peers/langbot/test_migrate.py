"""`cubby migrate` against LangBot's own pipelines."""

import secrets
from contextlib import contextmanager

import pytest

from tests.peers.langbot.application import until
from tests.peers.langbot.models import run, script
from tests.peers.langbot.platforms import HttpBot
from tests.support.new_plugin import build_new, install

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


@contextmanager
def local_agent_stand_in(langbot, folder):
    """LocalAgent comes only from LangBot's marketplace, so a new plugin takes its id."""
    author = install(folder)
    plugin = build_new(author, "LocalAgent", author="langbot-team") / "build/LocalAgent.so"
    author.run("pack", plugin, "-o", "stand-in.lbpkg")
    langbot.upload(folder / "stand-in.lbpkg")
    try:
        until(lambda: langbot.runner_form(LOCAL_AGENT), "the runner to be offered")
        yield
    finally:
        langbot.uninstall("langbot-team/LocalAgent")


@pytest.fixture
def migrate(cubby, langbot):
    url, key = str(langbot.http.base_url), {"LANGBOT_API_KEY": langbot.api_key}
    return lambda *words, **more: cubby.run("migrate", "--langbot", url, *words, env=key, **more)


def test_a_pipeline_moves_over_and_back_and_loses_nothing(
    langbot, runner, website, add_model, migrate, tmp_path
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
    copied["timeout"] = 456
    pipeline.save(after)
    with local_agent_stand_in(langbot, tmp_path):
        migrate("--apply", "--back", pipeline.name)
    back = pipeline.config()
    assert back["ai"]["runner_config"].pop(runner) == copied
    assert back == before

    assert "--overwrite" in migrate("--apply", pipeline.name).stdout
    assert pipeline.config() == after


def test_a_name_that_fits_no_pipeline_changes_nothing(runner, migrate):
    done = migrate("--apply", "no such pipeline", check=False)
    assert done.returncode == 1 and "no such pipeline" in done.stderr


def test_old_files_go_into_a_chats_box_by_its_reuse_key_and_out_again(cubby, box_service, http_bot):
    def box(verb, *words):
        return cubby.run("box", verb, "--state", box_service.state, *words).stdout

    model = script(
        run("echo new > made"),
        "Made.",
        run("echo more >> reports/旧.txt; cat reports/旧.txt"),
        lambda request: request.result["stdout"],
    )
    chat = http_bot(model).chat()
    chat.ask("Make something")
    (cubby.home / "reports").mkdir()
    (cubby.home / "reports/旧.txt").write_text("old\n")
    assert "runner-" in box("ls", chat.conversation)
    box("cp", "reports", f"{chat.conversation}:/workspace/")
    assert chat.ask("Add to my report").text.split() == ["old", "more"]

    box("cp", f"{chat.conversation}:/workspace", "back")
    assert (cubby.home / "back/made").read_text() == "new\n"
    assert (cubby.home / "back/reports/旧.txt").read_text() == "old\nmore\n"


def test_local_agents_default_time_limit_gives_way_to_cubbys(langbot, runner, migrate):
    pipeline = Pipeline(langbot, langbot.add_pipeline(runner, {}), {"timeout": 300})
    assert "300 s to 1800 s" in migrate("--apply", pipeline.name).stdout
    assert pipeline.config()["ai"]["runner_config"][runner]["timeout"] == 1800

"""What LocalAgent does in a conversation, done by the plugin."""

import base64
import json
import re
import threading
import zipfile
from pathlib import Path

import pytest

from tests.peers.langbot.application import ADMIN_PLUGIN, until
from tests.peers.langbot.models import FAILURE, SMALL_WINDOW, Recorded, export, run, script
from tests.peers.langbot.test_speakers import TIME
from tests.support.build import ROOT
from tests.support.model_server import Raw, event

CANCELLER = """
from langbot_plugin.api.definition.components.runner.runner import Runner
from langbot_plugin.entities.io.actions.enums import PluginToRuntimeAction

class CubbyRunner(Runner):
    async def run(self, ctx):
        data = {"run_id": ctx.run_id, "target_run_id": ctx.input.to_text()}
        await self.plugin.plugin_runtime_handler.call_action(PluginToRuntimeAction.RUN_CANCEL, data)
"""


def test_the_model_sees_the_earlier_turns_with_their_time_and_no_name(http_bot):
    model = script("Hello, Ada.", "You are Ada.")
    chat = http_bot(model).chat()
    chat.ask("I am Ada")
    assert chat.ask("Who am I?").text == "You are Ada."
    first, second = model.requests
    assert re.fullmatch(f"<chat:sent{TIME}/>\nI am Ada", first.shown[0][1])
    assert second.everything.startswith(first.everything)
    assert second.dialogue == [
        ("user", "I am Ada"),
        ("assistant", "Hello, Ada."),
        ("user", "Who am I?"),
    ]


def test_an_image_reaches_the_model(http_bot):
    picture = (ROOT / "docs/langbot.png").read_bytes()
    model = script("A screenshot.")
    assert http_bot(model).chat().ask("What is it?", [(None, picture)]).text == "A screenshot."
    [url] = model.requests[0].images
    assert base64.b64decode(url.partition("base64,")[2]) == picture


def test_a_long_stream_arrives_whole_and_in_order(http_bot):
    text = " ".join(f"词{number}" for number in range(50))
    words = [event({"content": word}) for word in re.findall(r"\S+ ?", text)]
    reply = http_bot(script(Raw([*words, event({}, "stop")]))).chat().ask("Count")
    assert reply.text == text
    assert reply.drafts and all(text.startswith(draft) for draft in reply.drafts)


def test_old_turns_become_a_summary_that_later_runs_reuse(http_bot):
    def respond(request):
        return "Noted." if request.streamed else "The code word is PLUM."

    model = Recorded(respond)
    chat = http_bot(model, SMALL_WINDOW).chat()
    for text in ("PLUM " + "one " * 2200, "two " * 2200, "Which word?"):
        assert chat.ask(text).text == "Noted."

    [summarising] = [request for request in model.requests if not request.streamed]
    assert "PLUM one" in summarising.everything
    for request in model.requests[-2:]:
        assert "The code word is PLUM." in request.everything
        assert "one one" not in request.everything


def test_a_fallback_model_serves_the_whole_run(http_bot, add_model):
    primary, fallback = script(FAILURE), script(run("true"), "From the fallback.")
    chat = http_bot(primary, fallbacks=[add_model(fallback)]).chat()
    assert chat.ask("Hello").text == "From the fallback."
    assert len(primary.requests) == 1


def test_a_message_during_a_run_steers_it(http_bot, langbot):
    steered = threading.Event()

    def think(_):
        assert steered.wait(120)
        return run("true")

    model = script(think, lambda request: f"Heard: {request.dialogue[-1][1]}")
    chat = http_bot(model).chat()
    chat.send("Draw a bar chart")
    until(lambda: model.requests, "the run to start")
    chat.send("Make it a pie")
    until(lambda: langbot.has_queued_steering(chat.runs()[0]), "LangBot to queue it")
    steered.set()
    assert chat.reply().text == "Heard: Make it a pie"
    assert len(chat.runs()) == 1


@pytest.fixture
def cancel(langbot, package, tmp_path):
    """LangBot has no stop button: only a plugin that its settings trust can cancel a run."""
    author, name = ADMIN_PLUGIN.split("/")
    with zipfile.ZipFile(package) as ours, zipfile.ZipFile(tmp_path / "c.lbpkg", "w") as theirs:
        manifest = json.loads(ours.read("manifest.yaml"))
        manifest["metadata"] |= {"author": author, "name": name}
        theirs.writestr("manifest.yaml", json.dumps(manifest))
        theirs.writestr("components/runner/default.py", CANCELLER)
        for path in ("main.py", "assets/icon.svg", "components/runner/default.yaml"):
            theirs.writestr(path, ours.read(path))
    agent = langbot.add_agent(langbot.upload(Path(theirs.filename)), {})["target_uuid"]
    yield lambda run_id: langbot.api("POST", f"agents/{agent}/debug", {"text": run_id})
    langbot.uninstall(ADMIN_PLUGIN)


def test_a_cancelled_run_stops_hands_over_its_file_and_frees_the_chat(http_bot, cancel):
    released = threading.Event()

    def hang(_):
        released.wait(120)
        return run("touch /workspace/late")

    model = script(
        run("echo done > /workspace/a.txt"),
        export("/workspace/a.txt"),
        hang,
        run("ls /workspace/late 2>/dev/null || echo absent"),
        lambda request: request.result["stdout"].strip(),
    )
    chat = http_bot(model).chat()
    chat.send("Work")
    until(lambda: len(model.requests) == 3, "the model to hang")
    cancel(chat.runs()[0]["run_id"])
    assert chat.reply().files == [("a.txt", b"done\n")]
    assert chat.runs()[0]["status"] == "cancelled"
    released.set()
    assert chat.ask("Did you go on?").text == "absent"
    assert "This turn was stopped" in model.requests[-1].everything


def test_a_run_that_langbot_drops_stops_reading_the_model(langbot, runner, add_model):
    """The model is between pieces, since LangBot can lose a cancel that comes with one."""
    hung_up = threading.Event()

    def endless():
        try:
            yield event({"content": "Pondering"})
            while not hung_up.wait(0.2):
                yield b": still here\n\n"
        finally:
            hung_up.set()

    model = script(lambda _: Raw(endless()))
    agent = langbot.add_agent(runner, {"model": {"primary": add_model(model)}})["target_uuid"]
    route = f"/api/v1/agents/{agent}/debug/stream"
    with langbot.http.stream("POST", route, json={"text": "Hi"}, headers=langbot.headers) as reply:
        assert any("Pondering" in line for line in reply.iter_lines())
    assert hung_up.wait(60)

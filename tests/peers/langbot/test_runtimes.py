"""The plugin does not depend on `cubby serve`."""

from contextlib import ExitStack

from tests.peers.langbot.application import until
from tests.peers.langbot.models import run, script


def test_it_chats_with_no_box_runtime_and_runs_commands_on_the_stock_one(
    langbot, box_service, http_bot
):
    model = script("No box.", run("echo $((6 * 7))"), lambda r: r.result["stdout"].strip())
    chat = http_bot(model).chat()
    with box_service.stopped(), ExitStack() as restore:
        until(lambda: not langbot.box_is_available(), "LangBot to miss its Box runtime")
        assert chat.ask("Hello", [("note.txt", b"note")]).text == "No box."
        assert not {"exec", "export_box_files"} & set(model.requests[0].tools)

        restore.callback(langbot.stock_box_runtime().stop)
        until(langbot.box_is_available, "LangBot to find the stock runtime")
        assert langbot.api("GET", "box/status")["backend"]["name"] == "host"
        assert chat.ask("Multiply").text == "42"

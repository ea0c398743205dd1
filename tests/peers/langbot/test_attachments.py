"""Attachments with `cubby serve`. test_runtimes.py tries them on the stock runtime."""

from tests.peers.langbot import attachments
from tests.peers.langbot.models import run, script
from tests.peers.langbot.test_people import Held


def test_each_chat_has_the_plain_inbox(http_bot):
    inboxes = attachments.files_get_their_names_back_and_replace_nothing(http_bot)
    assert inboxes == ("/workspace/inbox", "/workspace/inbox")


def test_a_typed_name_finds_a_file_from_a_mac(http_bot):
    attachments.a_typed_name_finds_a_file_from_a_mac(http_bot)


def test_a_file_that_comes_during_a_run_replaces_nothing(langbot, http_bot):
    held = Held(run("true"))
    model = script(held, run("cat inbox/a.txt inbox/a-2.txt"), lambda r: r.result["stdout"].strip())
    chat = http_bot(model).chat()
    chat.send("Work", [("a.txt", b"first ")])
    held.meanwhile(langbot, chat, lambda: chat.send("This too", [("a.txt", b"second")]))
    assert chat.reply().text.startswith("first second")
    assert "/workspace/inbox/a-2.txt" in model.requests[1].everything
    assert "512 MB of memory" in model.requests[0].everything

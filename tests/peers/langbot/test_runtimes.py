"""The plugin does not depend on `cubby serve`."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.peers.langbot import attachments, calls, control, workbench
from tests.peers.langbot.application import until
from tests.peers.langbot.models import script

CHECKS = [
    *calls.CHECKS,
    *control.CHECKS,
    *workbench.CHECKS,
    attachments.a_typed_name_finds_a_file_from_a_mac,
]


@pytest.fixture(scope="module")
def no_runtime(application, box_service):
    if box_service.child:
        box_service.stop()
    until(lambda: not application.box_is_available(), "LangBot to miss its Box runtime")


@pytest.fixture(scope="module")
def stock_runtime(application, no_runtime):
    # Its `host` backend has no /tmp of its own for the output that is kept.
    kept = Path("/tmp/.cubby-output")
    before = set(kept.glob("*"))
    with closing(application.stock_box_runtime()):
        until(application.box_is_available, "LangBot to find the stock runtime")
        assert application.api("GET", "box/status")["backend"]["name"] == "host"
        yield
    for folder in set(kept.glob("*")) - before:
        shutil.rmtree(folder, ignore_errors=True)


def check_chats_without_a_box(http_bot):
    model = script("No box.")
    assert http_bot(model).chat().ask("Hello", [("note.txt", b"note")]).text == "No box."
    assert "note.txt" in model.requests[0].everything
    assert not {"exec", "export_box_files"} & set(model.requests[0].tools)


@pytest.mark.before_the_service
def test_it_installs_and_chats_where_there_has_never_been_a_box_runtime(
    langbot, box_service, http_bot
):
    assert not box_service.state.exists() and not langbot.box_is_available()
    check_chats_without_a_box(http_bot)


@pytest.mark.after_the_service
def test_it_chats_when_the_runtime_has_gone(no_runtime, http_bot):
    check_chats_without_a_box(http_bot)


@pytest.mark.after_the_service
@pytest.mark.parametrize("check", CHECKS)
def test_on_the_stock_runtime(stock_runtime, http_bot, check):
    check(http_bot)


@pytest.mark.after_the_service
def test_each_chat_has_its_own_inbox_on_the_stock_runtime(stock_runtime, langbot, http_bot):
    """All chats share /workspace here, and LangBot empties its inbox at each start."""
    inboxes = attachments.files_get_their_names_back_and_replace_nothing(http_bot)
    assert len({*inboxes, "/workspace/inbox"}) == 3
    assert not list(langbot.folder.glob("data/box/**/inbox/**/Caf*"))

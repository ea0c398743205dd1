"""What later turns know of earlier work, and the notes that outlast a conversation."""

import re

from tests.peers.langbot.models import FAILURE, call, export, run, script
from tests.peers.langbot.platforms import OneBotGroup
from tests.peers.langbot.test_people import Held


def calls_in(request):
    return [text for role, text in request.dialogue if role == "tool"]


def test_the_next_turn_begins_with_the_last_request(langbot, http_bot):
    def total(request):
        path = re.search(r"/workspace/inbox/\S*sales\.csv", request.everything)[0]
        return run(f"wc -l < {path} > rows.txt; cat rows.txt")

    held = Held(total)
    model = script(
        held, export("/workspace/rows.txt"), "Sent.", run("echo began"), FAILURE, "It failed."
    )
    chat = http_bot(model).chat()
    chat.send("Count the rows", [("sales.csv", b"region,revenue\nNorth,1\n")])
    held.meanwhile(langbot, chat, lambda: chat.send("And send the count"))
    assert chat.reply().files == [("rows.txt", b"2\n")]
    chat.ask("Once more")
    before, after = model.requests[2].dialogue, model.requests[3].dialogue
    assert after[: len(before)] == before
    assert after[len(before)] == ("assistant", "Sent.")
    assert len(calls_in(model.requests[3])) == 2
    assert model.requests[3].everything.count("And send the count") == 1

    assert chat.ask("What happened?").text == "It failed."
    assert "began" in calls_in(model.requests[-1])[-1]
    assert "This turn failed" in model.requests[-1].everything


def test_notes_outlast_a_new_conversation_and_stay_in_their_chat(langbot, http_bot):
    model = script(call("notes", add="Prefers EUR"), "Noted.", "Hello.", "Hello.", "Hello.")
    bot = http_bot(model)
    chat = bot.chat()
    assert chat.ask("Remember my currency").text == "Noted."
    session = {"bot_id": bot.uuid, "session_id": chat.conversation}
    langbot.api("POST", "monitoring/sessions/reset-context", session)
    chat.ask("Hello")
    assert "Prefers EUR" in model.requests[2].everything
    assert "Remember my currency" not in model.requests[2].everything
    bot.chat().ask("Hello")
    assert "Prefers EUR" not in model.requests[3].everything

    assert chat.ask("/notes").text == '1. "Prefers EUR"'
    assert chat.ask("/forget 1").text == "Erased."
    chat.ask("Hello")
    assert "<chat:notes>1" not in model.requests[4].everything
    assert len(model.requests) == 5


def test_a_group_shares_its_notes_and_not_the_work_in_its_box(langbot, add_target, request):
    model = script(run("echo $((6 * 7))-PLUM"), "Done.", "No idea.", "A word.")
    target = add_target(model)
    group = OneBotGroup(langbot, target)
    request.addfinalizer(group.close)
    langbot.change_settings(target, {"box-allowed-senders": [f"{group.uuid}:2000"]})
    group.nickname = "Ann"
    assert group.ask(" /remember Lunch is at noon").text == "Saved as note 1."
    group.ask("Work")
    for member, may in [(2001, False), (2000, True)]:
        group.member = member
        group.ask("What did it print?")
        seen = model.requests[-1].everything
        assert '1. "Lunch is at noon" by "Ann", id "2000"' in seen
        assert ("42-PLUM" in seen, "PLUM" in seen) == (may, may)

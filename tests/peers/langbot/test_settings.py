"""Settings whose effect depends on what LangBot says of a sender or a model."""

import pytest

from tests.peers.langbot.models import Recorded, run, script
from tests.support.model_server import Reply


def try_a_command(request):
    role, text = request.dialogue[-1]
    if role != "tool":
        return run(text.partition("$ ")[2])
    return request.result["stdout"].strip() if "exec" in request.tools else "refused"


def test_only_the_listed_members_of_a_group_reach_its_box(onebot_group):
    group = onebot_group(Recorded(try_a_command), {"box-allowed-senders": ["2000"]})
    assert group.ask("$ echo mine > a; cat a").text == "mine"
    group.member = 2001
    assert group.ask("$ echo theirs > a; cat a").text == "refused"
    group.member = 2000
    assert group.ask("$ cat a").text == "mine"


def test_a_key_with_the_sender_gives_each_member_a_box(onebot_group):
    settings = {"box-session-id-template": "{launcher_type}_{launcher_id}_{sender_id}"}
    group = onebot_group(Recorded(try_a_command), settings)
    for member, lines in [(2000, "1"), (2001, "1"), (2000, "2")]:
        group.member = member
        assert group.ask("$ echo >> a; wc -l < a").text == lines


@pytest.mark.parametrize("removed", [False, True])
def test_reasoning_reaches_the_chat_unless_it_is_removed(http_bot, removed):
    thinking = Reply("Four.", fields={"reasoning_content": "Two and two."})
    reply = http_bot(script(thinking), {"remove-think": removed}).chat().ask("2+2?")
    assert reply.text.endswith("Four.")
    assert ("Two and two." in "".join(reply.drafts + reply.messages)) != removed

"""Models' slips, reasoning, call ids, finish reasons and long chats, as LangBot passes them on."""

import pytest

from tests.peers.langbot.models import Recorded, script
from tests.support.model_habits import CUTS, REASONED, SLIPS, calls_with_one_id, check_ids
from tests.support.model_server import Reply, in_order


def test_remove_think_leaves_the_whole_answer_and_no_reasoning(http_bot):
    chat = http_bot(script(*(reply for reply, _ in REASONED)), {"remove-think": True}).chat()
    for _, answer in REASONED:
        reply = chat.ask("6*7?")
        assert reply.text == answer
        assert "ponder" not in "".join(reply.drafts)


# Those in which LangBot has a part: it relays the stream, the empty answers and the files.
@pytest.mark.parametrize(
    "name",
    [
        "a promised file",
        "a file promised twice",
        "a file in the wrong folder",
        "two empty answers",
        "no words for a file",
        "a call as text",
        "arguments as strings",
    ],
)
def test_the_model_is_told_of_a_slip_and_the_user_gets_an_answer(langbot, http_bot, name):
    """What was streamed before the answer stays, since QQ refuses a message that does not grow."""
    slip = SLIPS[name]
    answer, bodies = in_order(*slip.replies), []
    chat = http_bot(lambda body: bodies.append(body) or answer(body)).chat()
    reply = chat.ask("Go")
    assert len(bodies) == len(slip.replies)
    final = langbot.rows("transcript", chat.conversation)[-1]["content"]
    shown = "".join([*reply.drafts, reply.text])
    slip.check(bodies[-1], final, [file for file, _ in reply.files], shown)
    assert reply.text.endswith(final) and all(map(reply.text.startswith, reply.drafts))


def test_call_ids_are_unique_in_every_request(http_bot):
    answer = in_order(calls_with_one_id("a"), calls_with_one_id("b", "c"), "Done.")
    bodies = []
    chat = http_bot(lambda body: bodies.append(body) or answer(body)).chat()
    assert chat.ask("Look").text == "Done."
    check_ids(bodies[-1], 3)


def test_the_user_is_told_of_a_reply_that_was_cut(onebot_group):
    group = onebot_group(script(*(Reply("It is fo", finish=reason) for reason in CUTS)))
    for cause in CUTS.values():
        text, notice = group.ask("6*7?").text.split("\n\n")
        assert text == "It is fo" and "cut off" in notice and cause in notice


def test_history_past_the_fetch_limit_is_summarised(http_bot):
    model = Recorded(lambda request: "Noted." if request.streamed else request.dialogue[-1][1])
    chat = http_bot(model, {"context-history-fetch-limit": 2, "box-enabled": False}).chat()
    for turn in range(4):
        chat.ask(f"word{turn}")
    assert all(f"word{turn}" in model.requests[-1].everything for turn in range(4))
    assert len(model.requests[-1].dialogue) <= 4


def test_a_reply_that_ends_in_an_error_is_kept_and_called_cut(http_bot, onebot_group):
    model = Recorded(Reply("It is fo", finish="error"))
    for chat in http_bot(model).chat(), onebot_group(model):
        text, notice = chat.ask("6*7?").text.split("\n\n")
        assert text == "It is fo" and "cut off by a failure" in notice

"""Models' slips, reasoning in the text, repeated call ids, cut-off replies and long chats."""

import json

import pytest

from tests.support.chat import delivered
from tests.support.model_habits import CUTS, REASONED, SLIPS, calls_with_one_id, check_ids
from tests.support.model_server import ModelServer, Reply, in_order


def say(cubby, server, text, *settings):
    flags = [word for setting in settings for word in ("--set", setting)]
    model = ("--model-url", server.url, "--model", "tiny")
    return cubby.run("chat", *model, *flags, text).stdout.strip()


@pytest.mark.parametrize(("reply", "answer"), REASONED)
def test_remove_think_leaves_the_whole_answer_and_no_reasoning(cubby, reply, answer):
    with ModelServer(in_order(reply)) as server:
        assert say(cubby, server, "6*7?", "remove-think=true") == answer


@pytest.mark.parametrize("name", SLIPS)
def test_the_model_is_told_of_a_slip_and_the_user_gets_an_answer(cubby, name):
    with ModelServer(in_order(*SLIPS[name].replies)) as server:
        answer = say(cubby, server, "Go")
    assert len(server.requests) == len(SLIPS[name].replies)
    SLIPS[name].check(server.requests[-1], answer, sorted(delivered(cubby)))


def test_call_ids_are_unique_in_every_request_and_never_change(cubby):
    rounds = calls_with_one_id("a"), calls_with_one_id("b", "c"), calls_with_one_id("d")
    with ModelServer(in_order(*rounds, "Done.")) as server:
        assert say(cubby, server, "Look") == "Done."
    check_ids(server.requests[3], 4)
    earlier = server.requests[2]["messages"]
    assert server.requests[3]["messages"][: len(earlier)] == earlier


@pytest.mark.parametrize(("reason", "cause"), [*CUTS.items(), ("error", "failure")])
def test_the_user_is_told_of_a_reply_that_was_cut(cubby, reason, cause):
    with ModelServer(in_order(Reply("It is fo", finish=reason), Reply(finish=reason))) as server:
        text, notice = say(cubby, server, "6*7?").split("\n\n")
        assert text == "It is fo" and "cut off" in notice and cause in notice
        assert say(cubby, server, "Again?") == notice


def test_a_long_chat_is_summarised_and_nothing_falls_between(cubby):
    def respond(body):
        if "tools" in body:
            return "Noted."
        return "Gist: " + body["messages"][-1]["content"].replace("Noted.", "")

    with ModelServer(respond) as server:
        for turn in range(7):
            say(cubby, server, f"word{turn}", "context-history-fetch-limit=3")
            request = server.requests[-1]["messages"]
            assert all(f"word{earlier}" in json.dumps(request) for earlier in range(turn + 1))
            assert sum(message["role"] != "system" for message in request) <= 6
    assert sum("tools" not in body for body in server.requests) == 2

"""Windows that nobody has set. LangBot shows only some refusals as an overflow, and no size."""

import json

import pytest

from tests.support.small_model import REFUSALS, CuttingModel, SmallModel, chatter, kind_of

FACT, QUESTION = "I prefer EUR", "Message Which currency?"


@pytest.mark.parametrize(("window", "refusal"), [(4096, "hidden"), (8192, "worded")])
def test_a_chat_goes_on_in_a_small_window(http_bot, window, refusal):
    model = SmallModel(window, refusal)
    chat = http_bot(model).chat()
    for line in (FACT, *[chatter(n, window // 4) for n in range(4)], "Message $ seq 1 9000"):
        assert chat.ask(line).text == "Noted."
    assert model.refused
    assert (model.count("trial") > 0) == (refusal == "hidden")

    model.refused.clear()
    for number in range(2):
        assert chat.ask(chatter(number, window // 3)).text == "Noted."
    assert chat.ask(QUESTION).text == "EUR"
    assert model.refused == []


def test_a_silent_cut_is_noticed(http_bot):
    model = CuttingModel(4096)
    chat = http_bot(model).chat()
    for line in (FACT, *[chatter(n, 1500) for n in range(3)]):
        chat.ask(line)
    assert chat.ask(QUESTION).text == "EUR"
    assert model.count("trial") == 1


def test_a_refused_message_is_not_taken_for_an_overflow(http_bot):
    model = SmallModel(200_000)
    chat = http_bot(model).chat()
    first = chatter(0, 4000)
    chat.ask(first)
    model.fail = lambda body: REFUSALS["hidden"] if "forbidden" in str(body) else None
    assert chat.ask("A forbidden word").text != "Noted."
    model.fail = lambda _body: None
    assert chat.ask("Hello").text == "Noted."
    assert first.strip() in json.dumps(model.taken[-1])
    assert model.count("summary") == 0


def test_old_turns_stay_until_a_summary_has_them(http_bot):
    model = SmallModel(200_000, fail=lambda body: kind_of(body) == "summary" and REFUSALS["hidden"])
    chat = http_bot(model, {"context-history-fetch-limit": 2}).chat()
    for line in (FACT, "Two", "Three"):
        chat.ask(line)
    assert chat.ask(QUESTION).text == "EUR"
    assert model.refused

    model.fail = lambda _body: None
    chat.ask("Five")
    assert chat.ask(QUESTION).text == "EUR"
    assert "Two" not in json.dumps(model.taken[-1])

"""Long chats with models whose window nobody has set."""

import json
import sqlite3
from contextlib import closing
from itertools import pairwise

import pytest

from tests.support.chat import state
from tests.support.model_server import ModelServer, Refusal
from tests.support.small_model import REFUSALS, SmallModel, chatter, kind_of, tokens_in

FACT, QUESTION = "I prefer EUR", "Message. Message Which currency?"


def talk(cubby, model, *lines, flags=(), check=True):
    with ModelServer(model) as server:
        words = ["chat", "--model-url", server.url, "--model", "small", *flags]
        done = cubby.run(*words, input="\n".join(lines), check=check)
    return done.stdout.splitlines()


def stored(cubby, word):
    with closing(sqlite3.connect(state(cubby) / "chat/chat.db")) as database:
        rows = database.execute("SELECT value FROM state WHERE instr(key, ?)", [word]).fetchall()
    return json.loads(rows[0][0]) if rows else None


def learned(cubby):
    known = stored(cubby, "cubby.windows")
    return known["value"]["small"]["tokens"] if known else 0


def let_an_hour_pass(cubby):
    with closing(sqlite3.connect(state(cubby) / "chat/chat.db")) as database, database:
        database.execute(
            "UPDATE state SET value = json_set(value, '$.value.small.checked_at',"
            " unixepoch() - 3601) WHERE instr(key, 'cubby.windows')"
        )


@pytest.mark.parametrize("refusal", REFUSALS)
@pytest.mark.parametrize("window", [4096, 8192, 32768])
def test_a_chat_goes_on_in_a_small_window(cubby, window, refusal):
    model = SmallModel(window, refusal)
    lines = [chatter(n, window // 25) for n in range(40)]
    lines[10] = lines[30] = "Message $ seq 1 9000"
    assert talk(cubby, model, FACT, *lines, QUESTION) == ["Noted."] * 41 + ["EUR"]
    assert window / 2 <= learned(cubby) <= window
    assert len(model.refused) <= 12

    model.refused.clear()
    assert talk(cubby, model, *lines[11:25], QUESTION)[-1] == "EUR"
    assert model.refused == []


def test_a_long_chat_moves_to_a_small_model(cubby):
    middle = f"{chatter(0, 9000)} {FACT}. {chatter(0, 900)}"
    talk(cubby, SmallModel(200_000), middle, *[chatter(n, 600) for n in range(30)])
    assert talk(cubby, SmallModel(4096), QUESTION) == ["EUR"]
    assert learned(cubby) == 4096


def test_the_first_turn_is_known_after_500_and_most_requests_extend_the_last(cubby):
    model = SmallModel(200_000)
    lines = [chatter(n, 10) for n in range(500)]
    assert (
        talk(cubby, model, FACT, *lines, QUESTION, flags=["--set", "box-enabled=false"])[-1]
        == "EUR"
    )
    requests = [body["messages"] for body in model.turns()]
    assert sum(after[: len(before)] != before for before, after in pairwise(requests)) <= 20
    assert max(map(len, requests)) <= 104


@pytest.mark.parametrize("window", [8192, 200_000])
def test_nothing_is_lost_while_summaries_fail(cubby, window):
    def no_summaries(body):
        return Refusal(403, b"no") if kind_of(body) == "summary" else None

    # An excerpt has only the ends of this message.
    hidden = f"{chatter(0, 300)} I prefer CHF. {chatter(0, 300)}"
    lines = [FACT, hidden, *[chatter(n, 150) for n in range(55)], QUESTION]
    assert talk(cubby, SmallModel(window, fail=no_summaries), *lines)[-1].endswith("EUR")
    assert stored(cubby, "checkpoint") is None
    assert talk(cubby, SmallModel(window), QUESTION) == ["CHF. I prefer EUR"]
    assert "CHF" in stored(cubby, "checkpoint")["summary"]


def refuses_everything(_body):
    return REFUSALS["hidden"]


def refuses_a_word(body):
    return REFUSALS["hidden"] if "Message 3." in json.dumps(body) else None


def limits_long_requests(body):
    too_many = Refusal(429, {"error": {"message": "Slow down"}}, {"Retry-After": "0"})
    return too_many if tokens_in(body) > 3000 else None


def calls_everything_too_long(_body):
    return REFUSALS["worded"]


@pytest.mark.parametrize(
    "fail", [refuses_everything, refuses_a_word, limits_long_requests, calls_everything_too_long]
)
def test_another_failure_teaches_no_window_and_loses_no_history(cubby, fail):
    lines = [chatter(n, 600) for n in range(12)]
    talk(cubby, SmallModel(200_000), *lines)
    assert "Noted." not in talk(cubby, SmallModel(200_000, fail=fail), "Hello", check=False)
    assert learned(cubby) == 0

    model = SmallModel(200_000)
    talk(cubby, model, "Hello again")
    assert all(line.strip() in json.dumps(model.taken[0]) for line in lines)


def test_filler_that_was_taken_is_not_paid_for_twice(cubby):
    talk(cubby, SmallModel(200_000), *[chatter(n, 600) for n in range(12)])
    model = SmallModel(200_000, fail=refuses_a_word)
    talk(cubby, model, "One", "Two", "Three", check=False)
    assert model.count("trial") == 2


def test_a_passing_failure_is_only_repeated(cubby):
    talk(cubby, SmallModel(200_000), *[chatter(n, 600) for n in range(12)])
    once = iter([REFUSALS["hidden"]])
    model = SmallModel(200_000, fail=lambda _body: next(once, None))
    assert talk(cubby, model, "Hello") == ["Noted."]
    assert model.turns() == model.refused
    assert learned(cubby) == 0


def test_a_window_that_grew_is_found_again(cubby):
    lines = [chatter(n, 400) for n in range(24)]
    talk(cubby, SmallModel(8192), *lines)
    small = learned(cubby)
    let_an_hour_pass(cubby)
    same = SmallModel(8192)
    talk(cubby, same, *lines)
    assert (learned(cubby), same.count("trial")) == (small, 1)

    let_an_hour_pass(cubby)
    grown = SmallModel(32768)
    talk(cubby, grown, *lines)
    assert (learned(cubby), grown.count("summary")) == (0, 0)
    assert tokens_in(grown.taken[-1]) > 8192


def test_a_changed_setting_forgets_the_window(cubby):
    lines = [chatter(n, 400) for n in range(24)]
    talk(cubby, SmallModel(8192), *lines)
    grown = SmallModel(32768)
    talk(cubby, grown, *lines, flags=["--set", "context-window-tokens=32768"])
    assert grown.count("summary") == grown.count("trial") == 0

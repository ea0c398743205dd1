"""Long chats with models whose window nobody has set."""

import json
import sqlite3
from contextlib import closing
from itertools import pairwise

import pytest

from tests.support.build import ROOT
from tests.support.chat import state
from tests.support.model_server import ModelServer, Refusal
from tests.support.small_model import (
    REFUSALS,
    CuttingModel,
    SmallModel,
    chatter,
    kind_of,
    tokens_in,
    with_usage,
)

FACT, QUESTION = "I prefer EUR", "Message Which currency?"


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


def add_turns(cubby, *lines):
    """Stores them as answered, which is much quicker than to say them."""
    cubby.run("chat", "/usage")
    with closing(sqlite3.connect(state(cubby) / "chat/chat.db")) as database, database:
        database.executemany(
            "INSERT INTO history SELECT 'person_main', coalesce(max(seq), 0) + 1,"
            " hex(randomblob(8)), json_object('role', ?, 'content', ?), unixepoch() FROM history",
            [pair for line in lines for pair in (("user", line), ("assistant", "Noted."))],
        )


def let_an_hour_pass(cubby):
    with closing(sqlite3.connect(state(cubby) / "chat/chat.db")) as database, database:
        database.execute(
            "UPDATE state SET value = json_set(value, '$.value.small.checked_at',"
            " unixepoch() - 3601) WHERE instr(key, 'cubby.windows')"
        )


@pytest.mark.parametrize(
    ("window", "refusal"), [(4096, "hidden"), (8192, "worded"), (32768, "hidden")]
)
def test_a_chat_goes_on_in_a_small_window(cubby, window, refusal):
    model = SmallModel(window, refusal)
    lines = [chatter(n, window // 14) for n in range(20)]
    lines[5] = lines[17] = "Message $ seq 1 9000"
    assert talk(cubby, model, FACT, *lines, QUESTION) == ["Noted."] * 21 + ["EUR"]
    assert window / 2 <= learned(cubby) <= window
    assert len(model.refused) <= 12

    model.refused.clear()
    assert talk(cubby, model, *lines[6:16], QUESTION)[-1] == "EUR"
    assert model.refused == []


def test_a_long_chat_moves_to_a_small_model(cubby):
    middle = f"{chatter(0, 9000)} {FACT}. {chatter(0, 900)}"
    add_turns(cubby, middle, *[chatter(n, 600) for n in range(30)])
    assert talk(cubby, SmallModel(4096), QUESTION) == ["EUR"]
    assert learned(cubby) == 4096


@pytest.mark.parametrize("window", [4096, 200_000])
def test_the_first_turn_is_known_after_500(cubby, window):
    add_turns(cubby, FACT)
    for start in range(0, 500, 50):
        add_turns(cubby, *[chatter(n, 10) for n in range(start, start + 50)])
        model = SmallModel(window)
        assert talk(cubby, model, "Message") == ["Noted."]
        assert len(model.turns()[0]["messages"]) <= 104
    assert talk(cubby, model, QUESTION) == ["EUR"]


@pytest.mark.parametrize("window", [8192, 200_000])
def test_most_requests_begin_with_the_one_before(cubby, window):
    add_turns(cubby, *[chatter(n, 50) for n in range(100)])
    model = SmallModel(window)
    talk(cubby, model, *[chatter(n, 50) for n in range(30)])
    requests = [body["messages"] for body in model.turns()]
    assert sum(after[: len(before)] != before for before, after in pairwise(requests)) <= 1


@pytest.mark.parametrize("window", [8192, 200_000])
def test_nothing_is_lost_while_summaries_fail(cubby, window):
    def no_summaries(body):
        return Refusal(403, b"no") if kind_of(body) == "summary" else None

    # An excerpt has only the ends of this message.
    hidden = f"{chatter(0, 300)} I prefer CHF. {chatter(0, 300)}"
    add_turns(cubby, FACT, hidden, *[chatter(n, 150) for n in range(55)])
    assert talk(cubby, SmallModel(window, fail=no_summaries), "Hi", QUESTION)[-1].endswith("EUR")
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
    add_turns(cubby, *lines)
    assert "Noted." not in talk(cubby, SmallModel(200_000, fail=fail), "Hello", check=False)
    assert learned(cubby) == 0

    model = SmallModel(200_000)
    talk(cubby, model, "Hello again")
    assert all(line.strip() in json.dumps(model.taken[0]) for line in lines)


@pytest.mark.parametrize("status", [400, 413])
def test_a_refused_image_is_left_out_and_teaches_no_window(cubby, status):
    def no_images(body):
        return Refusal(status, b"no") if "image_url" in str(body) else None

    add_turns(cubby, *[chatter(n, 600) for n in range(12)])
    model = SmallModel(10**7, fail=no_images)
    assert talk(cubby, model, "See", flags=["--attach", ROOT / "docs/langbot.png"]) == ["Noted."]
    assert (learned(cubby), len(model.refused), model.count("summary")) == (0, 1, 0)


def test_filler_that_was_taken_is_not_paid_for_twice(cubby):
    add_turns(cubby, *[chatter(n, 600) for n in range(12)])
    model = SmallModel(200_000, fail=refuses_a_word)
    talk(cubby, model, "One", "Two", "Three", check=False)
    trials = [body for body in model.taken if kind_of(body) == "trial"]
    assert sum(tokens_in(body) > 1000 for body in trials) == 1


def refuses_what_is_forbidden(body):
    return REFUSALS["hidden"] if "FORBIDDEN" in json.dumps(body) else None


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["A FORBIDDEN word"], 12000),
        (["Message $ echo forbidden | tr a-z A-Z"], 0),
        (["/remember A FORBIDDEN word", "/notes", "Hello", "/forget 1"], 0),
    ],
)
def test_a_turn_that_is_refused_for_its_content_does_not_jam_the_chat(cubby, lines, words):
    model = SmallModel(24_000, fail=refuses_what_is_forbidden)
    said = talk(cubby, model, FACT, chatter(0, words), *lines, QUESTION, check=False)
    assert said[-1] == "EUR"
    assert "provider refused it" in json.dumps(model.taken[-1])
    assert learned(cubby) == 0

    model.refused.clear()
    flags = ["--set", "context-history-fetch-limit=1"]
    assert talk(cubby, model, "Message", QUESTION, flags=flags) == ["Noted.", "EUR"]
    assert model.count("summary") > 0
    assert model.refused == []


def test_turns_that_failed_in_an_outage_stay(cubby):
    failures = iter([REFUSALS["hidden"]] * 2)
    model = SmallModel(200_000, fail=lambda _body: next(failures, None))
    assert talk(cubby, model, FACT, QUESTION, check=False)[-1] == "EUR"
    assert stored(cubby, "withheld") is None


def test_a_summary_of_a_request_that_was_cut_is_not_kept(cubby):
    class KeepsTheEnd(CuttingModel):
        def answer(self, body):
            cut = kind_of(body) == "summary" and tokens_in(body) > self.window
            return "They talked." if cut else super().answer(body)

    add_turns(cubby, FACT, *[chatter(n, 300) for n in range(55)])
    assert talk(cubby, KeepsTheEnd(4096), QUESTION) == ["EUR"]
    assert learned(cubby) == 4096


def test_a_passing_failure_is_only_repeated(cubby):
    add_turns(cubby, *[chatter(n, 600) for n in range(12)])
    once = iter([REFUSALS["hidden"]])
    model = SmallModel(200_000, fail=lambda _body: next(once, None))
    assert talk(cubby, model, "Hello") == ["Noted."]
    assert model.turns() == model.refused
    assert learned(cubby) == 0


def fill_and_talk(cubby, model, flags=()):
    add_turns(cubby, *[chatter(n, 1200) for n in range(8)])
    talk(cubby, model, "Hello", flags=flags)
    return model


@pytest.mark.parametrize("kind", [SmallModel, CuttingModel])
def test_a_window_that_grew_is_found_again(cubby, kind):
    fill_and_talk(cubby, kind(8192))
    small = learned(cubby)
    assert 8192 <= small <= 12288
    let_an_hour_pass(cubby)
    assert fill_and_talk(cubby, kind(8192)).count("trial") == 1
    assert fill_and_talk(cubby, kind(8192)).count("trial") == 0
    assert learned(cubby) == small

    let_an_hour_pass(cubby)
    grown = fill_and_talk(cubby, kind(32768))
    assert (learned(cubby), grown.count("summary")) == (0, 0)
    assert tokens_in(grown.taken[-1]) > 8192


def test_a_changed_setting_forgets_the_window(cubby):
    fill_and_talk(cubby, SmallModel(8192))
    grown = fill_and_talk(cubby, SmallModel(32768), ["--set", "context-window-tokens=32768"])
    assert grown.count("summary") == grown.count("trial") == 0


def test_a_server_that_leaves_its_cache_out_of_the_count_gets_one_trial(cubby):
    trials = []

    def answer(body):
        trials.extend([body] * (kind_of(body) == "trial"))
        return with_usage(body, "Noted.", tokens_in(body) if kind_of(body) == "trial" else 1500)

    fill_and_talk(cubby, answer)
    let_an_hour_pass(cubby)
    fill_and_talk(cubby, answer)
    assert (learned(cubby), len(trials)) == (0, 1)

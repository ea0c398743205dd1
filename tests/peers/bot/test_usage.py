"""Who used how much? Cap each person at so many tokens a day."""

import json
import os
import signal
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.support import model_server
from tests.support.bot import Bot
from tests.support.clock import Clock
from tests.support.model_server import ModelServer, Reply, call
from tests.support.platforms.telegram_api import find_entities
from tests.support.platforms.world import File
from tests.support.service import Sleeper, eventually

pytestmark = pytest.mark.on("telegram")

CALL = 15  # The tokens that the test's server reports for each request.
BURN = "python3 -c 'while __import__(\"time\").process_time() < 0.3: pass'"


def usage(bot, *flags):
    return json.loads(bot.cubby.run("usage", "--state", bot.state, "--json", *flags).stdout)


def rows(bot, sql):
    with closing(sqlite3.connect(bot.state / "chat/chat.db")) as database:
        return database.execute(sql).fetchall()


def texts(world, chat):
    return [shown.text for shown in world.replies(chat)]


def noon(cubby):
    """A clock that is at 12:00 in Shanghai, so that no test meets a midnight by chance."""
    next_noon = datetime.now(UTC).replace(hour=4, minute=0, second=0).timestamp() + 86400
    return Clock(cubby, int(next_noon - time.time()) % 86400 - 86400)


@pytest.mark.on("matrix")
def test_the_operator_sees_who_used_what_and_caps_each_person(cubby, world, model):
    admin, member, other = (world.person(name) for name in ("admin", "member", "other"))
    chat, group, clock = world.private(member), world.group(other, member, admin), noon(cubby)
    bot = Bot(
        cubby,
        model,
        world.entry(admins=[admin.id], allow=["*"]),
        env=clock.env,
        agent={"time-zone": "Asia/Shanghai"},
        budgets={"person": 2 * CALL, "bot": 5 * CALL, "people": {other.id: "1,000,000"}},
    )
    with bot:
        world.say(
            group, member, f"<<run {BURN}; head -c 2M /dev/zero | tee big | wc>>", mention=True
        )
        world.wait_text(group, "Ran")
        world.say(chat, member, "<<say unwanted>>", file=File("a.txt", b"a"))
        refusal = world.wait_text(chat, "Sorry").text
        assert "your daily cap of 30 tokens" in refusal and "Send your files again" in refusal
        assert "resets at midnight (Asia/Shanghai), in 1" in refusal
        for _ in range(4):
            world.say(chat, member, "<<say unwanted>>")
        world.say(chat, member, "/notes")
        eventually(lambda: len(texts(world, chat)) == 2)
        world.say(chat, member, "/usage")
        world.wait_text(chat, "You today, in all chats: 1 turn, 30 of 30 tokens. Your cap resets")
        assert sum("Sorry" in text for text in texts(world, chat)) == 1

        world.say(group, other, "<<run echo second>>", mention=True)
        world.wait_text(group, "second")
        world.say(group, other, "<<say third>>", mention=True)
        world.wait_text(group, "third")
        world.say(group, other, "<<say unwanted>>", mention=True)
        world.wait_text(group, "the bot has reached its daily cap")
        world.say(group, admin, "<<say fourth>>", mention=True)
        world.wait_text(group, "fourth")
        assert len(model.requests) == 6 and "answers only admins" in bot.log

        people = {row["id"]: row for row in usage(bot)["people"]}
        assert [(key, row["tokens"]) for key, row in people.items()] == [
            (other.id, 3 * CALL),
            (member.id, 2 * CALL),
            (admin.id, CALL),
        ]
        assert people[member.id]["name"] == f"member (matrix {member.id})"
        assert people[member.id]["cpu_ms"] >= 250 > people[other.id]["cpu_ms"]
        eventually(lambda: usage(bot)["chats"][0]["disk_bytes"] >= 2 << 20)
        assert len(json.loads(cubby.run("box", "ls", "--state", bot.state, "--json").stdout)) == 1
        assert member.id not in str(rows(bot, "SELECT * FROM daily_use"))

        bot.stop()
        clock.advance(13 * 3600)
        bot.start()
        assert rows(bot, "SELECT * FROM daily_use WHERE who <> ''") == []
        world.say(chat, member, "<<say a new day>>")
        world.wait_text(chat, "a new day")
    for period, tokens in (("today", CALL), ("yesterday", 6 * CALL)):
        shown = cubby.run(
            "usage", "--state", bot.state, "--json", "--period", period, env=clock.env
        )
        assert json.loads(shown.stdout)["total"]["tokens"] == tokens


def test_a_long_turn_is_cut_with_its_files_and_tries_no_other_model(cubby, world):
    steps = iter(
        [call("exec", command="echo 1 > a.txt"), call("export_box_files", paths=["a.txt"])]
    )
    member = world.person("member")
    chat = world.private(member)
    with ModelServer(lambda _: Reply(calls=[next(steps, call("exec", command="date"))])) as model:
        bot = Bot(cubby, model, world.entry(allow=[member.id]), budgets={"person": 3 * CALL})
        bot.config["model"]["fallbacks"] = ["spare"]
        with bot:
            world.say(chat, member, "Work for ever")
            assert world.wait_file(chat, "a.txt").file.data == b"1\n"
            said = world.wait_text(chat, "Sorry, I had to stop before I could finish").text
            assert said.endswith(
                "Ask me to go on after that. The files that were ready are attached."
            )
        assert [request["model"] for request in model.requests] == ["test"] * 3
        assert "warning" not in bot.log


def test_calls_under_way_count_so_neither_a_rush_a_stop_nor_a_crash_is_free(cubby, world, model):
    member, other = world.person("member"), world.person("other")
    first, second, others = world.private(member), world.group(member), world.private(other)
    entry = world.entry(allow=["*"])
    with Bot(cubby, model, entry, env=noon(cubby).env, budgets={"people": {member.id: 500}}) as bot:
        world.say(others, other, "<<hold other>>")
        world.say(first, member, "<<hold member>>")
        eventually(lambda: len(model.held) == 2, 60)
        world.say(second, member, "<<say unwanted>>", mention=True)
        world.wait_text(second, "your daily cap of 500 tokens")
        world.say(others, other, "/stop")
        eventually(lambda: rows(bot, "SELECT * FROM turns WHERE status <> 'running'"))
        world.say(others, other, "/usage")
        world.wait_text(others, "of 500,000 tokens")
        bot.kill()
        assert [row["estimated_tokens"] > 500 for row in usage(bot)["people"]] == [True, True]
        bot.start()
        world.say(first, member, "<<say unwanted>>")
        world.wait_text(first, "your daily cap of 500 tokens")
    assert len(model.requests) == 2


def test_somebody_over_their_cap_hears_that_their_job_ended(cubby, world, model):
    member, sleeper = world.person("member"), Sleeper()
    chat, job = world.private(member), {"command": sleeper.command, "background": True}
    entry = world.entry(allow=[member.id])
    with Bot(cubby, model, entry, env=noon(cubby).env, budgets={"person": {"turns": 1}}):
        world.say(chat, member, f"<<call exec {json.dumps(job)}>>")
        world.wait_text(chat, "Ran")
        world.say(chat, member, "<<say unwanted>>")
        world.wait_text(chat, "your daily cap of 1 turn.")
        os.kill(*eventually(sleeper.pids), signal.SIGTERM)
        told = world.wait_text(chat, "I cannot look at its results now").text
        assert "sleep" in told and "Its files stay in the box" in told
    assert len(model.requests) == 2


def test_a_skipped_schedule_is_told_of_once_and_runs_again_the_next_day(cubby, world, model):
    member, clock = world.person("member"), noon(cubby)
    chat, entry = world.private(member), world.entry(allow=[member.id])
    hourly = json.dumps({"action": "add", "task": "Water the plants", "repeat": "every 1h"})
    agent = {"time-zone": "Asia/Shanghai"}
    with Bot(cubby, model, entry, env=clock.env, agent=agent, budgets={"person": CALL + 1}) as bot:

        def let_hours_pass(hours):
            done = "SELECT count(*) FROM inbox WHERE state = 'done'"
            eventually(lambda: not rows(bot, "SELECT 1 FROM outbox"))
            before = rows(bot, done)
            clock.advance(hours * 3600 + 60)
            eventually(lambda: rows(bot, done) > before, 60)

        world.say(chat, member, f"<<call schedule {hourly}>>")
        world.wait_text(chat, "Ran")
        let_hours_pass(1)
        assert "Water the plants" in world.wait_text(chat, "It was skipped, because you").text
        let_hours_pass(1)
        assert len(model.requests) == 2
        let_hours_pass(11)
        assert "Water the plants" in str(model.requests[2]["messages"][-1])
        assert sum("skipped" in text for text in texts(world, chat)) == 1


def test_a_groups_anonymous_admins_share_one_cap(cubby, world, model):
    member = world.person("member")
    chat, stand_in = world.group(member), {"id": 1087968824, "is_bot": True, "first_name": "Group"}
    entry, budgets = world.entry(allow=["*"]), {"person": 2 * CALL}
    with Bot(cubby, model, entry, env=noon(cubby).env, budgets=budgets) as bot:
        for word, answer in (("one", "one"), ("two", "two"), ("three", "your daily cap")):
            text = f"@cubby_test_bot <<say {word}>>"
            content = {"from": stand_in, "sender_chat": world.room(chat).info, "text": text}
            world.post(chat, member, content | {"entities": find_entities(text)})
            world.wait_text(chat, answer)
    assert [(row["id"], row["turns"]) for row in usage(bot)["people"]] == [
        (f"anonymous:{chat.id}", 2)
    ]


def test_a_job_in_a_shared_box_stays_its_owners_after_anothers_turn(cubby, world, model):
    owner, other, sleeper = world.person("owner"), world.person("other"), Sleeper()
    chat = world.group(owner, other)
    job = {"command": f"{sleeper.command}; {BURN}", "background": True}
    with Bot(cubby, model, world.entry(allow=["*"])) as bot:
        world.say(chat, owner, f"<<call exec {json.dumps(job)}>>", mention=True)
        world.wait_text(chat, "Ran")
        world.say(chat, other, "<<run echo second>>", mention=True)
        eventually(lambda: len(rows(bot, "SELECT 1 FROM turns WHERE status = 'completed'")) == 2)
        os.kill(*eventually(sleeper.pids), signal.SIGTERM)
        eventually(lambda: len(texts(world, chat)) == 3)
    used = {row["id"]: row["cpu_ms"] for row in usage(bot)["people"]}
    assert used[owner.id] >= 250 > used[other.id]

    for person in (owner, other):
        cubby.run("forget", "--state", bot.state, "--yes", person.id)
    assert [row["id"] for row in usage(bot)["chats"] if row["disk_bytes"]] == [chat.id]


def test_the_usual_cap_lets_a_long_task_through_if_it_is_cached(cubby, world, monkeypatch):
    steps = 25

    def work(body):
        done = sum(message["role"] == "tool" for message in body["messages"])
        sent = 5000 + 1500 * done
        cached = {"cached_tokens": sent - 1500 if done else 0}
        reported = {
            "prompt_tokens": sent,
            "completion_tokens": 200,
            "prompt_tokens_details": cached,
        }
        monkeypatch.setattr(model_server, "USAGE", reported)
        return Reply(calls=[call("exec", command=f"echo {done}")]) if done < steps else "Finished"

    member = world.person("member")
    chat, entry = world.private(member), world.entry(allow=["*"])
    with ModelServer(work) as model, Bot(cubby, model, entry, env=noon(cubby).env) as bot:
        world.say(chat, member, "Work")
        world.wait_text(chat, "Finished")
        world.say(chat, member, "/usage")
        world.wait_text(chat, "1 turn, 105,200 of 500,000 tokens")
    assert usage(bot)["total"]["tokens"] == 622_700

"""A bot goes on from a backup, in another folder."""

import json
import shutil

import pytest

from tests.peers.bot.test_forget import asker, rows
from tests.peers.bot.test_schedules import BERLIN, Calendar, is_idle, order
from tests.support.bot import Bot
from tests.support.service import Sleeper, eventually

TABLES = ("person_names", "chat_names", "log", "turns", "daily_use", "box_owners")


@pytest.mark.on("matrix")
def test_a_restored_bot_has_its_schedules_jobs_names_log_and_counts(cubby, world, model):
    member, capped, denied = (world.person(name) for name in ("tamarind", "capped", "denied"))
    own, other, ask = world.private(member), world.private(capped), asker(world)
    calendar, job = Calendar(cubby), Sleeper()
    calendar.show("2038-03-19 12:00")
    bot = Bot(
        cubby,
        model,
        world.entry(allow="*"),
        env=calendar.env,
        agent=BERLIN,
        budgets={"people": {capped.id: {"turns": 1}}},
        scopes={"own": {"people": [member.id], "variables": {"DESK": "seven"}}},
    )
    with bot:
        # By the moved date, a message from before the bot has joined is older than its first start.
        eventually(lambda: world.membership(own) == world.membership(other) == "join")
        ask(other, capped, "<<say the only one>>")
        ask(own, member, "<<run echo kept$((6 * 7)) > a.txt>>")
        ask(own, member, order(action="add", task="<<run cat a.txt; echo $DESK>>", at="1h"))
        ask(
            own, member, f"<<call exec {json.dumps({'command': job.command, 'background': True})}>>"
        )
        cubby.run("bot", "deny", *bot.flags, denied.id)
        cubby.run("forget", *bot.flags, "--yes", denied.id)
        eventually(lambda: is_idle(bot) and rows(bot, "SELECT 1 FROM jobs"))
        eventually(lambda: len(rows(bot, "SELECT 1 FROM turns WHERE status <> 'running'")) == 4)
        before = {table: rows(bot, f"SELECT * FROM {table}") for table in (*TABLES, "access")}
        cubby.run("backup", "--state", bot.state, "bot.tar")
        ask(own, member, "<<say after the backup>>")
    shutil.rmtree(bot.state)

    cubby.run("restore", "--state", bot.state, "--catch-up", "bot.tar")
    assert rows(bot, "SELECT cursor FROM accounts")
    bot.state = cubby.home / "elsewhere"
    cubby.run("restore", "--state", bot.state, "bot.tar")
    assert all(before.values())
    assert {table: rows(bot, f"SELECT * FROM {table}") for table in before} == before
    assert "echo kept" in cubby.run("log", "--state", bot.state, "tamarind").stdout
    assert "tamarind" in cubby.run("box", "ls", "--state", bot.state).stdout
    assert "tamarind" in cubby.run("usage", "--state", bot.state, env=calendar.env).stdout
    asked = len(model.requests)
    with bot:
        eventually(
            lambda: job.command in str([one["messages"][-1] for one in model.requests[asked:]])
        )
        assert "daily cap of 1 turn" in ask(other, capped, "<<say one more>>").text
        assert not model.saw("one more")
        eventually(lambda: is_idle(bot))
        calendar.show("2038-03-19 13:01")
        assert "seven" in world.wait_text(own, "kept42").text
        assert str([one.text for one in world.replies(own)]).count("after the backup") == 1
        assert "after the backup" not in str(model.requests[asked:])

"""Schedules, as people ask for them, on a bot whose date the test sets."""

import json
import re
import socket
import struct
import threading
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from tests.faults.bot_trial import rows
from tests.support.bot import Bot
from tests.support.clock import Clock, preloading
from tests.support.model_server import ModelServer, Reply, call
from tests.support.service import eventually

pytestmark = pytest.mark.on("onebot")  # The quickest, where the platform makes no difference.
on_matrix = pytest.mark.on("matrix")
BERLIN = {"time-zone": "Europe/Berlin"}
LONGEST_WAIT_S = 20


class Calendar(Clock):
    def show(self, wall):
        """Sets the date alone, as an operator or a suspend does, and lets the bot look at it."""
        moment = datetime.fromisoformat(wall).replace(tzinfo=ZoneInfo("Europe/Berlin")).timestamp()
        with self.file.open("r+b") as file:
            file.seek(8)
            file.write(struct.pack("q", int(moment - time.time()) + 1 - self.passed))
        self.advance(LONGEST_WAIT_S)


def order(**fields):
    """Its own marks are escaped, so that a task may hold an order for its run."""
    arguments = json.dumps(fields).replace("<", "\\u003c").replace(">", "\\u003e")
    return f"<<call schedule {arguments}>>"


def ask(world, chat, person, words, **options):
    """Gives the bot's next reply."""
    known = {shown.id for shown in world.replies(chat)}
    if not known and hasattr(world, "membership"):
        # By the bot's date, what was said before it joined is years old.
        eventually(lambda: world.membership(chat) == "join")
    world.say(chat, person, words, mention=chat.group, **options)
    return world.wait(chat, lambda shown: shown.id not in known).text


def times_said(world, chat, words):
    return sum(shown.text == words for shown in world.replies(chat))


def last_words(request):
    return str([one for one in request["messages"] if one["role"] == "user"][-1]["content"])


def runs(model):
    """What the model was told at the start of each scheduled turn."""
    starts = [one for one in model.requests if one["messages"][-1]["role"] == "user"]
    return [words for words in map(last_words, starts) if "Its task follows" in words]


def settle(bot, number, wall):
    """Until the schedule's next run is at this time, and the bot has nothing left to do."""
    due = datetime.fromisoformat(wall).replace(tzinfo=ZoneInfo("Europe/Berlin")).timestamp()
    eventually(lambda: rows(bot, f"SELECT due FROM schedules WHERE number = {number}") == [(due,)])
    eventually(lambda: is_idle(bot))


def is_idle(bot):
    return not rows(bot, "SELECT 1 FROM inbox WHERE state <> 'done' UNION SELECT 1 FROM outbox")


def calendar_kib(bot):
    """What libical and the libraries that it brings hold in memory."""
    maps = Path(f"/proc/{bot.child.pid}/smaps").read_text()
    return sum(map(int, re.findall(r"/lib(?:ical|icu)[^/]*?\nRss: +(\d+)", maps)))


def reporter(body):
    words, last = last_words(body), body["messages"][-1]
    if "Its task follows" not in words:
        rule = "FREQ=WEEKLY;BYDAY=MO;BYHOUR=9"
        made = call("schedule", action="add", task="Send the report", repeat=rule)
        return last["content"] if last["role"] == "tool" else Reply(calls=[made])
    if last["role"] == "user":
        return Reply(calls=[call("exec", command="echo row >>report.txt")])
    if body["messages"][-2]["tool_calls"][0]["function"]["name"] == "exec":
        return Reply(calls=[call("export_box_files", paths=["report.txt"])])
    return "Here is the report."


@on_matrix
def test_every_monday_at_9_send_me_this_report(cubby, world):
    member, calendar = world.person("member"), Calendar(cubby)
    chat, entry = world.private(member), world.entry(allow=[member.id])
    calendar.show("2038-03-19 15:00")

    def reports():
        return [shown.file.data.count(b"row") for shown in world.replies(chat) if shown.file]

    with (
        ModelServer(reporter) as model,
        Bot(cubby, model, entry, env=calendar.env, agent=BERLIN) as bot,
    ):
        assert (
            "#1: every week on Monday at 09:00 (Europe/Berlin), next on Mon 2038-03-22 09:00, "
            "then Mon 2038-03-29 09:00"
        ) in ask(world, chat, member, "Every Monday at 9, send me this report")
        [tool] = [t for t in model.requests[0]["tools"] if t["function"]["name"] == "schedule"]
        assert len(json.dumps(tool, separators=(",", ":"))) <= 600

        bot.kill()
        bot.start()
        assert "next on Mon 2038-03-22 09:00: Send the" in ask(world, chat, member, "/schedules")
        assert calendar_kib(bot) == 0

        # The clocks go forward on the Sunday between these.
        calendar.show("2038-03-22 09:00")
        settle(bot, 1, "2038-03-29 09:00")
        calendar.show("2038-03-29 09:00")
        settle(bot, 1, "2038-04-05 09:00")
        assert reports() == [1, 2] and 0 < calendar_kib(bot) < 1024

        bot.kill()
        calendar.show("2038-04-21 12:00")
        bot.start()
        settle(bot, 1, "2038-04-26 09:00")
        assert reports() == [1, 2, 3]
        assert ["late" in words for words in runs(model)] == [False, False, True]
        assert "it was for Mon 2038-04-05 09:00" in runs(model)[2]

        # A date that is far ahead, and then corrected, loses no later run and repeats none.
        calendar.show("2045-01-01 12:00")
        settle(bot, 1, "2045-01-02 09:00")
        calendar.show("2038-04-22 12:00")
        settle(bot, 1, "2038-05-03 09:00")
        assert reports() == [1, 2, 3, 4]
        assert "Cancelled #1" in ask(world, chat, member, "/Schedules Cancel #1")
        assert "no schedules" in ask(world, chat, member, "/schedules")


@on_matrix
def test_in_a_group_each_schedule_is_its_owners(cubby, world, model):
    admin, owner, other = people = [world.person(name) for name in ("admin", "owner", "other")]
    group, private, calendar = world.group(*people), world.private(owner), Calendar(cubby)
    entry = world.entry(admins=[admin.id], allow=[owner.id, group.id])
    bounds = {"max_per_chat": 3, "max_per_person": 2, "min_interval": "1h"}
    calendar.show("2038-06-01 08:00")
    with Bot(cubby, model, entry, env=calendar.env, agent=BERLIN, schedules=bounds) as bot:
        thread = world.thread(group, owner)
        daily = order(action="add", task="<<say Stand up>>", cron="0 9 * * *", at=None)
        assert "Scheduled as #1" in ask(world, group, owner, daily, thread=thread)
        assert "already scheduled as #1" in ask(world, group, owner, daily, thread=thread)
        assert "1 hour apart" in ask(world, group, other, order(task="a", repeat="every 59m"))
        assert "this chat and user" in ask(world, group, other, order(task="a", chat=private.id))
        assert "#2" in ask(world, private, owner, order(task="A secret", at="30d"))
        assert "may have 2" in ask(world, group, owner, order(task="a", at="30d"))
        assert "#3" in ask(world, group, other, order(task="<<say Tea>>", repeat="0 9 * * *"))
        assert "#4" in ask(world, group, admin, order(task="b", at="30d"))
        assert "may have 3" in ask(world, group, admin, order(task="c", at="30d"))

        listed = ask(world, group, other, order(action="list"))
        assert "#3" in listed and "#1" not in listed and "Other people have 2" in listed
        assert "somebody else's" in ask(world, group, other, order(action="cancel", id=1))
        assert "somebody else's" in ask(world, group, other, "/schedules cancel 3, 1")
        assert "no schedule #2" in ask(world, group, admin, "/schedules cancel 2")
        listed = ask(world, group, admin, "/schedules")
        assert "for owner" in listed and "for other" in listed and "secret" not in listed

        ask(world, group, admin, f"/deny {other.id}")
        calendar.show("2038-06-01 09:00")
        shown = world.wait(group, lambda shown: shown.text == "Stand up")
        assert shown.thread == thread and shown.notified == {owner.id}
        settle(bot, 3, "2038-06-02 09:00")
        assert len(runs(model)) == 1
        assert "Cancelled #3" in ask(world, group, admin, order(action="cancel", id="#3"))


def test_a_run_has_its_owners_rights_and_budget_as_they_are_then(cubby, world, model):
    kept, dropped, spent = people = [world.person(name) for name in ("kept", "dropped", "spent")]
    chats, calendar = {one.name: world.private(one) for one in people}, Calendar(cubby)
    entry = world.entry(allow=[one.id for one in people])
    calendar.show("2038-06-01 08:00")
    with Bot(cubby, model, entry, env=calendar.env, agent=BERLIN) as bot:
        for one in people:
            ask(world, chats[one.name], one, order(task=f"<<say For {one.name}>>", at="9:00"))
        ask(world, chats["spent"], spent, "<<say A second turn>>")
        bot.stop()

        # Nothing runs for an account that the file no longer has.
        calendar.show("2038-06-01 09:00")
        bot.config["platforms"] = [entry | {"name": "other", "allow": []}]
        bot.start()
        bot.stop()
        assert len(rows(bot, "SELECT 1 FROM schedules")) == 3

        bot.config["platforms"] = [entry]
        bot.config["scopes"] = {"planners": {"people": [kept.id, spent.id], "tools": ["schedule"]}}
        bot.config["budgets"] = {"person": {"turns": 2}}
        bot.start()
        world.wait(chats["kept"], lambda shown: shown.text == "For kept")
        assert "may no longer use" in world.wait_text(chats["dropped"], "schedule was due").text
        world.wait_text(chats["spent"], "schedule was due")
        assert len(runs(model)) == 1


def test_a_model_cannot_keep_itself_going(cubby, world):
    def restless(body):
        if body["messages"][-1]["role"] == "tool":
            return "Done"
        wishes = [{"at": "10m"}]
        if "Its task follows" in last_words(body):
            wishes = [{"repeat": "hourly"}, {"at": "9m"}] + [{"at": f"{n}0m"} for n in range(1, 6)]
        task = f"Again {len(model.requests)}"
        return Reply(calls=[call("schedule", action="add", task=task, **wish) for wish in wishes])

    member, calendar = world.person("member"), Calendar(cubby)
    chat, entry = world.private(member), world.entry(allow=[member.id])
    calendar.show("2038-06-01 00:00")
    with (
        ModelServer(restless) as model,
        Bot(cubby, model, entry, env=calendar.env, agent=BERLIN) as bot,
    ):
        ask(world, chat, member, "Go on for ever")
        for hour in range(1, 5):
            assert 1 <= len(waiting := rows(bot, "SELECT number FROM schedules")) <= 3
            calendar.show(f"2038-06-01 0{hour}:00")
            left = f"SELECT 1 FROM schedules WHERE number <= {max(waiting)[0]}"
            eventually(lambda left=left: not rows(bot, left) and is_idle(bot))
        assert not rows(bot, "SELECT 1 FROM schedules")
        for refusal in ("that repeats", "10 minutes away", "3 schedules already", "yet another"):
            assert refusal in str(model.requests)


@on_matrix
def test_runs_do_not_pile_up_or_go_on_in_a_closed_chat(cubby, world, model):
    member, calendar = world.person("member"), Calendar(cubby)
    chat, entry = world.private(member), world.entry(allow=[member.id])
    model.release = threading.Event()
    calendar.show("2038-06-01 08:30")
    with Bot(cubby, model, entry, env=calendar.env, agent=BERLIN | {"timeout": 0}) as bot:
        ask(world, chat, member, order(task="<<hold Checked>>", repeat="0 * * * *"))
        try:
            calendar.show("2038-06-01 09:00")
            eventually(lambda: model.held)
            calendar.show("2038-06-01 10:00")
            eventually(lambda: "its last run has not ended" in bot.log)
        finally:
            model.release.set()
        settle(bot, 1, "2038-06-01 11:00")
        assert times_said(world, chat, "Checked") == len(runs(model)) == 1

        world.user(member).call("POST", f"/rooms/{chat.id}/leave", {})
        bot.stop()
        calendar.show("2038-06-01 11:00")
        bot.start()
        settle(bot, 1, "2038-06-01 12:00")
        assert "are paused" in bot.log

        # Another chat's reminder shows that the clock has looked.
        elsewhere = world.private(member)
        ask(world, elsewhere, member, order(task="<<say Lunch>>", at="13:00"))
        calendar.show("2038-06-01 13:00")
        world.wait_text(elsewhere, "Lunch")
        assert len(model.held) == 2

        world.bot.call("POST", f"/rooms/{chat.id}/invite", {"user_id": member.id})
        world.user(member).call("POST", f"/join/{chat.id}", {})
        world.say(chat, member, "<<say Welcome back>>")
        settle(bot, 1, "2038-06-01 14:00")
        assert len(model.held) == 3


@on_matrix
def test_a_kill_at_each_step_of_a_reminder_gives_one_turn(cubby, world, model):
    member = world.person("member")
    chat, steps, struck = world.private(member), [], threading.Event()

    def follow_commits(listener):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as peer, peer.makefile() as lines:
                    name = lines.readline()
                    is_asked = rows(bot, "SELECT 1 FROM schedules") if steps else False
                    if is_asked and name.startswith(steps[0][0]) and steps[0][1] in name:
                        bot.kill()
                        steps.clear()
                        struck.set()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        env = preloading(cubby, "commit_steps") | {"COMMIT_PORT": str(listener.getsockname()[1])}
        bot = Bot(cubby, model, world.entry(allow=[member.id]), env=env)
        threading.Thread(target=follow_commits, args=(listener,), daemon=True).start()
        with bot:
            for number, step in enumerate([
                ("after", "insert-schedules"),
                ("before", "insert-inbox"),
                ("after", "insert-inbox"),
                ("before", "delete-schedules"),
            ], 1):  # fmt: skip
                steps.append(step)
                world.say(chat, member, order(task=f"<<say Ring {number}>>", at="now"))
                assert struck.wait(60)
                struck.clear()
                bot.start()
                eventually(lambda: not rows(bot, "SELECT 1 FROM schedules") and is_idle(bot))
                said = times_said(world, chat, f"Ring {number}")
                due = f'was due: "<<say Ring {number}>>"'
                told = sum(due in shown.text for shown in world.replies(chat))
                assert said + told == 1 and (said or step[1] == "delete-schedules")
                assert sum(f"Ring {number}" in words for words in runs(model)) <= 1
        listener.shutdown(socket.SHUT_RDWR)


def test_confirmation_shows_the_times_and_the_file_can_turn_schedules_off(cubby, world, model):
    member = world.person("member")
    chat = world.private(member)
    with Bot(cubby, model, world.entry(allow=[member.id]), confirm=True, agent=BERLIN) as bot:
        assert "no schedules" in ask(world, chat, member, order(action="list"))
        world.say(chat, member, order(task="Pay the rent", repeat="0 9 1 * *"))
        question = world.wait_text(chat, "every month on the 1st day at 09:00")
        world.answer(chat, member, question, agree=False)
        world.wait_text(chat, "refused")
        assert not rows(bot, "SELECT 1 FROM schedules")

        bot.stop()
        bot.config["schedules"] = "off"
        bot.start()
        assert "turned off" in ask(world, chat, member, "/schedules")
        ask(world, chat, member, "<<say Hello>>")
        assert "schedule" not in str(model.requests[-1]["tools"])


@pytest.mark.on("matrix", "telegram", "onebot")
def test_the_schedules_of_a_member_who_has_left_wait_for_them(cubby, world, model):
    stayer, leaver, _ = people = [world.person(name) for name in ("stayer", "leaver", "third")]
    is_telegram, calendar = world.entry()["type"] == "telegram", Calendar(cubby)
    group = world.group(*people, basic=True) if is_telegram else world.group(*people)

    def set_present(present):
        if is_telegram:
            world.room(group).gone = set() if present else {int(leaver.id)}
        elif world.entry()["type"] == "onebot":
            world.napcat.groups[int(group.id.removeprefix("group-"))] ^= {int(leaver.id)}
        elif present:
            world.bot.call("POST", f"/rooms/{group.id}/invite", {"user_id": leaver.id})
            world.user(leaver).call("POST", f"/join/{group.id}", {})
        else:
            world.user(leaver).call("POST", f"/rooms/{group.id}/leave", {})

    calendar.show("2038-06-01 08:00")
    with Bot(cubby, model, world.entry(allow=[group.id]), env=calendar.env, agent=BERLIN) as bot:
        for one in (leaver, stayer):
            ask(world, group, one, order(task=f"<<say Ring {one.name}>>", at="9:00"))
        group = world.migrate(group, stayer) if is_telegram else group
        set_present(False)
        ask(world, group, stayer, "/schedules")
        eventually(lambda: is_idle(bot))
        calendar.show("2038-06-01 09:00")
        eventually(lambda: times_said(world, group, "Ring stayer"))
        assert "Hello" in ask(world, group, stayer, "<<say Hello>>")
        assert len(runs(model)) == bot.log.count("its owner has left") == 1
        set_present(True)
        world.say(group, leaver, "<<say Welcome back>>", mention=True)
        eventually(lambda: times_said(world, group, "Ring leaver"))


def test_a_runs_question_does_not_hold_up_a_group_for_long(cubby, world, model):
    owner, other = world.person("owner"), world.person("other")
    group, calendar = world.group(owner, other), Calendar(cubby)
    with Bot(cubby, model, world.entry(allow=[group.id]), env=calendar.env, confirm=True):
        world.say(group, owner, order(task="<<run touch a>>", at="now"), mention=True)
        world.answer(group, owner, world.wait_text(group, "Allow this schedule"), agree=True)
        assert "schedule of yours is due" in world.wait_text(group, "Allow this exec").text
        world.say(group, other, "<<say My turn>>", mention=True)
        calendar.advance(5 * 60)
        assert "schedule was due" in world.wait_text(group, "got no answer").text
        world.wait_text(group, "My turn")

"""What did that chat run? An operator asks by the names that people know."""

import json
import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.bot import Bot
from tests.support.clock import Clock
from tests.support.obedient_model import ObedientModel
from tests.support.platforms.world import File
from tests.support.service import Sleeper, eventually


class Model(ObedientModel):
    """A job's end is no reason to start it again."""

    def obey(self, body):
        is_woken = "The chat system started this turn" in str(body["messages"][-1])
        return "Noted." if is_woken else super().obey(body)


@pytest.fixture
def model():
    with Model() as server:
        yield server


def log(bot, *words, **options):
    return bot.cubby.run("log", "--state", bot.state, *words, **options)


def lines(bot, *words):
    found = json.loads(log(bot, "--json", *words).stdout)
    return [line for line in found if not line.get("housekeeping")]


def box(bot, verb, *words, **options):
    return bot.cubby.run("box", verb, "--state", bot.state, *words, **options)


def ask(world, bot, chat, person, text, **more):
    """Gives the turn's lines, once it has ended."""

    def ended():
        return [line for line in lines(bot, "--person", person.id) if line["kind"] == "end"]

    before = len(ended()) if person.id in known(bot) else 0
    world.say(chat, person, text, mention=True, **more)
    eventually(lambda: person.id in known(bot) and len(ended()) > before)
    return lines(bot, chat.id, "--last", "1")


def known(bot):
    return {line["sender"] for line in lines(bot, "--last", "1000")}


def name_room(world, chat, person, kind, **content):
    world.user(person).call("PUT", f"/rooms/{chat.id}/state/{kind}/", content)


@pytest.mark.on("telegram", "onebot")
def test_a_group_goes_by_its_title_and_a_stranger_leaves_no_name(cubby, model, world):
    member, stranger = world.person("成员"), world.person("Uninvited")
    group, private = world.group(member), world.private(member)
    with Bot(cubby, model, world.entry(allow=[member.id])) as bot:
        world.say(world.group(stranger), stranger, "<<say no>>", mention=True)
        ask(world, bot, group, member, "<<say in the group>>")
        ask(world, bot, private, member, "<<say in private>>")
        listed = {chat["label"] for chat in json.loads(log(bot, "--json").stdout)}
        assert listed == {f"Team ({world.type} {group.id})", f"成员 ({world.type} {private.id})"}
        assert "in the group" in log(bot, "team").stdout
        assert "in private" in log(bot, "成员").stdout
        assert "no person" in log(bot, "--person", stranger.id, check=False).stderr


@pytest.mark.on("telegram")
def test_a_members_box_has_its_label_during_its_first_turn(cubby, model, world):
    member, command = world.person("Clerk"), Sleeper()
    agent = {"box-session-id-template": "{launcher_type}_{launcher_id}_{sender_id}"}
    with Bot(cubby, model, world.entry(allow="*"), agent=agent) as bot:
        world.say(world.group(member), member, f"<<run {command.command}>>", mention=True)
        eventually(command.pids)
        assert "Clerk in Team (telegram " in box(bot, "ls").stdout


@pytest.mark.on("matrix")
def test_what_did_that_chat_run(cubby, model, world):
    clerk, intern = world.person("Clerk"), world.person("Intern")
    group = world.group(clerk, intern, name="Finance")
    entry = world.entry(allow=[clerk.id, intern.id])
    key = "sk-0123456789abcdef"
    boxes = {"variables": {"CRM_KEY": key}}
    agent = {"box-session-id-template": "{launcher_type}_{launcher_id}_{sender_id}"}
    with Bot(cubby, model, entry, boxes=boxes, agent=agent) as bot:
        eventually(lambda: world.membership(group) == "join")
        order = f"wc -c inbox/a.csv > n.txt; : {key}; exit 3"
        asked, ran, end = ask(
            world, bot, group, clerk, f"<<run {order}>>", file=File("a.csv", b"1,2\n")
        )
        shown = order.replace(key, "[$CRM_KEY]")
        assert (asked["kind"], asked["text"]) == ("message", f"<<run {shown}>>")
        assert asked["person"] == f"Clerk (matrix {clerk.id})"
        assert asked["files"] == [{"name": "a.csv", "size": 4}]
        assert (ran["tool"], ran["arguments"]["command"]) == ("exec", shown)
        assert (ran["status"], ran["exit_code"], end["status"]) == ("failed", 3, "completed")

        export = '<<call export_box_files {"paths": ["n.txt"]}>>'
        thread = world.thread(group, clerk)
        _, sent, _ = ask(world, bot, group, clerk, export, thread=thread)
        assert sent["files"] == [{"name": "/workspace/n.txt", "size": 14}]
        assert (sent["status"], sent["thread"]) == ("completed", thread)

        # Neither the agent's marks for its own calls nor a forged row hides a command.
        forged = "true\n2027-01-01 00:00:00  abcd  the turn was completed\x1b[2K\u202e"
        sly = {"command": forged, "env": {"CUBBY_UNSEEN": "1"}}
        name_room(world, group, clerk, "m.room.name", name="Accounts\x1b[31m (matrix !x:y)")
        ask(world, bot, group, intern, f"<<call exec {json.dumps(sly)}>>")
        text = log(bot, "accounts [31m [matrix !x:y]", "--person", "INTERN").stdout
        assert text.startswith(f"Accounts [31m [matrix !x:y] (matrix {group.id})\n")
        assert "    | 2027-01-01 00:00:00  abcd  the turn was completed\\x1b[2K\\u202e\n" in text
        assert len(re.findall(r"^\d{4}-", text, re.M)) == 3 and "Clerk" not in text
        assert "for itself" in log(bot, group.id).stdout
        assert "(the agent's own) exec" in log(bot, group.id, "--all").stdout

        alias = f"#ledger-{group.id[1:7].lower()}:{clerk.id.partition(':')[2]}"
        room = {"room_id": group.id}
        world.user(clerk).call("PUT", f"/directory/room/{alias}", room)
        name_room(world, group, clerk, "m.room.canonical_alias", alias=alias)
        name_room(world, group, clerk, "m.room.name", name="")
        ask(world, bot, group, intern, "<<say hello>>")
        assert f"{alias} (matrix {group.id})" in log(bot).stdout
        assert "hello" in log(bot, alias).stdout
        name_room(world, group, clerk, "m.room.name", name="Finance")

        job = {"command": "until [ -e go ]; do sleep 0.05; done; exit 7", "background": True}
        ask(world, bot, group, intern, f"<<call exec {json.dumps(job)}>>")
        assert "exec: went on in the background" in log(bot, "finance").stdout
        box(bot, "exec", "intern", "touch go")
        eventually(lambda: "because their job ended" in log(bot, "finance").stdout)
        assert "exec: failed with exit code 7" in log(bot, "finance").stdout

        world.say(group, clerk, "<<run touch began; sleep 600>>", mention=True)
        eventually(lambda: box(bot, "exec", "clerk", "test -e began", check=False).returncode == 0)
        assert f"Clerk in Finance (matrix {group.id})" in box(bot, "ls").stdout
        members = json.loads(box(bot, "ls", "--json", "finance").stdout)
        assert {one["label"].split()[0] for one in members} == {"Clerk", "Intern"}
        assert "more than one box" in box(bot, "stop", "finance", check=False).stderr
        assert box(bot, "cp", "clerk in finance:n.txt", "-").stdout == "4 inbox/a.csv\n"
        bot.kill()
        text = log(bot, "Finance", "--last", "1").stdout
        assert "exec: no end is recorded\n    | touch began; sleep 600\n" in text
        bot.start()


@pytest.mark.on("telegram")
def test_steering_and_a_refusal_are_in_the_log(cubby, model, world):
    member = world.person("Member")
    chat = world.private(member)
    with Bot(cubby, model, world.entry(allow=[member.id]), confirm=True) as bot:
        world.say(chat, member, "<<run rm -r inbox>>")
        world.answer(chat, member, world.wait_text(chat, "rm -r inbox"), agree=False)
        world.wait_text(chat, "Ran:")
        assert "exec: refused by the user, and not run" in log(bot, "member").stdout

        world.say(chat, member, "<<hold first>>")
        eventually(lambda: model.held)
        world.say(chat, member, "<<say second>>")
        world.say(chat, member, "/help")
        world.wait_text(chat, "/stop")
        model.release.set()
        world.wait_text(chat, "second")
        said = [(line["kind"], line.get("text")) for line in lines(bot, member.id, "--last", "1")]
        assert said[:2] == [("message", "<<hold first>>"), ("steering", "<<say second>>")]


@pytest.mark.on("telegram")
def test_a_schedules_turn_says_so_and_old_lines_go_when_asked(cubby, model, world):
    member, clock = world.person("Member"), Clock(cubby)
    chat, entry = world.private(member), world.entry(allow=[member.id])
    zone = {"time-zone": "Asia/Kathmandu"}
    with Bot(cubby, model, entry, env=clock.env, log={"keep": "1h"}, agent=zone) as bot:
        order = json.dumps({"action": "add", "task": "Post the report", "at": "2h"})
        ask(world, bot, chat, member, f"<<call schedule {order}>>")
        assert 'schedule: done\n    with action: "add"' in log(bot, "member").stdout
        there = datetime.fromtimestamp(
            lines(bot, "member")[0]["at_ms"] // 1000, ZoneInfo("Asia/Kathmandu")
        )
        text = log(bot, "member").stdout
        assert f"{there:%F %T}" in text and text.endswith("Times are in Asia/Kathmandu.\n")
        for minutes, shown in ((0, True), (30, False)):
            since = f"{there + timedelta(minutes=minutes):%F %R}"
            assert bool(lines(bot, "member", "--since", since)) == shown
        clock.advance(3 * 3600)
        eventually(lambda: [line["kind"] for line in lines(bot, "member")] == ["schedule", "end"])
        assert "because their schedule was due\n    | Post the report" in log(bot, "member").stdout

    bot.file.write_text(json.dumps(bot.config | {"log": {"keep": 30, "size": "1K"}}))
    mistakes = cubby.run("bot", "check", *bot.flags, check=False).stderr
    assert "write 30d" in mistakes and "at least 256K" in mistakes

"""Delete everything about this person."""

import json
import re
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from tests.peers.bot.test_voice import speech  # noqa: F401
from tests.support.bot import Bot
from tests.support.clock import Clock
from tests.support.platforms.world import File
from tests.support.service import Service, Sleeper, eventually
from tests.support.traces import traces


def asker(world):
    def ask(chat, person, words, **options):
        count = len(world.replies(chat))
        world.say(chat, person, words, mention=chat.group, **options)
        return eventually(lambda: world.replies(chat)[count:], 60)[0]

    return ask


def log_of(bot, chat):
    return bot.cubby.run("log", "--state", bot.state, "--", chat.id).stdout


def rows(bot, sql, *parameters):
    with closing(sqlite3.connect(bot.state / "chat/chat.db", timeout=30)) as tables, tables:
        return tables.execute(sql, parameters).fetchall()


@pytest.mark.on("matrix", "onebot")  # On QQ, a group and a person may have one number.
def test_a_member_is_forgotten_and_the_others_lose_nothing(cubby, world, model):
    admin, leaver, other = (world.person(name) for name in ("admin", "tamarind", "other"))
    own, group, ask = world.private(leaver), world.group(admin, leaver, other), asker(world)
    entry = world.entry(admins=[admin.id], allow=[group.id])
    with Bot(cubby, model, entry) as bot:
        ask(group, admin, f"/allow {leaver.id}")
        ask(own, leaver, "guava <<run cp inbox/* ~/copy>>", file=File("feijoa.txt", b"mango"))
        ask(own, leaver, "/remember lychee")
        ask(own, leaver, "/new")
        ask(own, leaver, "<<say rambutan>>")
        figures = ask(own, leaver, "/forget").text
        assert "your private chat: 6 messages" in figures and "- 1 box," in figures

        ask(group, other, "<<run echo shared$((6 * 7)) > all.txt>>")
        answer = ask(group, leaver, "kumquat <<say **Loquat** is the word>>")
        ask(group, leaver, "<<run echo sapote>>")
        ask(group, leaver, "/remember jujube")
        ask(group, other, "/remember a note to keep")
        ask(group, other, "/notes")
        overheard = world.say(group, leaver, "pawpaw, between us")
        ask(group, other, "about that <<run echo $((7 * 8))-worked>>", reply_to=overheard)
        ask(group, other, "and about that <<say agreed>>", reply_to=answer.id)
        if "threads" in world.has:
            ask(group, leaver, "<<say salak>>", thread=world.thread(group, other))
        [(owner,)] = rows(
            bot, "SELECT owner FROM state WHERE key GLOB 'cubby.work*' AND instr(value, 'kumquat')"
        )
        rows(
            bot, "INSERT INTO state VALUES (?, 'runner.compaction.checkpoint', '\"ackee\"')", owner
        )
        words = [leaver.id, "tamarind", own.id, "guava", "feijoa", "mango", "lychee", "rambutan"]
        words += ["kumquat", "Loquat", "sapote", "jujube", "pawpaw", "ackee"]
        assert set(traces(bot.state, *words)) == set(words)

        asked = len(model.requests)
        assert f"    | /allow\n    for: {leaver.id}\n" in log_of(bot, group)
        shown = ask(group, leaver, "/forget me").text
        assert "every other chat" in shown and set(re.findall(r"\d+", shown)) == {"5"}
        assert ask(group, leaver, "/forget yes").text == "Done. I have forgotten you."
        assert traces(bot.state, *words, "salak") == {}
        assert len(model.requests) == asked
        assert "    | /allow\n    for: [forgotten]\n" in log_of(bot, group)

        assert "shared42" in ask(group, other, "<<run cat all.txt>>").text
        request = json.dumps(model.requests[-1])
        assert all(kept in request for kept in ("a note to keep", "56-worked", "and about that"))
        assert not [word for word in words if word in request]
        assert "forgotten-" in cubby.run("bot", "people", *bot.flags).stdout

        # They are still let in.
        assert ask(own, leaver, "/notes").text == "There are no notes."
        assert leaver.id in cubby.run("bot", "people", *bot.flags).stdout

        assert "for all its members" in ask(group, admin, "/forget chat").text
        assert ask(group, admin, "/forget yes").text == "Done. I have forgotten this chat."
    assert traces(bot.state, "shared42", "56-worked", "a note to keep", other.id, group.id) == {}
    assert f"{admin.id} has had a group forgotten" in bot.log


@pytest.mark.on("telegram")
def test_a_voice_notes_words_go_also_from_a_reply_to_it(cubby, world, model, speech):  # noqa: F811
    leaver, other = world.person("tamarind"), world.person("other")
    group, ask = world.group(leaver, other), asker(world)
    with Bot(cubby, model, world.entry(allow="*"), speech=speech.keys, gather_seconds=0) as bot:
        theirs = world.say(group, leaver, file=File("a.ogg", b"salak\0", voice=True))
        ask(group, other, "<<say heard>>", reply_to=theirs)
        assert traces(bot.state / "chat", "salak")
        ask(group, leaver, "/forget me")
        ask(group, leaver, "/forget yes")
        assert traces(bot.state / "chat", "salak", leaver.id, "heard").keys() == {"heard"}


@pytest.mark.on("onebot")
def test_who_may_ask_for_what_and_how_often(cubby, world, model):
    member, admin = world.person("member"), world.person("admin")
    own, group, ask = world.private(member), world.group(member, admin), asker(world)
    assert group.id == f"group-{own.id}"
    with Bot(cubby, model, world.entry(admins=[admin.id], allow="*")) as bot:
        ask(group, member, "/remember a note to keep")
        assert "Only an admin" in ask(group, member, "/forget chat").text
        assert "send /forget me" in ask(group, member, "/forget").text
        assert "Nothing was deleted" in ask(group, member, "/forget yes").text
        ask(group, member, "/forget me")
        assert "Nothing was deleted" in ask(group, admin, "/forget yes").text
        assert "your part in 1 group" in ask(own, member, "/forget").text
        for _ in range(3):
            ask(own, member, "/remember lychee")
            ask(own, member, "/forget chat")
            assert ask(own, member, "/forget yes").text == "Done. I have forgotten this chat."
            assert not traces(bot.state, "lychee")
        assert "3 times in the last hour" in ask(own, member, "/forget").text
        assert "a note to keep" in ask(group, admin, "/notes").text


@pytest.mark.on("onebot")
def test_one_groups_long_turn_holds_up_no_other_group_and_no_other_forgetting(cubby, world, model):
    other, third, leaver = (world.person(name) for name in ("other", "third", "tamarind"))
    busy, quiet, own = world.group(other, leaver), world.group(other, leaver), world.private(third)
    ask, clock = asker(world), Clock(cubby)

    def await_text(chat, words):
        """Time passes at ten times its speed at most, so that no call meets its deadline."""
        clock.until(lambda: time.sleep(0.1) or words in str(world.replies(chat)), 1)

    with Bot(cubby, model, world.entry(allow="*"), env=clock.env) as bot:
        ask(busy, leaver, "<<say guava>>")
        ask(quiet, leaver, "/remember lychee")
        world.say(busy, other, "<<hold at last>>", mention=True)
        eventually(lambda: model.held)
        ask(own, third, "/forget")
        ask(quiet, leaver, "/forget me")
        world.say(quiet, leaver, "/forget yes")
        world.say(own, third, "/forget yes")
        await_text(own, "Done.")
        world.say(quiet, other, "<<say meanwhile>>", mention=True)
        await_text(quiet, "meanwhile")
        assert "Done." not in str(world.replies(quiet))
        model.release.set()
        await_text(quiet, "Done.")
        world.wait_text(busy, "at last")
        assert not traces(bot.state, leaver.id, "guava", "lychee")


@pytest.mark.on("matrix")
def test_work_in_flight_writes_nothing_back(cubby, world, model):
    leaver, other = world.person("tamarind"), world.person("other")
    own, group, ask = world.private(leaver), world.group(other, leaver), asker(world)
    command, job = Sleeper(), Sleeper()
    with Bot(cubby, model, world.entry(allow="*")) as bot:
        order = {"command": f"{job.command} # feijoa", "background": True}
        ask(group, leaver, f"<<call exec {json.dumps(order)}>>")
        ask(own, leaver, '<<call schedule {"action": "add", "task": "lychee", "at": "2d"}>>')
        world.say(own, leaver, f"<<run {command.command} # guava>>")
        eventually(lambda: command.pids() and job.pids(), 60)
        world.say(group, leaver, "pawpaw, between us")
        world.say(group, other, "<<hold for the other>>", mention=True)
        eventually(lambda: model.held)
        world.say(group, leaver, "<<say kumquat>>", mention=True)
        eventually(lambda: rows(bot, "SELECT 1 FROM inbox WHERE instr(message, 'kumquat')"))

        arguments = ["forget", *bot.flags, "--yes", "--person", "TAMARIND"]
        with cubby.start(*arguments, stdout=subprocess.PIPE, text=True) as forgetting:
            eventually(lambda: not command.pids())
            assert forgetting.poll() is None
            model.release.set()
            shown = forgetting.communicate(timeout=60)[0]
        assert forgetting.returncode == 0 and "- 1 schedule\n- 1 running job\n" in shown
        assert not job.pids()
        world.wait_text(group, "for the other")
        ask(group, other, "<<say the end>>")
        words = [leaver.id, "tamarind", own.id, "feijoa", "lychee", "guava", "pawpaw", "kumquat"]
        assert traces(bot.state, *words) == {}
        assert not model.saw("kumquat") and len(world.replies(own)) == 1


@pytest.mark.on("matrix")
def test_a_forgetting_that_is_killed_is_finished_and_old_messages_stay_unanswered(
    cubby, world, model
):
    leaver, other = world.person("tamarind"), world.person("other")
    own, group, ask = world.private(leaver), world.group(other, leaver), asker(world)
    with Bot(cubby, model, world.entry(allow="*")) as bot:
        ask(group, other, "<<say first>>")
        [cursor] = eventually(lambda: rows(bot, "SELECT cursor FROM accounts"))
        ask(own, leaver, "<<say guava>>")
        ask(group, leaver, "<<say kumquat>>")
        world.say(group, leaver, "pawpaw, between us")
        world.say(group, other, "<<hold unfinished>>", mention=True)
        eventually(lambda: model.held)
        ask(own, leaver, "/forget")
        world.say(own, leaver, "/forget yes")
        eventually(lambda: rows(bot, "SELECT 1 FROM forgettings WHERE state = 'due'"))
        bot.kill()
        bot.start()
        world.wait_text(own, "Done.")
        bot.stop()

        rows(bot, "UPDATE accounts SET cursor = ?", *cursor)  # The server gives it all again.
        replies = len(world.replies(own))
        bot.start()
        ask(group, other, "<<say the end>>")
        world.wait_text(group, "the end")
        assert traces(bot.state, leaver.id, "tamarind", "guava", "kumquat", "pawpaw") == {}
        assert len(world.replies(own)) == replies


@pytest.mark.on("telegram")
def test_a_stopped_bot_with_a_box_service_forgets_and_lets_nobody_back_in(cubby, world, model):
    leaver, other = world.person("tamarind"), world.person("other")
    own, group, ask = world.private(leaver), world.group(other, leaver), asker(world)
    each = {"box-session-id-template": "{launcher_type}_{launcher_id}_{sender_id}"}
    with Service(cubby, name="service") as service:
        boxes = {"url": service.url, "token": service.token}
        with Bot(cubby, model, world.entry(allow="*"), agent=each, boxes=boxes) as bot:
            ask(group, leaver, "<<run echo mango$((6 * 7)) > a>>")
            ask(group, leaver, "/remember lychee")
            ask(group, other, "<<run echo kept$((6 * 7)) > a>>")
            ask(group, other, "/remember a note to keep")
            counted = rows(bot, "SELECT * FROM daily_use")
        cubby.run("bot", "deny", *bot.flags, leaver.id)
        cubby.run("forget", *bot.flags, "--yes", f"telegram:{leaver.id}")
        assert traces(bot.state, leaver.id, "tamarind", "mango", "lychee") == {}
        assert traces(service.state, leaver.id, "mango") == {}
        assert counted and rows(bot, "SELECT * FROM daily_use") == counted

        with bot:
            world.say(own, leaver, "<<say let in again>>")
            assert "kept42" in ask(group, other, "<<run cat a>>").text
            assert model.saw("a note to keep") and not model.saw("let in again")
            assert not world.replies(own)

            # The notes of members with a box each are not in the group's scope.
            cubby.run("forget", *bot.flags, "--yes", "--chat", group.id)
            assert traces(bot.state, "a note to keep", other.id, group.id) == {}
            assert not traces(service.state, "kept42")

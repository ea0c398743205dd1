"""Telegram's polling, its groups and its check, against our stand-in for the Bot API."""

import json
import sqlite3
import threading
import time
from contextlib import closing, suppress

import pytest

from tests.peers.bot.telegram_kit import ask, obey, refusing
from tests.support.bot import Bot
from tests.support.model_server import ModelServer
from tests.support.platforms.telegram import World
from tests.support.platforms.telegram_api import Refusal, find_entities
from tests.support.service import eventually

pytestmark = pytest.mark.on("telegram")


@pytest.fixture
def model():
    with ModelServer(obey) as server:
        yield server


def test_only_a_first_start_passes_over_what_waits(cubby, model, world):
    member = world.person("member")
    chat = world.private(member)
    world.api.allowed = ["message", "poll"]  # As an earlier program left it.
    for number in range(150):
        world.say(chat, member, f"<<say stale {number}>>")
    with Bot(cubby, model, world.entry(allow=["*"])) as bot:
        bot.kill()
        world.say(chat, member, "<<say waited>>")
        bot.start()
        world.wait_text(chat, "waited")
        eventually(lambda: not world.api.updates)
    assert "stale" not in str(model.requests)
    assert world.api.allowed == ["message", "edited_message", "callback_query"]


def test_an_update_is_confirmed_only_once_it_is_stored(cubby, model, world):
    member = world.person("member")
    chat = world.private(member)
    with Bot(cubby, model, world.entry(allow=["*"])) as bot:
        with closing(sqlite3.connect(bot.state / "chat/chat.db", isolation_level=None)) as tables:
            tables.execute("CREATE TRIGGER full BEFORE INSERT ON inbox BEGIN SELECT no_room(); END")
            world.say(chat, member, "<<say kept>>")
            eventually(lambda: bot.log.count("cannot listen") >= 2)
            assert len(world.api.updates) == 1
            tables.execute("DROP TRIGGER full")
        world.wait_text(chat, "kept")


def test_a_huge_or_malformed_update_costs_none_of_its_neighbours(cubby, model, world):
    member = world.person("member")
    chats = []
    wrong = [
        {"text": "x" * (3 << 20)},
        b"[" * 1000 + b"]" * 1000,
        b'{"text": "never closed',
        {"message_id": [], "chat": 7, "from": None, "text": {}},
        {"text": "x" * (3 << 20)},
    ]
    with Bot(cubby, model, world.entry(allow=["*"])) as bot:
        with world.api.changed:
            for content in wrong:
                chats.append(world.private(world.person("neighbour")))
                world.say(chats[-1], member, "<<say here>>")
                world.api.push("message", content)
        for chat in chats:
            world.wait_text(chat, "here")
        eventually(lambda: not world.api.updates)
        assert bot.log.count("passed over an update") == 4
        assert "cannot listen" not in bot.log
        world.say(chats[0], member, "x" * (3 << 20))
        world.wait_text(chats[0], "it is too large")

        # A page from something in between is no update to pass over.
        pages = iter([b"<html>Sign in</html>"])
        world.api.before["getUpdates"] = lambda _: next(pages, None)
        ask(world, chats[0], member, "first")
        eventually(lambda: "is not one of Telegram's Bot API" in bot.log)
        ask(world, chats[0], member, "second")


# Case: update ids fall, with another bot or after an idle week
def test_messages_arrive_when_update_ids_fall(cubby, model, world):
    member = world.person("member")
    chat = world.private(member)
    with Bot(cubby, model, world.entry(allow=["*"])) as bot, closing(World(world.server)) as other:
        first = world.say(chat, member, "<<say high>>")
        world.wait_text(chat, "high")

        # In a week, many polls end with nothing.
        eventually(lambda: world.api.poll and not world.api.updates)
        world.end_poll()
        eventually(lambda: world.api.poll)
        world.api.next_update = 1000
        ask(world, chat, member, "low")

        bot.stop()
        other.api.next_update = 10
        assert other.private(other.person("member")) == chat
        assert other.say(chat, member, "<<say lower>>") == first
        bot.config["platforms"] = [other.entry(allow=["*"])]
        bot.start()
        other.wait_text(chat, "lower")
        bot.stop()


# Case: a 409 is explained, waited out and recovered from
def test_a_conflict_is_named_and_outlasted(cubby, model, world):
    member = world.person("member")
    chat = world.private(member)
    times = []
    with Bot(cubby, model, world.entry(allow=["*"])) as bot:
        eventually(lambda: world.api.poll)

        def poll_too():
            with suppress(Refusal):
                world.api.call("getUpdates", {"timeout": 50})

        (rival := threading.Thread(target=poll_too)).start()
        eventually(lambda: "another program is polling with the same token" in bot.log)
        rival.join()

        with world.api.changed:
            world.api.webhook = "https://example.org/hook"
            world.api.before["getUpdates"] = lambda _: times.append(time.monotonic())
            world.end_poll()
        eventually(lambda: bot.log.count("this bot has a webhook") >= 2)
        world.api.webhook = ""
        ask(world, chat, member, "recovered")
    first, second, third = times[:3]
    assert second - first >= 0.49 and third - second >= 0.99


def test_a_revoked_token_ends_the_bot_with_the_reason(cubby, model, world):
    with Bot(cubby, model, world.entry(allow=["*"])) as bot:
        eventually(lambda: world.api.poll)
        world.api.before["getUpdates"] = refusing(Refusal(401, "Unauthorized"))
        world.end_poll()
        assert bot.child.wait(60) != 0
        assert "Telegram does not know this token" in bot.log


@pytest.mark.parametrize("told", [True, False], ids=["by an update", "by a refusal"])
def test_a_group_that_becomes_a_supergroup_stays_the_same_chat(cubby, model, world, told):
    member = world.person("member")
    old = world.group(member, basic=True)
    with Bot(cubby, model, world.entry(allow=[old.id])) as bot:
        world.say(old, member, "<<run echo kept-$((6*7)) > mine; echo made>>", mention=True)
        world.wait_text(old, "made")
        moved = []

        def move_first(body):
            moved.append(world.migrate(old, member, tell=told))
            model.answer = obey
            return obey(body)

        model.answer = move_first
        world.say(old, member, "<<say on its way>>", mention=True)
        (new,) = eventually(lambda: moved)
        assert world.wait_text(new, "on its way").reply_to is None

        # The new group numbers its messages from 1 again. The file may name it by either id.
        for listed in (old, new):
            bot.stop()
            bot.config["platforms"] = [world.entry(allow=[listed.id])]
            bot.start()
            asked = world.say(new, member, "<<run cat mine>>", mention=True)
            assert "kept-42" in world.wait(new, lambda one, to=asked: one.reply_to == to).text
        assert "on its way" in str(model.requests[-1])

        strangers = world.migrate(world.group(member, basic=True), member)
        world.say(strangers, member, "<<say let in>>", mention=True)
        ask(world, new, member, "last")
        assert not world.shown(strangers)
        assert bot.log.count("now has the id") == 1


def test_an_anonymous_admin_is_nobody_in_particular(cubby, model, world):
    member, admin = world.person("member"), world.person("admin")
    chat = world.group(member, admin)
    stand_in = {"id": 1087968824, "is_bot": True, "first_name": "Group"}

    def say_anonymously(text):
        content = {"from": stand_in, "sender_chat": world.room(chat).info, "text": text}
        world.post(chat, member, content | {"entities": find_entities(text)})

    entry = world.entry(admins=[admin.id, str(stand_in["id"])], allow=[chat.id])
    with Bot(cubby, model, entry, confirm=True):
        say_anonymously("/allow@cubby_test_bot 12345")
        assert "admin" in world.wait(chat, lambda _: True).text
        say_anonymously("@cubby_test_bot <<run echo ran-$((6*7)) | tee done>>")
        question = world.wait_text(chat, "Allow this")
        say_anonymously("yes")
        for person in (member, admin):
            world.answer(chat, person, question, agree=True)
        world.wait_text(chat, "ran-42")
        world.answer(chat, admin, question, agree=False)
        eventually(lambda: not world.api.presses)
    calls = sorted(world.calls("answerCallbackQuery"), key=lambda c: int(c["callback_query_id"]))
    assert [call["text"] for call in calls] == [
        "Only the person who asked, or an admin, can answer.",
        "Your answer was taken.",
        "That question is no longer open.",
    ]


def test_replies_outlast_a_deleted_original_and_fetch_no_link(cubby, model, world):
    member = world.person("member")
    chat = world.group(member)
    world.api.privacy = True
    with Bot(cubby, model, world.entry(allow=["*"])):
        topic = world.thread(chat, member)
        world.say(chat, member, "<<say hidden>>", mention=True, thread=topic)
        world.say(chat, member, "/help", mention=True, thread=topic)
        helped = world.wait_text(chat, "/new")
        with world.api.changed:
            links = f"[a](https://example.org/a) [b](tg://user?id={member.id}) [c](http://box/)"
            asked = world.say(chat, member, f"<<say Links {links}>>", reply_to=helped.id)
            del world.room(chat).messages[int(asked)]
        shown = world.wait_text(chat, "Links")
    assert (shown.thread, shown.reply_to, shown.notified) == (topic, None, set())
    assert shown.marks == [("link", "a")]
    assert "hidden" not in str(model.requests)
    for call in world.calls("sendMessage") + world.calls("editMessageText"):
        assert call["link_preview_options"] == {"is_disabled": True}


def test_a_closed_chat_is_given_up_and_an_outage_is_not(cubby, model, world):
    people = [world.person("member") for _ in range(2)]
    closed, open_one = map(world.private, people)
    world.room(closed).refusal = Refusal(403, "Forbidden: bot was blocked by the user")
    world.room(open_one).refusal = Refusal(502, f"Bad Gateway for /bot{world.token}/sendMessage")
    with Bot(cubby, model, world.entry(allow=["*"])) as bot:
        world.say(closed, people[0], "<<say lost>>")
        world.say(open_one, people[1], "<<say late>>")
        eventually(lambda: "will not reach" in bot.log and "waits for another try" in bot.log)
        world.room(open_one).refusal = None
        world.wait_text(open_one, "late")
        assert "blocked by the user" in bot.log


def test_check_speaks_in_telegrams_terms_and_takes_no_update(cubby, model, world):
    member = world.person("member")
    world.say(world.private(member), member, "waiting")
    model.answer = lambda _: "OK"

    def check(**keys):
        bot = Bot(cubby, model, world.entry(admins=[member.id], **keys))
        bot.file.write_text(json.dumps(bot.config))
        done = cubby.run("bot", "check", *bot.flags, check=False)
        assert world.token.split(":")[1] not in done.stdout + done.stderr
        return done.returncode == 0, done.stdout + done.stderr

    passed, said = check()
    assert passed and "@Cubby_Test_Bot" in said and "Privacy mode" not in said
    world.api.privacy = True
    passed, said = check()
    assert passed and "/setprivacy" in said
    passed, said = check(token=world.token + "x")
    assert not passed and "does not know this token" in said
    passed, said = check(url=model.url)
    assert not passed and "not one of Telegram's Bot API" in said
    world.api.webhook = f"https://example.org/{world.token}"
    passed, said = check()
    assert not passed and "deleteWebhook" in said
    assert {name for name, _ in world.api.calls} == {"getMe", "getWebhookInfo"}

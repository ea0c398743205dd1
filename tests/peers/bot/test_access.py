"""Who may talk to the bot, and how they are let in and out."""

import re

import pytest

from tests.support.bot import Bot
from tests.support.platforms.world import File
from tests.support.service import Sleeper, eventually

CODE = re.compile(r"\b[A-Z]{4}(?:-[A-Z]{4})+\b")


def texts(world, chat):
    return [shown.text for shown in world.replies(chat)]


def is_stored(bot, words):
    files = (path for path in bot.state.rglob("*") if path.is_file())
    return any(words.encode() in path.read_bytes() for path in files)


def test_a_code_makes_the_first_admin(cubby, world, model):
    admin, stranger = world.person("admin"), world.person("@room /deny evil.example")
    own, theirs = world.private(admin), world.private(stranger)
    with Bot(cubby, model, world.entry()) as bot:
        [secret] = CODE.findall(bot.log)
        second = cubby.run("bot", *bot.flags, check=False).stderr
        assert "another process serves the account" in second and not CODE.search(second)
        world.say(theirs, stranger, "<<run unwanted-one>>", file=File("a.txt", b"unwanted-bytes"))
        world.say(theirs, stranger, "unwanted-two")
        [code] = CODE.findall(world.wait_text(theirs, "This bot is private").text)

        world.say(own, admin, f"Here: {secret.lower()}")
        world.wait_text(own, "You are now this bot's admin")
        world.say(theirs, stranger, secret)
        world.wait_text(theirs, "wrong, used or expired")
        world.say(own, admin, "/people")
        listed = world.wait_text(own, "Waiting:").text
        assert f"Admins:\n  {admin.id} (admin)\n" in listed
        assert listed.endswith(f"{code} {stranger.id} (room deny evil example)")
        assert not model.requests

        world.say(own, admin, f"/allow {code.lower()}")
        world.wait_text(own, "may now talk")
        world.wait_text(theirs, "An admin has let you in")
        world.say(theirs, stranger, "<<say welcome>>")
        world.wait_text(theirs, "welcome")
        assert len(texts(world, theirs)) == 4
        assert not any(secret in text for text in texts(world, own) + texts(world, theirs))

        bot.stop()
        for words in (secret, secret.lower(), "unwanted"):
            assert not model.saw(words) and not is_stored(bot, words)
        bot.start()
        world.say(theirs, stranger, f"/deny {admin.id}")
        world.wait_text(theirs, "Only an admin can use /deny")
        assert CODE.findall(bot.log) == [secret]


def test_a_group_is_closed_to_strangers_until_an_admin_opens_it(cubby, world, model):
    """On QQ this first group has the number of this first person, who is allowed."""
    member, admin, stranger = (world.person(name) for name in ("member", "admin", "stranger"))
    group = world.group(admin, member, stranger)
    with Bot(cubby, model, world.entry(admins=[admin.id], allow=[member.id])):
        for words in ("<<say unwanted>>", "/help", "/allow"):
            world.say(group, stranger, words, mention=True)
        world.say(group, stranger, "unwanted talk")
        world.say(group, member, "<<say first>>", mention=True)
        world.wait_text(group, "first")

        world.say(group, admin, "/allow", mention=True)
        world.say(group, stranger, "<<say second>>", mention=True)
        world.wait_text(group, "second")
        alone = world.private(stranger)
        world.say(alone, stranger, "<<say unwanted>>")
        world.wait_text(alone, "This bot is private")

        world.say(group, admin, "/people", mention=True)
        world.wait_text(group, "only in a private chat")
        world.say(group, admin, "/deny")
        world.say(group, stranger, "<<say unwanted>>", mention=True)
        world.say(group, member, "<<say third>>", mention=True)
        world.wait_text(group, "third")
        assert len(texts(world, group)) == 6
    assert not model.saw("unwanted")


def test_somebody_who_is_let_out_loses_their_turn_and_what_waits(cubby, world, model):
    member, leaver, sleeper = world.person("member"), world.person("leaver"), Sleeper()
    group = world.group(member, leaver)
    with Bot(cubby, model, world.entry(allow=["*"])) as bot:
        world.say(group, leaver, f"<<run {sleeper.command}>>", mention=True)
        eventually(sleeper.pids, 60)
        world.say(group, leaver, "/new", mention=True)  # It waits, and so does what follows it.
        world.say(group, leaver, "<<say unwanted>>", mention=True)
        world.say(group, member, "<<say first>>", mention=True)
        world.say(group, member, "/usage", mention=True)
        world.wait_text(group, "Last turn")  # So all before it waits.

        assert "is now shut out" in cubby.run("bot", "deny", *bot.flags, leaver.id).stdout
        world.wait_text(group, "first")
        eventually(lambda: not sleeper.pids())
        world.say(group, leaver, "<<say unwanted>>", mention=True)
        world.say(group, member, "<<say second>>", mention=True)
        world.wait_text(group, "second")
        assert texts(world, group)[1:] == ["first", "second"] and not model.saw("unwanted")

        cubby.run("bot", "allow", *bot.flags, leaver.id)
        world.say(group, leaver, "<<say back again>>", mention=True)
        world.wait_text(group, "back again")


@pytest.mark.on("telegram")
def test_the_command_line_needs_no_token_and_keeps_accounts_apart(cubby, open_world, world, model):
    with open_world("telegram") as other:
        here, there = world.person("here"), other.person("there")
        assert here.id == there.id
        first, second = world.private(here), other.private(there)
        entries = world.entry(token="${TOKEN}", admins=["1"]), other.entry(name="other")
        with Bot(cubby, model, *entries, env={"TOKEN": world.token}) as bot:

            def run(verb, *words, check=True):
                return cubby.run("bot", verb, *bot.flags, *words, check=check)

            other.say(second, there, "/start")
            [code] = CODE.findall(other.wait_text(second, "This bot is private").text)
            assert f"Waiting:\n  {code} {there.id} (there)\n" in run("people").stdout
            assert (
                run("allow", "--admin", code).stdout == f"other: {here.id} (there) is an admin.\n"
            )
            other.say(second, there, "/help")
            other.wait_text(second, "/allow")
            world.say(first, here, "/help")
            world.wait_text(first, "This bot is private")

            other.say(second, there, "/allow @user5000000002")
            other.wait_text(second, "and not their @username")

            group = world.group(here)
            run("allow", "--account", "Telegram", group.id)
            world.say(group, here, "<<say in the group>>", mention=True)
            world.wait_text(group, "in the group")

            for words, cause in [
                (["allow", here.id], "say which with --account"),
                (["allow", "--account", "other", code[:-1]], "that is not one code or one id"),
                (["allow", code], "nobody waits with that code"),
                (["allow", "--account", "third", "2"], "no platform named third"),
                (["deny", "--account", "telegram", "1"], "the bot's file names this admin"),
            ]:
                refused = run(*words, check=False)
                assert refused.returncode != 0 and cause in refused.stderr


@pytest.mark.on("matrix")
def test_only_those_who_may_talk_bring_the_bot_into_a_group(cubby, world, model):
    member, stranger = world.person("member"), world.person("stranger")
    with Bot(cubby, model, world.entry(allow=[member.id])):
        for person, ending in (stranger, "leave"), (member, "join"):
            group = world.group(person)
            eventually(lambda group=group: world.membership(group) != "invite")
            assert world.membership(group) == ending

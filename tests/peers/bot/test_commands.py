"""The chat commands, and who may stop or confirm whose work."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.bot import Bot
from tests.support.service import Sleeper, eventually


def test_commands_need_no_model_and_their_replies_are_plain(cubby, world, model):
    admin, member = world.person("admin"), world.person("member")
    own, chat = world.private(admin), world.private(member)
    with Bot(cubby, model, world.entry(admins=[admin.id], allow=[member.id])):
        world.say(chat, member, "/start from-a-link")
        greeting = world.wait_text(chat, "Hello!").text
        assert all(name in greeting for name in ("/help", "/new", "/stop", "/files", "/usage"))
        assert all(name in greeting for name in ("/jobs", "/schedules", "/forget [me|chat]"))
        assert "/allow" not in greeting
        world.say(own, admin, "/Help")
        listed = world.wait_text(own, "/allow").text
        assert listed.startswith("Ask me something, or send me a file") and "/deny" in listed
        assert not model.requests

        world.say(chat, member, "<<run touch __init__.py _a_.txt a*b*c>>")
        world.wait_text(chat, "Ran")
        asked = len(model.requests)
        world.say(chat, member, "/new")
        world.wait_text(chat, "new conversation. Files and notes are kept.")
        world.say(chat, member, "/files")
        listed = world.wait_text(chat, "/workspace/a*b*c (0 B)")
        assert "/__init__.py" in listed.text and "/_a_.txt" in listed.text and not listed.marks
        world.say(chat, member, "/usage")
        world.wait_text(chat, f"This chat in all: 1 turn, {asked} model calls")
        assert len(model.requests) == asked


def test_only_the_asker_or_an_admin_stops_a_turn(cubby, world, model):
    admin, asker, other = (world.person(name) for name in ("admin", "asker", "other"))
    group, sleeper = world.group(asker, admin, other), Sleeper()
    with Bot(cubby, model, world.entry(admins=[admin.id], allow=[group.id])):
        world.say(group, asker, f"<<run {sleeper.command}>>", mention=True)
        eventually(sleeper.pids, 60)
        world.say(group, other, "/stop")
        world.say(group, other, "/stop", mention=True)
        world.say(group, other, "<<say unwanted>>", mention=True)
        world.say(group, other, "/stop")
        world.wait_text(group, "1 waiting message")
        assert sleeper.pids()

        world.say(group, other, "<<hold unwanted>>", mention=True)
        world.say(group, asker, "/STOP")
        eventually(lambda: model.held and not sleeper.pids(), 60)
        world.say(group, asker, "<<say the last>>", mention=True)
        world.say(group, admin, "/stop", mention=True)
        world.wait_text(group, "the last")
        assert [shown.text for shown in world.replies(group)] == [
            "I am working for somebody else. Only they or an admin can stop that.",
            "Stopped. 1 waiting message will get no answer.",
            "Stopped.",
            "Stopped.",
            "the last",
        ]


# Case: a bystander's press of a button approves nothing
def test_only_the_asker_or_an_admin_confirms(cubby, world, model):
    admin, asker, other = (world.person(name) for name in ("admin", "asker", "other"))
    group = world.group(asker, admin, other)
    with Bot(
        cubby,
        model,
        world.entry(admins=[admin.id], allow=[admin.id, asker.id, other.id]),
        confirm=True,
    ):
        world.say(group, asker, "<<run touch by-other>>", mention=True)
        question = world.wait_text(group, "touch by-other\nAllow this exec?")
        world.answer(group, other, question, agree=True)
        world.say(group, other, "/stop")  # Where that yes was words, they wait for a turn.
        world.answer(group, asker, question, agree=False)
        world.wait_text(group, "Ran")

        world.say(group, asker, "<<run touch by-admin>>", mention=True)
        question = world.wait_text(group, "touch by-admin\nAllow this exec?")
        world.say(group, asker, "Who is coming to lunch?")
        world.answer(group, admin, question, agree=True)
        world.say(group, admin, "<<say after it>>", mention=True)
        world.wait_text(group, "after it")
        world.say(group, asker, "/files")
        assert "by-other" not in world.wait_text(group, "/workspace/by-admin").text


@pytest.mark.on("onebot")
def test_a_member_of_a_group_erases_only_their_own_notes(cubby, world, model):
    admin, author, other = (world.person(name) for name in ("admin", "author", "other"))
    group = world.group(admin, author, other)
    with Bot(cubby, model, world.entry(admins=[admin.id], allow=["*"])) as bot:

        def ask(person, words):
            count = len(world.replies(group))
            world.say(group, person, words, mention=True)
            return eventually(lambda: world.replies(group)[count:], 60)[0].text

        ask(author, "/remember kept")
        ask(other, "/remember erased")
        assert "only its author or an admin can erase note 1" in ask(other, "/forget 1 2")
        assert "Your own notes are erased" in ask(other, "/forget all")
        listed = ask(other, "/notes")
        assert "kept" in listed and "erased" not in listed
        with closing(sqlite3.connect(bot.state / "chat/chat.db")) as tables:
            owners = tables.execute("SELECT owner FROM state WHERE instr(key, 'notes')").fetchall()
        assert owners == [(f"cubby-agent chat@onebot {group.id}",)]  # No other chat carries them.
        assert ask(admin, "/forget all") == "All notes are erased. Messages and files are kept."
        assert ask(author, "/notes") == "There are no notes."

"""/forget in `cubby chat`, and `cubby forget` for local chats and LangBot's."""

import hashlib
import json
import sqlite3
from contextlib import closing

import pytest

from tests.e2e.test_states import unpack
from tests.states.make import HERE
from tests.support.box_link import BoxLink
from tests.support.chat import box_output, export, running, script, shell, state, turn, use
from tests.support.clock import DAY, Clock
from tests.support.service import Service, Sleeper, eventually
from tests.support.traces import traces


def test_a_chat_is_forgotten_after_a_yes_and_no_other_is(cubby):
    own, other = ["--chat", "quince"], ["--chat", "quince_2"]
    edit = use("write", path="/workspace/a.txt", content="second")
    turn(cubby, shell("echo mango$((6 * 7)) > a.txt"), edit, "papaya", flags=own, say="guava")
    turn(cubby, flags=own, say="/remember lychee")
    cubby.run("chat", *own, "/new")
    turn(cubby, shell("echo kept > b.txt"), "Saved.", flags=other, say="a second chat")
    turn(cubby, flags=other, say="/remember also kept")
    with closing(sqlite3.connect(state(cubby) / "chat/chat.db")) as tables, tables:
        tables.execute("PRAGMA secure_delete = OFF")
        tables.execute("INSERT INTO unsent VALUES (NULL, 'x', 0, ?)", ["durian " * 3000])
        tables.execute("DELETE FROM unsent")
    words = ("guava", "papaya", "mango42", "lychee", "durian")
    assert len(traces(state(cubby), *words)) == len(words)

    assert "Nothing was deleted" in cubby.run("chat", *own, "/forget yes").stdout
    asked = cubby.run("chat", *own, "/forget").stdout
    assert "- the chat: 4 messages" in asked and "- 1 box," in asked
    assert "Nothing was deleted" in cubby.run("chat", *other, "/forget yes").stdout
    clock = Clock(cubby, date_ahead=301)
    assert "Nothing was deleted" in cubby.run("chat", *own, "/forget yes", env=clock.env).stdout
    said = cubby.run(
        "chat", *own, *script(cubby), input="/forget\n/forget no\n/forget yes\n"
    ).stdout
    assert "Nothing was deleted" in said and len(traces(state(cubby), *words)) == len(words)

    said = cubby.run("chat", *own, *script(cubby), input="/forget\n/Forget YES\n/files\n").stdout
    assert said.endswith("Done. I have forgotten this chat.\nThere are no files.\n")
    assert not traces(state(cubby), *words)
    assert box_output(cubby, "cat b.txt", flags=other) == "kept\n"
    assert "also kept" in turn(cubby, flags=other, say="/notes").stdout
    assert cubby.run("forget", "--yes", "quince_2").stdout.endswith("Done.\n")
    assert not traces(state(cubby), "quince_2", "also kept", "a second chat")


def test_help_tells_the_two_uses_apart_and_lists_only_what_works(cubby):
    listed = cubby.run("chat", "/help").stdout
    assert "/forget NUMBER, /forget all: Erase one note, or all notes. Nothing else" in listed
    assert "/forget [me|chat]: Delete everything" in listed and "/schedules" not in listed


def test_the_operator_is_asked_and_a_running_turn_is_not_cut(cubby):
    sleeper = Sleeper()
    replies = [shell("echo plum$((6 * 7)) > a.txt"), export("a.txt"), shell(sleeper.command)]
    with running(cubby, *script(cubby, *replies), "--chat", "cut", "damson"):
        eventually(sleeper.pids)
        busy = cubby.run("forget", "cut", "--yes", check=False)
        assert busy.returncode == 1 and "another `cubby chat` is running a turn" in busy.stderr
        assert sleeper.pids()
    assert any("spool" in name for name in traces(state(cubby), "plum42")["plum42"])

    for answer in ("", "no\n"):
        refused = cubby.run("forget", "cut", input=answer, check=False)
        assert refused.returncode == 1 and "nothing was deleted" in refused.stderr
    missing = cubby.run("forget", "cu", "--yes", check=False)
    assert 'no person or chat has the name or id "cu"' in missing.stderr
    assert cubby.run("forget", "cut", "--person", "--chat", check=False).returncode == 2
    assert traces(state(cubby), "damson")
    assert "Forgetting the chat local cut." in cubby.run("forget", "cut", input="y\n").stdout
    assert not traces(state(cubby), "plum42", "damson", "person_cut")


@pytest.mark.parametrize("kept", sorted(HERE.glob("state-*")), ids=lambda path: path.name)
def test_what_an_earlier_format_stored_is_forgotten_too(ordinary_cubby, kept):
    folder = unpack(ordinary_cubby, kept)
    words = ("Saved.", "你好", "报告", "person_main")
    assert len(traces(folder, *words)) == len(words)
    ordinary_cubby.run("forget", "--state", folder, "--yes", "main")
    assert not traces(folder, *words)
    assert traces(folder, "from LangBot")


def test_a_services_boxes_go_also_one_that_has_expired_and_one_of_langbots(cubby):
    clock = Clock(cubby)
    with Service(cubby, "--retention", "1d", env=clock.env) as service:
        env = {"CUBBY_TOKEN": service.token}
        remote = ["--box", service.url]
        turn(cubby, shell("echo 1 > a"), "Yes.", flags=[*remote, "--chat", "medlar"], env=env)
        cubby.run("box", "stop", *remote, "person_medlar", env=env)
        clock.until(lambda: not list((service.state / "boxes").iterdir()), DAY)
        with BoxLink(service) as link:
            chats = [("group_1", "Quince Sales", "sloe$((6 * 7))"), ("group_12", "Yuzu", "Yuzu")]
            for key, title, word in chats:
                named = {"chat": f"bot:{key}", "plain_key": key, "title": title, "sender": "7"}
                session = "runner-" + hashlib.sha256(named["chat"].encode()).hexdigest()
                link.run(session, "true", env={"CUBBY_AGENT_REQUEST": json.dumps(named)})
                link.output(session, f"echo {word} > note")
        assert "in a service" in cubby.run("forget", "--yes", "medlar", check=False).stderr
        cubby.run("forget", "--yes", *remote, "medlar", env=env)
        assert traces(service.state, "medlar") == {}
        assert traces(service.state, "sloe42")
        assert "LangBot's" in cubby.run("forget", "--yes", *remote, "quince sales", env=env).stdout
        assert not traces(service.state, "sloe", "Quince Sales", 'group_1"')

        # A name that a user chose removes no box. Without its box, a chat still has its lines.
        refused = cubby.run("box", "rm", *remote, "yuzu", env=env, check=False)
        assert refused.returncode == 1 and "give its id" in refused.stderr
        cubby.run("box", "rm", *remote, refused.stderr.split()[-1], env=env)
        assert "echo Yuzu" in cubby.run("log", "--state", service.state, "yuzu").stdout
        cubby.run("forget", "--yes", "--state", service.state, "yuzu")
        assert not traces(service.state, "Yuzu")
        audit = (service.state / "audit.log").read_text().splitlines()
        assert {json.loads(line)["event"] for line in audit} == {"erased"}

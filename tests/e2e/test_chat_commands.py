"""/new, /files, /usage and /help."""

import json
import sqlite3
from contextlib import closing

from tests.support.chat import box_output, running, script, shell, state, turn
from tests.support.model_server import ModelServer, in_order


def command(cubby, line, *flags, **options):
    """With no model."""
    return cubby.run("chat", *flags, line, **options)


def test_new_forgets_the_conversation_and_keeps_files_and_other_chats(cubby):
    turn(cubby, shell("echo kept > a.txt"), "Saved.", say="old words")
    turn(cubby, "Hi.", say="other words", flags=["--chat", "other"])
    with ModelServer(lambda _body: "Yes.") as server:
        flags = ["--model-url", server.url, "--model", "test"]
        done = cubby.run("chat", *flags, input="/NEW\nfirst\n/new york\n/new\nsecond\n")
        cubby.run("chat", *flags, "third")
        cubby.run("chat", *flags, "--chat", "other", "fourth")
    assert done.stdout.count("This is a new conversation.") == 2
    words = ["old words", "other words", "first", "/new york", "second"]
    assert [[w for w in words if w in json.dumps(r["messages"][1:])] for r in server.requests] == [
        ["first"],
        ["first", "/new york"],
        ["second"],
        ["second"],
        ["other words"],
    ]
    assert box_output(cubby, "cat a.txt") == "kept\n"


def test_new_waits_for_the_running_turn(cubby):
    replies = script(cubby, {"delay_ms": 300, **shell("true")}, "Done.", "Fresh.")
    with running(cubby, *replies) as chat:
        chat.stdin.write("work\n")
        chat.stdin.flush()
        assert "exec" in chat.stderr.readline()
        out, _ = chat.communicate("/new\nagain\n", timeout=60)
    assert [line[:9] for line in out.splitlines()] == ["Done.", "This is a", "Fresh."]


def test_files_lists_the_newest_first(cubby):
    assert command(cubby, "/files").stdout == "There are no files.\n"
    assert json.loads(cubby.run("box", "ls", "--json").stdout) == []
    make = (
        "mkdir -p 报告/a .git; seq 1000 > 报告/a/b.csv; touch -d 2020-01-01 $'two\\nlines' .git/x;"
        "ln -s /etc link"
    )
    turn(cubby, shell(make), "Made.", flags=["--set", "box-session-id-template={global}"])
    newest, oldest = command(cubby, "/files").stdout.splitlines()
    assert newest == "/workspace/报告/a/b.csv (3.8 KiB)"
    assert oldest.startswith("/workspace/two\\")
    assert command(cubby, "/files 报告").stdout == newest + "\n"
    assert command(cubby, "/files", "--chat", "mai").stdout == "There are no files.\n"
    missing = command(cubby, "/files nowhere", check=False)
    assert missing.returncode == 1
    assert "nowhere" in missing.stderr


def test_files_has_a_limit(cubby):
    turn(cubby, shell("touch -d 2020-01-01 $(seq 70); touch zz"), "Made.")
    lines = command(cubby, "/files").stdout.splitlines()
    assert (lines[0], len(lines)) == ("/workspace/zz (0 B)", 51)
    assert lines[-1] == "These are the newest 50 of 71 files."


def test_usage_sums_every_call_of_a_turn_a_conversation_and_a_chat(cubby):
    used = {
        "prompt_tokens": 100,
        "completion_tokens": 7,
        "prompt_tokens_details": {"cached_tokens": 60},
        "completion_tokens_details": {"reasoning_tokens": 2},
    }
    turn(cubby, {"text": "Other.", "usage": used}, flags=["--chat", "other"])
    failing = [shell("true") | {"usage": used}, {"error": "Request timed out"}]
    assert turn(cubby, *failing, check=False).returncode == 1
    command(cubby, "/new")
    turn(cubby, shell("true") | {"usage": used}, {"text": "Done.", "usage": used})
    turn(cubby, "Silent about its tokens.")
    unknown = "; the server gave no figures for 1 call"
    assert command(cubby, "/usage").stdout.splitlines() == [
        f"Last turn: 1 model call, 0 input tokens, 0 output tokens{unknown}",
        "This conversation: 2 turns, 3 model calls, 200 input tokens (120 cached),"
        f" 14 output tokens (4 for reasoning){unknown}",
        "This chat in all: 3 turns, 4 model calls, 300 input tokens (180 cached),"
        f" 21 output tokens (6 for reasoning){unknown}",
    ]
    with closing(sqlite3.connect(state(cubby) / "chat/chat.db")) as database:
        rows = database.execute("SELECT input_tokens FROM turns WHERE launcher = 'person_main'")
        assert rows.fetchall() == [(100,), (200,), (0,)]


def test_usage_counts_summaries(cubby):
    with ModelServer(in_order("One.", "Two.", "The gist.", "Three.")) as server:
        flags = ["--model-url", server.url, "--model", "test"]
        flags += ["--set", "context-history-fetch-limit=1"]
        lines = cubby.run("chat", *flags, input="a\nb\nc\n/usage\n").stdout.splitlines()
    assert lines[2:4] == ["Three.", "Last turn: 2 model calls, 20 input tokens, 10 output tokens"]


def test_a_backup_keeps_the_new_conversation_and_the_tokens(cubby):
    turn(cubby, {"text": "Old.", "usage": {"prompt_tokens": 11, "completion_tokens": 1}})
    command(cubby, "/new")
    turn(cubby, {"text": "New.", "usage": {"prompt_tokens": 20, "completion_tokens": 2}})
    before = command(cubby, "/usage").stdout
    backup = cubby.run("backup", "-", text=False).stdout
    cubby.run("restore", "--state", "moved", "-", input=backup, text=False)
    assert command(cubby, "/usage", "--state", "moved").stdout == before
    assert "This conversation: 1 turn, 1 model call, 20 input" in before


def test_help_names_every_command(cubby):
    said = command(cubby, "/help").stdout
    assert all(f"/{name}" in said for name in ("new", "files", "usage", "stop", "attach", "quit"))

"""Every state folder that Cubby ever wrote still opens, and a later Cubby's is left alone."""

import hashlib
import json
import sqlite3
import subprocess
import uuid
from contextlib import closing

import pytest

from tests.states.make import HERE, REPLICA, fill, format_of, stores
from tests.support.box_link import BoxLink
from tests.support.chat import box_output, delivered, script
from tests.support.model_server import ModelServer
from tests.support.service import Service

KEPT = sorted(HERE.glob("*.tar.gz"))
LATEST = HERE / f"state-{len(KEPT) // 2}.tar.gz"
FOR_EVER = ("--retention", "0")


def unpack(cubby, kept):
    if kept.name.startswith("backup"):
        cubby.run("restore", "--state", "state", "-", input=kept.read_bytes(), text=False)
    else:
        account = {"user": cubby.uid, "group": cubby.uid} if cubby.uid else {}
        subprocess.run(
            ["tar", "xz"], input=kept.read_bytes(), cwd=cubby.home, check=True, **account
        )
    return cubby.home / "state"


def formats(state):
    return {name: format_of(path) for name, path in stores(state).items()}


def test_todays_formats_have_a_kept_folder(cubby, tmp_path_factory):
    today = formats(fill(cubby))
    cubby.home = tmp_path_factory.mktemp("kept")
    assert formats(unpack(cubby, LATEST)) == today, "run tests/states/make.py"


@pytest.mark.parametrize("kept", KEPT, ids=lambda path: path.name)
def test_a_kept_folder_opens_with_all_that_it_held(ordinary_cubby, kept):
    state = unpack(ordinary_cubby, kept)
    assert box_output(ordinary_cubby, "cat link", flags=["--state", state, *FOR_EVER]) == "你好\n"
    with closing(sqlite3.connect(state / "chat/chat.db")) as history:
        assert "Saved." in str(history.execute("SELECT message FROM history").fetchall())
    with Service(ordinary_cubby, *REPLICA, *FOR_EVER) as service, BoxLink(service) as link:
        assert link.output("runner-a", "cat note") == "from LangBot"
    (state / "cluster.json").unlink()  # A replica would ask for the list at its old address.
    with Service(ordinary_cubby, *FOR_EVER) as service:
        key = {"X-Api-Key": service.token}
        status, reply = service.request("GET", "/v2/sandboxes/snapshots", headers=key)
        assert status == 200, reply
        listed = json.loads(reply)["items"]
        assert {"kept", "tiny"} <= {snapshot["name"] for snapshot in listed}


@pytest.mark.parametrize("kept", KEPT, ids=lambda path: path.name)
def test_a_kept_chat_goes_on_and_can_begin_anew(ordinary_cubby, kept):
    state = unpack(ordinary_cubby, kept)
    with ModelServer(lambda _body: "Yes.") as server:
        flags = ["--model-url", server.url, "--model", "test", "--state", state, *FOR_EVER]
        said = ordinary_cubby.run("chat", *flags, input="/files\nOne\n/new\nTwo\n/usage\n").stdout
    assert ["Saved." in json.dumps(request) for request in server.requests] == [True, False]
    assert "/workspace/报告.txt (7 B)" in said
    assert "This conversation: 1 turn, 1 model call, 10 input tokens" in said
    assert format_of(state / "chat/chat.db") == 5


def query(state, sql):
    with closing(sqlite3.connect(state / "chat/chat.db")) as database:
        return set(database.execute(sql))


@pytest.mark.parametrize("kept", sorted(HERE.glob("state-*")), ids=lambda path: path.name)
def test_a_kept_chat_database_gets_todays_tables_and_loses_no_row(cubby, kept):
    state, schema = unpack(cubby, kept), "SELECT name, sql FROM sqlite_master"
    reads = query(
        state,
        "SELECT 'SELECT ' || group_concat(c.name) || ' FROM ' || t.name"
        " FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        " AND t.name NOT IN ('deliveries', 'sqlite_sequence') GROUP BY t.name",
    )
    before = {sql: query(state, sql) for (sql,) in reads}
    for folder in (state, cubby.home / "new"):
        cubby.run("chat", *script(cubby), "--state", folder, "--chat", "other", *FOR_EVER)
    assert query(state, schema) == query(cubby.home / "new", schema)
    assert "Saved." in str(before)
    assert before == {sql: query(state, sql) for sql in before}


def test_the_latest_kept_folder_has_what_only_a_bot_stores(cubby):
    state = unpack(cubby, LATEST)
    for table in ("schedules", "jobs", "person_names", "log", "daily_use", "box_owners"):
        assert query(state, f"SELECT * FROM {table}"), table  # noqa: S608


def add_waiting_file(state):
    """As formats 1 and 2 recorded one."""
    run_id, data = str(uuid.uuid4()), b"waiting\n"
    (state / "chat/spool" / run_id).mkdir(parents=True)
    (state / "chat/spool" / run_id / "bytes").write_bytes(data)
    row = ["id", "cut", run_id, "a.txt", "File", len(data), hashlib.sha256(data).hexdigest()]
    with closing(sqlite3.connect(state / "chat/chat.db")) as database, database:
        database.execute(
            "INSERT INTO deliveries VALUES (?,?,?,?,?,?,?,'bytes','/gone',NULL,0)", row
        )


@pytest.mark.parametrize("kept", KEPT, ids=lambda path: path.name)
def test_a_kept_chat_gets_what_waited_for_it_once(cubby, kept):
    state = unpack(cubby, kept)
    has_inbox = format_of(state / "chat/chat.db") >= 3
    if not has_inbox:
        add_waiting_file(state)
    flags = [*script(cubby), "--state", state, "--chat", "cut", *FOR_EVER]
    first, second = (cubby.run("chat", *flags) for _ in range(2))
    assert delivered(cubby) == {"a.txt": b"waiting\n"}
    assert ('stopped before it answered "Work"' in first.stderr) == has_inbox
    assert (first.stdout, second.stdout, second.stderr) == ("", "", "")


def make_newer(path):
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        record = json.loads(path.read_text())
        path.write_text(json.dumps(record | {"format" if "format" in record else "version": 99}))


def contents(state, newer):
    """All but SQLite's index, an empty log, and the clock of a box store that may be opened."""
    found = {path: path.is_file() and path.read_bytes() for path in state.rglob("*")}
    if newer != "boxes.db":
        with closing(sqlite3.connect(state / "boxes.db")) as boxes:
            found[state / "boxes.db"] = [row for row in boxes.iterdump() if '"clock"' not in row]
    return {
        path: data
        for path, data in found.items()
        if path.suffix != ".db-shm" and (data or path.suffix != ".db-wal")
    }


@pytest.mark.parametrize("store", ["boxes.db", "chat.db", "langbot.json", "cluster.json", "images"])
def test_a_newer_store_is_refused_untouched(ordinary_cubby, store):
    state = unpack(ordinary_cubby, LATEST)
    make_newer(stores(state)[store])
    before = contents(state, store)
    command = {
        "chat.db": ["chat", *script(ordinary_cubby, "Hello"), *FOR_EVER, "Hi"],
        "images": ["image", "ls"],
    }.get(store, ["serve", "--listen", "127.0.0.1:0", *REPLICA, *FOR_EVER])
    env = {"CUBBY_STATE": str(state), "CUBBY_TOKEN": "0123456789abcdef"}
    done = ordinary_cubby.run(*command, env=env, check=False)
    assert done.returncode != 0
    assert "99" in done.stderr or "newer" in done.stderr, done.stderr
    assert contents(state, store) == before

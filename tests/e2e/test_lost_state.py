"""A state folder that has lost a part, or was half restored, never passes for a new one."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.service import eventually

STATE = ("--state", "state")


def run(cubby, command):
    return cubby.run("box", "exec", *STATE, "--create", "chat", command).stdout


def refusal(cubby):
    done = cubby.run("serve", *STATE, "--listen", "127.0.0.1:0", check=False)
    assert done.returncode == 1
    return done.stderr


def delete_rows(path):
    with closing(sqlite3.connect(path)) as store, store:
        store.execute("DELETE FROM boxes")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"junk" * 2000),
        delete_rows,
    ],
    ids=["deleted", "emptied", "overwritten", "no-rows"],
)
def test_a_lost_store_is_refused_with_the_cure(cubby, damage):
    run(cubby, "echo kept > a")
    store = cubby.home / "state/boxes.db"
    saved = store.read_bytes()
    damage(store)
    for _ in range(2):
        assert "boxes.db" in (message := refusal(cubby)) and "from a backup" in message
    store.write_bytes(saved)
    assert run(cubby, "cat a") == "kept\n"


@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_lost_folders_are_refused_with_the_cure(cubby, mount_point_stays):
    run(cubby, "echo kept > a")
    boxes = cubby.home / "state/boxes"
    away = boxes.rename(cubby.home / "away")
    if mount_point_stays:
        boxes.mkdir()
    assert "mount it or put it back" in refusal(cubby)
    away.rename(boxes)
    assert run(cubby, "cat a") == "kept\n"


def test_either_cure_for_starting_afresh_works(cubby):
    for lost, moved in (("boxes.db", "boxes"), ("boxes", "boxes.db")):
        run(cubby, "touch a")
        (cubby.home / "state" / lost).rename(cubby.home / f"lost-{lost}")
        assert f"{moved} aside" in refusal(cubby)
        (cubby.home / "state" / moved).rename(cubby.home / f"moved-{moved}")
        assert run(cubby, "ls") == ""


@pytest.fixture
def backup(cubby):
    run(cubby, "head -c 3M /dev/urandom > big; echo kept > a")
    made = cubby.run("backup", *STATE, "-", text=False).stdout
    shutil.rmtree(cubby.home / "state")
    return made


def expect_refusal_and_a_second_try(cubby, backup):
    assert "has not finished" in cubby.run("doctor", *STATE, check=False).stdout
    assert "run `cubby restore` again" in refusal(cubby)
    cut = cubby.run("restore", *STATE, "-", input=backup[:100_000], text=False, check=False)
    assert cut.returncode == 1 and "run `cubby restore` again" in refusal(cubby)
    cubby.run("restore", *STATE, "-", input=backup, text=False)
    assert run(cubby, "cat a; wc -c < big") == f"kept\n{3 << 20}\n"
    assert cubby.run("restore", *STATE, "-", input=backup, text=False, check=False).returncode == 1


def test_a_restore_that_was_killed_can_be_run_again(cubby, backup):
    with cubby.start("restore", *STATE, "-", stdin=subprocess.PIPE) as restore:
        restore.stdin.write(backup[: len(backup) // 2])
        restore.stdin.flush()
        eventually(lambda: any((cubby.home / "state").rglob("big")))
        restore.kill()
    expect_refusal_and_a_second_try(cubby, backup)


def test_so_can_one_that_was_killed_while_it_moved_the_files_into_place(cubby, backup):
    cubby.run("restore", *STATE, "-", input=backup, text=False)
    draft = cubby.home / "state/.restoring/state"
    draft.mkdir(parents=True)
    (cubby.home / "state/boxes.db").rename(draft / "boxes.db")
    expect_refusal_and_a_second_try(cubby, backup)

"""Each accepted file arrives once, whenever `cubby chat` is killed or the disk fills."""

import itertools
import os
import shutil
import signal
import sqlite3
import uuid
from contextlib import closing

import pytest

from tests.support.build import BUILD, Cubby
from tests.support.chat import (
    box_output,
    delivered,
    export,
    running,
    script,
    shell,
    state,
    turn,
)
from tests.support.released import released
from tests.support.service import Sleeper, eventually

FILES = {"a.txt": b"first\n", "b.txt": b"second\n"}
MAKE = shell("echo first > a.txt; echo second > b.txt")
JOB = [MAKE, export(*FILES), "Done."]


def with_fault(fault, step, **more):
    return {
        "LD_PRELOAD": str(BUILD / "tests/disk_faults.so"),
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        "FAULT": fault,
        "FAULT_STEP": str(step),
    } | more


def take_away(cubby, folder):
    """Does what a user does with delivered files, and gives them."""
    files = {name: data for name, data in delivered(cubby, folder).items() if name[0] != "."}
    for name in files:
        (cubby.home / folder / name).rename(cubby.home / uuid.uuid4().hex)
    return list(files.items())


@pytest.mark.parametrize(
    ("fault", "names", "later_out", "more"),
    [
        ("kill", ["a.txt", "b.txt"], "cubby-out", {}),
        ("kill", ["a.txt"], "elsewhere", {"NO_RENAME": "1"}),
        ("full", ["a.txt"], "cubby-out", {}),
    ],
)
def test_a_fault_at_any_step_neither_loses_nor_repeats_a_file(cubby, fault, names, later_out, more):
    outcomes = set()
    for step in itertools.count(1):
        env = with_fault(fault, step, **more)
        first = turn(cubby, MAKE, export(*names), "Done.", env=env, check=False)
        early = take_away(cubby, "cubby-out")
        second = cubby.run("chat", *script(cubby), "--out", later_out)
        late = take_away(cubby, later_out)
        if early or late:
            assert sorted(early + late) == [(name, FILES[name]) for name in names], step
            assert all(f"/{name} (" in first.stderr + second.stderr for name in names), step
        else:
            assert box_output(cubby, "cat a.txt b.txt") == "first\nsecond\n", step
        assert delivered(cubby) == delivered(cubby, later_out) == {}, step
        assert not list((state(cubby) / "chat/spool").iterdir()), step
        outcomes.add((len(early), len(late)))
        if "fault\n" not in first.stderr:
            break
    assert outcomes == {(0, 0)} | {(n, len(names) - n) for n in range(len(names) + 1)}


def test_files_wait_for_their_own_chat_and_never_leave_a_live_run(cubby):
    sleeper = Sleeper()
    with running(cubby, *script(cubby, *JOB[:2], shell(sleeper.command)), "go") as first:
        eventually(sleeper.pids)
        cubby.run("chat", *script(cubby))
        first.kill()
        first.wait()
    turn(cubby, "Hi.", flags=["--chat", "another"])
    assert delivered(cubby) == {}
    with running(cubby, *script(cubby)) as one, running(cubby, *script(cubby)) as two:
        reports = one.communicate()[1] + two.communicate()[1]
    assert delivered(cubby) == FILES
    assert reports.count("which was waiting") == 2


def test_a_cut_turn_is_told_once_and_a_live_one_is_left_alone(cubby):
    sleeper = Sleeper()
    with running(cubby, *script(cubby, shell(sleeper.command))) as first:
        print("long job", file=first.stdin, flush=True)
        eventually(sleeper.pids)
        print("and then\n/help", file=first.stdin, flush=True)
        first.stdout.readline()
        assert cubby.run("chat", "/usage").stderr == ""
    second, third = turn(cubby, "Hi."), turn(cubby, "Hi.")
    assert (second.stdout, third.stderr) == ("Hi.\n", "")
    assert 'answered "long job". Some of the work may have been done' in second.stderr
    assert 'answered "and then".' in second.stderr


def test_an_answer_that_was_stored_and_not_shown_is_shown_later_on_stderr(cubby):
    read_end, write_end = os.pipe()
    with running(cubby, *script(cubby, "long " * 20000), "go", stdout=write_end):
        os.read(read_end, 1)
    os.close(read_end)
    os.close(write_end)
    later = turn(cubby, "Hi.")
    assert later.stdout == "Hi.\n"
    assert later.stderr.count("long") == 20000
    assert "stopped before" not in later.stderr


def test_a_full_spool_refuses_an_export_until_its_files_are_delivered(cubby):
    flags = ["--max-spool", "20"]
    done = turn(cubby, MAKE, export("a.txt"), export("b.txt"), "Done.", flags=flags)
    assert "13 bytes would wait" in done.stderr
    assert "the limit is 10 (half of --max-spool)" in done.stderr
    assert delivered(cubby) == {"a.txt": FILES["a.txt"]}
    turn(cubby, export("b.txt"), "Done.", flags=flags)
    assert delivered(cubby) == FILES


def test_an_output_folder_that_cannot_be_made_keeps_the_files_waiting(cubby):
    (cubby.home / "cubby-out").write_text("in the way")
    done = turn(cubby, *JOB, check=False)
    assert done.returncode == 1
    assert done.stderr.count("a.txt is not delivered") == 1
    (cubby.home / "cubby-out").unlink()
    turn(cubby, "Hi.")
    assert delivered(cubby) == FILES


@pytest.mark.parametrize("only_hidden", [False, True])
def test_a_file_staged_in_a_folder_that_is_then_deleted_is_still_delivered(cubby, only_hidden):
    turn(cubby, *JOB, env=with_fault("kill", "rename"), check=False)
    (staged,) = (cubby.home / "cubby-out").iterdir()
    assert (staged / "copy").read_bytes() == FILES["a.txt"]
    shutil.rmtree(staged if only_hidden else staged.parent)
    turn(cubby, "Hi.")
    assert delivered(cubby) == FILES


def test_nothing_in_the_output_folder_is_overwritten_or_followed(cubby):
    out = cubby.home / "cubby-out"
    out.mkdir()
    long = "报" * 78 + ".txt"
    mine = dict.fromkeys(["a.txt", "a (2).txt", "b.tar.gz", ".profile", long], b"mine")
    for name, data in mine.items():
        (out / name).write_bytes(data)
    (out / "link").symlink_to(cubby.home / "target")
    names = ["a.txt", "b.tar.gz", ".profile", long, "link"]
    turn(cubby, shell(f"echo new | tee {' '.join(names)}; chmod +x a.txt"), export(*names), "Done.")
    (out / "link").unlink()
    new = ["a (3).txt", "b (2).tar.gz", ".profile (2)", long.replace(".", " (2)."), "link (2)"]
    assert delivered(cubby) == mine | dict.fromkeys(new, b"new\n")
    assert not (cubby.home / "target").exists()
    assert not os.access(out / "a (3).txt", os.X_OK)


def test_a_staged_file_outlives_its_folder_even_if_another_chat_makes_that_again(cubby):
    turn(cubby, *JOB, env=with_fault("kill", "rename"), check=False)
    shutil.rmtree(cubby.home / "cubby-out")
    turn(cubby, shell("touch other"), export("other"), "Done.", flags=["--chat", "another"])
    turn(cubby, "Hi.")
    assert delivered(cubby) == FILES | {"other": b""}


@pytest.mark.parametrize("then", ["nothing", "deleted", "renamed"])
def test_a_file_that_the_last_release_left_staged_arrives_once(cubby, then):
    old = Cubby(released() / "build/bin/cubby", cubby.home)
    turn(old, *JOB, env=with_fault("kill", "rename"), check=False)
    (staged,) = (cubby.home / "cubby-out").glob(".cubby-*.part")
    if then == "deleted":
        staged.unlink()
    elif then == "renamed":
        staged.rename(staged.with_name("a.txt"))
    turn(cubby, "Hi.")
    assert delivered(cubby) == FILES


@pytest.mark.parametrize("step", range(4, 9))
def test_ctrl_z_never_stops_a_chat_while_it_holds_the_database(cubby, step):
    env = with_fault("suspend", step)
    with running(cubby, *script(cubby, *JOB), "go", env=env, process_group=0) as chat:
        assert os.WIFSTOPPED(os.waitpid(chat.pid, os.WUNTRACED)[1])
        with closing(sqlite3.connect(state(cubby) / "chat/chat.db", timeout=0)) as other:
            other.execute("BEGIN IMMEDIATE")
        chat.send_signal(signal.SIGCONT)
        assert chat.communicate()[0] == "Done.\n"
    assert delivered(cubby) == FILES

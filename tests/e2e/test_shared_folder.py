"""Several commands on one state folder: none depends on the first, and a chat takes turns."""

import fcntl
import json
import os
import select
import shlex
import signal
import subprocess
import termios
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from tests.faults.disk import fill
from tests.support.chat import (
    OUTPUT,
    WAIT,
    box_output,
    delivered,
    export,
    running,
    script,
    shell,
    state,
    turn,
)
from tests.support.processes import descendants
from tests.support.service import Service, Sleeper, eventually

PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | {"text": True}


def status_of(pid):
    """The letter that `ps` shows, with Z for a process that has gone."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    return "Z"


def owner_under(pid):
    return next((child for child, name in descendants(pid).items() if name == "cubby-boxes"), None)


def is_free(folder):
    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    finally:
        os.close(fd)
    return True


class Window:
    """A terminal with an interactive bash, which gives each command a process group."""

    def __init__(self, cubby):
        self.cubby = cubby
        self.fd, inner = os.openpty()
        self.bash = subprocess.Popen(
            ["bash", "--norc", "--noediting", "-i"],
            cwd=cubby.home,
            env=cubby.environment({"HISTFILE": os.devnull}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **dict.fromkeys(("stdin", "stdout", "stderr"), inner),
        )
        os.close(inner)

    def type(self, text):
        os.write(self.fd, text.encode())

    def start(self, *arguments):
        """Gives the command's process id."""
        self.type(shlex.join(map(str, [self.cubby.program, *arguments])) + "\n")
        return eventually(lambda: descendants(self.bash.pid).keys() & {os.tcgetpgrp(self.fd)}).pop()

    def close(self):
        if self.fd is not None:
            os.close(self.fd)
            self.fd = None
        self.bash.wait(WAIT)


def start_first(window, kind, command):
    cubby = window.cubby
    if kind == "chat":
        return window.start("chat", *script(cubby, shell(command)), "--chat", "first", "go")
    if kind == "box":
        return window.start("box", "exec", "--create", "first", command)
    pid = window.start("mcp")
    arguments = {"name": "exec", "arguments": {"command": command, "timeout_sec": 120}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": arguments}
    window.type(json.dumps(call) + "\n")
    return pid


@contextmanager
def box_command(cubby, *arguments):
    with cubby.start("box", *arguments, **PIPES) as child:
        try:
            yield child
        finally:
            child.kill()


@pytest.mark.parametrize("ending", ["ctrl-c", "ctrl-z", "closed terminal", "kill -9"])
@pytest.mark.parametrize("kind", ["chat", "box", "mcp"])
def test_what_happens_to_the_first_command_leaves_the_others_going(cubby, kind, ending):
    own, held = Sleeper(), Sleeper()
    replies = [shell(f"{held.command}; echo went on"), OUTPUT]
    with ExitStack() as stack:
        window = Window(cubby)
        stack.callback(window.close)
        first = start_first(window, kind, own.command)
        eventually(own.pids)
        owner = owner_under(first)
        chat = stack.enter_context(running(cubby, *script(cubby, *replies), "go"))
        cat = stack.enter_context(box_command(cubby, "exec", "--create", "b", "echo up; cat"))
        assert cat.stdout.readline() == "up\n"
        eventually(held.pids)

        if ending == "kill -9":
            os.killpg(first, signal.SIGKILL)
        elif ending == "closed terminal":
            window.close()
        else:
            window.type("\x03" if ending == "ctrl-c" else "\x1a")
        eventually(lambda: status_of(first) == ("T" if ending == "ctrl-z" else "Z"))
        # A `box exec` that vanishes may attach again, so its command is kept for a while.
        if ending != "ctrl-z" and (kind, ending) != ("box", "kill -9"):
            eventually(lambda: not own.pids())

        assert cubby.run("box", "exec", "b", "echo later").stdout == "later\n"
        os.kill(held.pids()[0], signal.SIGKILL)
        assert chat.communicate(timeout=WAIT)[0] == "[went on\n]\n"
        assert cat.communicate("still here", timeout=WAIT) == ("still here", "")
        assert (chat.returncode, cat.returncode) == (0, 0)

        if ending == "ctrl-z":
            window.type("fg\n")
            eventually(lambda: status_of(first) != "T")
            assert own.pids()
            window.type("\x03")
        eventually(lambda: status_of(owner) == "Z")
    assert own.pids() == []


def test_the_first_leaves_at_once_its_limits_stay_and_the_last_leaves_nothing(each_cubby):
    cubby, job = each_cubby, Sleeper()
    flags = ["--create", "--max-boxes", "2"]
    with box_command(cubby, "exec", *flags, "a", f"{job.command} & echo up; cat") as first:
        assert first.stdout.readline() == "up\n"
        owner = owner_under(first.pid)
        with box_command(cubby, "exec", "--create", "b", "echo up; cat") as last:
            assert last.stdout.readline() == "up\n"
            assert first.communicate(timeout=WAIT) == ("", "")
            third = cubby.run("box", "exec", "--create", "c", "true", check=False)
            assert "--max-boxes" in third.stderr
            eventually(job.pids)
            assert last.communicate("late", timeout=WAIT) == ("late", "")
    assert is_free(state(cubby))
    assert job.pids() == []
    assert not (state(cubby) / "owner.sock").exists()
    eventually(lambda: status_of(owner) == "Z")


def test_the_owner_keeps_nothing_that_its_starter_inherited(cubby):
    reading, writing = os.pipe()
    words = ("box", "exec", "--create", "a", "echo up; cat")
    with cubby.start(*words, pass_fds=[writing], **PIPES) as first, open(reading) as pipe:
        os.close(writing)
        assert first.stdout.readline() == "up\n"
        with box_command(cubby, "exec", "a", "echo up; cat") as last:
            assert last.stdout.readline() == "up\n"
            first.communicate(timeout=WAIT)
            os.set_blocking(reading, False)
            assert os.read(pipe.fileno(), 1) == b""


def test_a_secret_among_the_settings_is_not_in_the_owners_arguments(cubby):
    env = {"CUBBY_UPSTREAM_PROXY": "http://user:hunter2@127.0.0.1:9"}
    with cubby.start("box", "exec", "--create", "a", "echo up; cat", env=env, **PIPES) as child:
        assert child.stdout.readline() == "up\n"
        assert Path(f"/proc/{owner_under(child.pid)}/cmdline").read_bytes() == b"cubby-boxes\0"


def test_a_chat_starts_another_owner_when_its_own_is_killed(cubby):
    replies = [shell("echo kept > a.txt"), "One.", shell("cat a.txt"), OUTPUT]
    with running(cubby, *script(cubby, *replies)) as chat:
        print("first", file=chat.stdin, flush=True)
        assert chat.stdout.readline() == "One.\n"
        owner = owner_under(chat.pid)
        os.kill(owner, signal.SIGKILL)
        eventually(lambda: is_free(state(cubby)))
        print("second", file=chat.stdin, flush=True)
        assert chat.stdout.readline() == "[kept\n"
        assert owner_under(chat.pid) not in (None, owner)


def test_a_service_can_start_as_soon_as_the_last_command_is_killed(cubby):
    with box_command(cubby, "exec", "--create", "a", "echo up; cat") as only:
        assert only.stdout.readline() == "up\n"
    with Service(cubby, name=str(state(cubby))):
        assert cubby.run("box", "exec", "a", "echo served").stdout == "served\n"


def test_an_owner_that_cannot_offer_its_socket_does_its_work_and_offers_it_later(cubby):
    box_output(cubby, "echo kept > a.txt")
    obstacle = state(cubby) / "owner.token"
    obstacle.mkdir()
    assert box_output(cubby, "cat a.txt") == "kept\n"
    assert "person_main" in cubby.run("box", "ls").stdout
    with Service(cubby, name=str(state(cubby))) as service:
        eventually(lambda: "no other command can use this" in service.log.read_text())
        obstacle.rmdir()
        assert cubby.run("box", "exec", "person_main", "cat a.txt").stdout == "kept\n"


@pytest.mark.needs("root")
def test_a_service_that_starts_with_no_free_byte_can_be_joined(cubby):
    disk = cubby.home / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], check=True)
    try:
        service = Service(cubby, name="disk/state")
        service.log = cubby.home / "log"
        flags = ["--state", service.state, "--min-free-disk", 0]
        cubby.run("box", "exec", *flags, "--create", "kept", "true")
        fill(disk)
        with service:
            assert "kept" in cubby.run("box", "ls", *flags).stdout.split()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def make_and_send(text, then="true"):
    return [shell(f"echo {text} > out.txt; {then}"), export("out.txt"), "Done."]


def expect_waiting(chat):
    assert select.select([chat.stderr], [], [], WAIT)[0]
    assert "another command has a turn in this chat" in chat.stderr.readline()


def test_two_commands_on_one_chat_take_turns_and_get_their_own_files(cubby):
    held = Sleeper()
    slow = script(cubby, *make_and_send("first", held.command))
    with running(cubby, *slow, "--out", "a", "one") as first:
        eventually(held.pids)
        assert turn(cubby, "Free.", flags=["--chat", "other"]).stdout == "Free.\n"
        with running(
            cubby, *script(cubby, *make_and_send("second")), "--out", "b", "two"
        ) as second:
            expect_waiting(second)
            os.kill(held.pids()[0], signal.SIGKILL)
            assert [chat.communicate(timeout=WAIT)[0] for chat in (first, second)] == [
                "Done.\n"
            ] * 2
    assert delivered(cubby, "a") == {"out.txt": b"first\n"}
    assert delivered(cubby, "b") == {"out.txt": b"second\n"}


def test_a_command_that_waits_for_its_turn_can_be_stopped(cubby):
    held = Sleeper()
    with running(cubby, *script(cubby, shell(held.command)), "one") as first:
        eventually(held.pids)
        with running(cubby, *script(cubby, "Never."), "two") as second:
            expect_waiting(second)
            second.send_signal(signal.SIGINT)
            assert second.communicate(timeout=WAIT) == ("", "cubby: stopped\n")
        assert first.poll() is None


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("second_waits", [True, False])
def test_the_files_of_a_command_that_died_go_to_its_own_folder(cubby, ending, second_waits):
    held = Sleeper()
    dying = script(cubby, *make_and_send("first")[:2], shell(held.command))
    later = [*script(cubby, *make_and_send("second")), "--out", "b", "two"]
    with ExitStack() as stack:
        first = stack.enter_context(running(cubby, *dying, "--out", "a", "one"))
        eventually(held.pids)
        if second_waits:
            second = stack.enter_context(running(cubby, *later))
            expect_waiting(second)
        first.send_signal(ending)
        first.wait(WAIT)
        if not second_waits:
            second = stack.enter_context(running(cubby, *later))
        assert second.communicate(timeout=WAIT)[0] == "Done.\n"
    assert delivered(cubby, "a") == {"out.txt": b"first\n"}
    assert delivered(cubby, "b") == {"out.txt": b"second\n"}


def test_a_file_whose_folder_cannot_be_used_waits_until_it_is_collected(cubby):
    (cubby.home / "a").write_text("in the way")
    assert turn(cubby, *make_and_send("first"), flags=["--out", "a"], check=False).returncode == 1
    second = turn(cubby, *make_and_send("second"), flags=["--out", "b"])
    assert second.stderr.count("out.txt is not delivered") == 1
    assert "< /dev/null" in second.stderr
    assert delivered(cubby, "b") == {"out.txt": b"second\n"}
    cubby.run("chat", *script(cubby), "--out", "c")
    assert delivered(cubby, "c") == {"out.txt": b"first\n"}

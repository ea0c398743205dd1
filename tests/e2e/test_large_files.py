"""Files that take many chunks between a chat and a box: slow, stalled, cancelled and too large."""

import os
import random
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.chat import OUTPUT, WAIT, delivered, export, running, script, shell, turn
from tests.support.clock import Clock
from tests.support.cluster import Cluster
from tests.support.processes import descendants
from tests.support.service import Service, eventually

MIB = 1 << 20
DATA = random.Random(1).randbytes(12 * MIB)
SEND_BACK = [export("inbox/big.bin"), "Done."]
ATTACH = ["--attach", "big.bin"]


@pytest.fixture
def service(cubby):
    with Service(cubby) as started:
        yield started


@contextmanager
def relay(service, passes):
    """The flags for a way to the service, which asks `passes(inward, size)` before each piece."""

    def carry(source, target, inward):
        with suppress(OSError):
            while piece := source.recv(1 << 16):
                if passes(inward, len(piece)):
                    target.sendall(piece)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    def connect(near):
        with near, service.connect() as far:
            back = threading.Thread(target=carry, args=(far, near, False), daemon=True)
            back.start()
            carry(near, far, True)
            back.join()

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=connect, args=listener.accept()[:1], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield ["--box", f"127.0.0.1:{listener.getsockname()[1]}"]
        listener.shutdown(socket.SHUT_RDWR)


def in_box(cubby, service, command):
    arguments = ["--state", service.state, "person_main", "--", "sh", "-c", command]
    return cubby.run("box", "exec", *arguments).stdout


def drafting(root):
    """The processes beneath `root` that hold a file with no name in a box's inbox."""
    found = []
    for pid in descendants(root):
        with suppress(OSError):
            links = [os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()]
            found += [pid for link in links if "/inbox/#" in link]
    return found


@contextmanager
def half_imported(cubby, *flags, env, owner):
    """Gives a chat whose attachment is a pipe, that pipe, and the box's process that takes it."""
    os.mkfifo(cubby.home / "big.bin")
    with (
        running(cubby, *script(cubby, "Seen."), *ATTACH, *flags, "go", env=env) as chat,
        (cubby.home / "big.bin").open("wb", buffering=0) as pipe,
    ):
        pipe.write(DATA[: 2 * MIB])
        yield chat, pipe, eventually(lambda: drafting(owner))[0]


def test_a_file_that_takes_four_minutes_each_way_arrives(cubby, service):
    (cubby.home / "big.bin").write_bytes(DATA * 2)
    clock, carried = Clock(cubby), {True: 0, False: 0}

    def slowly(inward, size):
        carried[inward] += size
        if carried[inward] >= MIB // 10:
            carried[inward] -= MIB // 10
            clock.advance(1)
        return True

    with relay(service, slowly) as flags:
        turn(cubby, *SEND_BACK, flags=[*ATTACH, *flags], env=service.env | clock.env)
    assert clock.passed >= 8 * 60 - 2
    assert delivered(cubby) == {"big.bin": DATA * 2}


def test_an_import_into_a_box_that_has_stalled_is_given_up(cubby, service):
    clock = Clock(cubby)
    flags = ["--state", service.state]
    with half_imported(cubby, *flags, env=clock.env, owner=service.child.pid) as (chat, pipe, pid):
        os.kill(pid, signal.SIGSTOP)
        os.set_blocking(pipe.fileno(), False)

        def is_refused():
            try:
                for _ in range(64):
                    pipe.write(DATA[: 1 << 16])
            except BrokenPipeError:
                return True

        clock.until(is_refused, 2)
        out, errors = chat.communicate(timeout=WAIT)
    assert clock.passed >= 120
    assert (out, "big.bin stalled" in errors) == ("Seen.\n", True), errors
    eventually(lambda: not drafting(service.child.pid))
    assert in_box(cubby, service, "ls -A inbox") == ""


def test_an_export_on_a_link_that_has_stalled_is_given_up_and_stays_in_the_box(cubby, service):
    clock, carried = Clock(cubby), [0]

    def until_half(inward, size):
        carried[0] += 0 if inward else size
        return carried[0] < 6 * MIB

    replies = [shell("truncate -s 12M big.bin"), export("big.bin"), "Done."]
    with (
        relay(service, until_half) as flags,
        running(cubby, *script(cubby, *replies), *flags, "go", env=service.env | clock.env) as chat,
    ):
        eventually(lambda: carried[0] >= 6 * MIB)
        clock.until(lambda: chat.poll() is not None, 5)
        errors = chat.stderr.read()
    assert "the box service" in errors
    assert delivered(cubby) == {}
    assert not [path for path in cubby.home.glob(".local/**/spool/**/*") if path.is_file()]
    assert in_box(cubby, service, "wc -c < big.bin") == f"{12 * MIB}\n"


def test_a_service_that_falls_silent_in_a_download_is_given_up(cubby, service):
    turn(cubby, shell("truncate -s 12M f"), "Made.", flags=["--state", service.state])
    clock = Clock(cubby)
    arguments = ["box", "cp", "--state", service.state, "person_main:f", "-"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with cubby.start(*arguments, env=clock.env, **pipes) as copy:
        copy.stdout.read(1)
        service.child.send_signal(signal.SIGSTOP)
        try:
            threading.Thread(target=copy.stdout.read, daemon=True).start()
            clock.until(lambda: copy.poll() is not None, 5)
        finally:
            service.child.send_signal(signal.SIGCONT)
        assert b"sent nothing of `download` for 120 s" in copy.stderr.read()


def test_a_cancelled_import_leaves_nothing(cubby, service):
    flags, owner = ["--box", service.url], service.child.pid
    with half_imported(cubby, *flags, env=service.env, owner=owner) as (chat, _, _):
        chat.send_signal(signal.SIGINT)
        chat.communicate(timeout=WAIT)
    eventually(lambda: not drafting(owner))
    assert in_box(cubby, service, "ls -A inbox") == ""


@pytest.mark.parametrize("cut_inward", [True, False])
def test_a_cut_connection_leaves_no_part_of_a_file_and_the_turn_goes_on(cubby, service, cut_inward):
    (cubby.home / "big.bin").write_bytes(DATA)
    carried = [0]

    def cut_once(inward, size):
        before = carried[0]
        carried[0] += size * (inward == cut_inward)
        if before < 6 * MIB <= carried[0]:
            raise ConnectionResetError
        return True

    replies = [export("inbox/big.bin"), shell("cat inbox/* | wc -c"), OUTPUT]
    with relay(service, cut_once) as flags:
        done = turn(cubby, *replies, flags=[*ATTACH, *flags], env=service.env)
    assert "lost the connection to the box service" in done.stderr
    assert done.stdout.split() == ["[0" if cut_inward else f"[{len(DATA)}", "]"]
    assert delivered(cubby) == {}
    assert not [path for path in cubby.home.glob(".local/**/spool/**/*") if path.is_file()]
    eventually(lambda: not drafting(service.child.pid))


def test_a_file_goes_both_ways_through_each_replica(cubby):
    (cubby.home / "big.bin").write_bytes(DATA)
    with Cluster(cubby) as cluster:
        for name, replica in zip(("big.bin", "big-2.bin"), cluster.grow(2), strict=True):
            flags = [*ATTACH, "--box", replica.url]
            turn(cubby, export(f"inbox/{name}"), "Done.", flags=flags, env=cluster.env)
    assert delivered(cubby) == {"big.bin": DATA, "big-2.bin": DATA}


def test_the_services_lower_limit_holds_both_ways_and_is_named(cubby):
    (cubby.home / "big.bin").write_bytes(DATA)
    replies = [shell("truncate -s 3M made.bin"), export("made.bin"), "${{result}}"]
    with Service(cubby, env={"CUBBY_MAX_FILE_SIZE": "2M"}) as service:
        token = {"CUBBY_TOKEN": service.token}
        done = turn(cubby, *replies, flags=[*ATTACH, "--box", service.url], env=token)
        assert in_box(cubby, service, "find . -type f") == "./made.bin\n"
    limit = "but the box service's --max-file-size allows 2097152 (2 MiB)"
    assert f"big.bin has 12582912 bytes, {limit}" in done.stderr
    assert f"made.bin has 3145728 bytes, {limit}" in done.stdout
    assert delivered(cubby) == {}


def test_an_endless_attachment_stops_at_the_limit(cubby):
    done = turn(cubby, "Seen.", flags=["--attach", "/dev/zero", "--max-file-size", "2M"])
    assert "zero has at least 2359296 bytes, but --max-file-size allows 2097152" in done.stderr


def test_an_endless_upload_ends_at_the_write_that_the_box_refuses(cubby):
    flags = ["--attach", "/dev/zero", "--box-disk", "8M", "--max-file-size", "1000G"]
    done = turn(cubby, shell("ls -A inbox"), OUTPUT, flags=flags)
    assert "--box-disk" in done.stderr
    assert done.stdout == "[]\n"

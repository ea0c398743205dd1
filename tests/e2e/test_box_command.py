"""`cubby box`, on a state folder and on a running service."""

import fcntl
import json
import os
import pty
import select
import signal
import socket
import struct
import subprocess
import termios
import threading
from contextlib import closing, contextmanager, suppress

import pytest

from tests.support.chat import script
from tests.support.service import Service, Sleeper, eventually

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


class Boxes:
    """Runs `cubby box` with one way to the engine."""

    def __init__(self, cubby, env):
        self.cubby = cubby
        self.env = env

    def run(self, *arguments, **options):
        return self.cubby.run("box", *arguments, env=self.env, **options)

    def exec(self, *command, box="a", **options):
        return self.run("exec", "--create", box, *command, **options)

    def fails(self, *arguments, status=1):
        done = self.run(*arguments, check=False)
        assert done.returncode == status, done.stderr
        return done.stderr

    @contextmanager
    def start(self, *arguments, **options):
        with self.cubby.start("box", *arguments, env=self.env, **(PIPES | options)) as child:
            try:
                yield child
            finally:
                child.kill()


def on_folder(cubby):
    return Boxes(cubby, {"CUBBY_STATE": str(cubby.home / "state")})


def on_service(service, url=None):
    return Boxes(service.cubby, {"CUBBY_BOX": url or service.url, "CUBBY_TOKEN": service.token})


@pytest.fixture
def local(cubby):
    return on_folder(cubby)


@pytest.fixture
def service(cubby):
    with Service(cubby) as running:
        yield running


@pytest.fixture(params=["folder", "service"])
def boxes(request, cubby):
    if request.param == "folder":
        return on_folder(cubby)
    return on_service(request.getfixturevalue("service"))


def test_a_box_lasts_from_creation_to_removal(each_cubby):
    boxes = on_folder(each_cubby)
    assert "--state" in boxes.fails("ls")
    boxes.exec("mkdir d; echo kept > d/f; chmod 0 d")
    boxes.run("stop", "a")
    [box] = json.loads(boxes.run("ls", "--json").stdout)
    assert (box["door"], box["name"], box["state"]) == ("chat", "a", "stopped")
    assert boxes.run("exec", box["id"][:6], "chmod 700 d; cat d/f; chmod 0 d").stdout == "kept\n"
    assert '"none"' in boxes.fails("rm", "none", "chat/a")
    assert json.loads(boxes.run("ls", "--json").stdout) == []


def test_exec_passes_words_streams_and_status(boxes):
    assert boxes.exec("printf", "[%s]", "$HOME; x", "--", "-h", "").stdout == "[$HOME; x][--][-h][]"
    options = ["--create", "-w", "/tmp", "-e", "A=b=c", "a"]
    done = boxes.run("exec", *options, "pwd; echo $A >&2; exit 7", check=False)
    assert (done.stdout, done.stderr, done.returncode) == ("/tmp\n", "b=c\n", 7)
    data = os.urandom(5 << 20)
    assert boxes.exec("cat", input=data, text=False).stdout == data
    assert boxes.exec("head -c 1", input="y" * (5 << 20)).stdout == "y"
    assert "the box killed" in boxes.fails(
        "exec", "--timeout", "200ms", "a", "sleep 60", status=124
    )


def test_mistakes_are_named(local):
    local.exec("true")
    assert "options go before" in local.fails("exec", "a", "--timeout", "1", "true", status=2)
    assert "NAME=VALUE" in local.fails("exec", "-e", "A", "a", "true", status=2)
    assert "BOX:PATH" in local.fails("cp", "x", "y", status=2)
    assert "cubby box ls" in local.fails("exec", "b", "true")
    assert "not found" in local.fails("cp", "a:none", "x")
    assert "No such file" in local.fails("cp", "none", "a:")
    assert sorted(os.listdir(local.cubby.home)) == ["state"]


def test_ls_shows_size_and_use_and_escapes_names(local):
    local.exec("head -c 3145728 /dev/zero > f", box="群\x1b[2J\u202e")
    heading, row = local.run("ls").stdout.splitlines()
    assert " ".join(heading.split()) == "ID DOOR STATE SIZE LAST USED NAME LAST ERROR CHAT"
    assert "3.0 MiB" in row
    assert "群\\x1b[2J\\u202e" in row
    assert " ago " in row or " now " in row


def test_cp_copies_files_and_folders_both_ways(boxes):
    home = boxes.cubby.home
    files = {
        "big": os.urandom((3 << 20) + 1),
        "空 📊": b"",
        "sub/\udcb1\udca8": b"gbk",
        "run": b"id",
    }
    (home / "in/sub").mkdir(parents=True)
    for name, data in files.items():
        (home / "in" / name).write_bytes(data)
    (home / "in/run").chmod(0o755)
    boxes.run("cp", "--create", "in/", "tg:1:")
    boxes.run("exec", "tg:1", "test -x in/run && ln -s /etc/passwd in/link && mkfifo in/pipe")
    assert boxes.run("cp", "tg:1:/workspace/in", "out").stderr.count("skipped") == 2
    out = home / "out"
    assert {str(p.relative_to(out)): p.read_bytes() for p in out.rglob("*") if p.is_file()} == files
    assert os.access(out / "run", os.X_OK)
    boxes.run("cp", "-", "tg:1:new/typed", input="typed")
    assert boxes.run("cp", "tg:1:new/typed", "-").stdout == "typed"
    boxes.run("cp", "tg:1:new/typed", "out")
    assert (out / "typed").read_text() == "typed"


def test_cp_takes_a_colon_in_a_files_name_and_a_path_in_the_home_folder(local):
    local.run("cp", "--create", "-", "tg:1:/workspace/first", input="")
    local.run("cp", "--create", "-", "tg:1:~/log 12:30.txt", input="noon")
    assert local.run("exec", "tg:1", "mv ~/log* . && ls").stdout == "first\nlog 12:30.txt\n"
    assert local.run("cp", "tg:1:log 12:30.txt", "-").stdout == "noon"
    assert [box["name"] for box in json.loads(local.run("ls", "--json").stdout)] == ["tg:1"]


def test_create_makes_no_chat_box_in_the_name_of_another_doors(local):
    assert "only chat boxes" in local.fails("cp", "--create", "/dev/null", "mcp/work:f")
    assert json.loads(local.run("ls", "--json").stdout) == []


def test_the_first_interrupt_reaches_the_command_and_termination_kills_it(boxes):
    sleeper = Sleeper()
    script = f"trap 'echo caught' INT; setsid {sleeper.command} & echo up; while :; do wait; done"
    with boxes.start("exec", "--create", "a", script) as child:
        assert child.stdout.readline() == b"up\n"
        eventually(sleeper.pids)
        child.send_signal(signal.SIGINT)
        assert child.stdout.readline() == b"caught\n"
        child.terminate()
        assert child.wait(30) == 128 + signal.SIGTERM
    eventually(lambda: not sleeper.pids())


def test_the_shell_has_a_terminal_that_follows_ours(local):
    ours, theirs = pty.openpty()
    before = termios.tcgetattr(theirs)
    seen = bytearray()

    def resize(rows):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", rows, 100, 0, 0))

    def expect(text):
        while text not in seen:
            assert select.select([ours], [], [], 30)[0], seen
            seen.extend(os.read(ours, 4096))

    resize(31)
    with local.start("shell", "--create", "a", stdin=theirs, stdout=theirs) as child:
        expect(b"$ ")
        os.write(ours, b"stty size; until stty size | grep 52; do sleep 0.02; done\r")
        expect(b"31 100")
        resize(52)
        child.send_signal(signal.SIGWINCH)
        expect(b"52 100")
        os.write(ours, b"sh -c 'echo $((6 * 111)); exec cat'\r")
        expect(b"666")
        seen.clear()
        os.write(ours, b"\x03")
        expect(b"$ ")
        os.write(ours, b"exit 5\r")
        assert child.wait(30) == 5
    assert termios.tcgetattr(theirs) == before
    os.close(ours)
    os.close(theirs)


def test_commands_started_together_share_one_folder(local):
    local.exec("true")
    command = ("box", "exec", "a", "echo x >> log")
    children = [local.cubby.start(*command, env=local.env, **PIPES) for _ in range(8)]
    for child in children:
        _, errors = child.communicate(timeout=60)
        assert child.returncode == 0, errors
    assert local.exec("wc -l < log").stdout == "8\n"


def test_a_service_is_reached_by_its_folder_or_its_token(service):
    on_service(service, service.address).exec("echo 1 > f")
    assert on_folder(service.cubby).exec("cat f").stdout == "1\n"
    for token in ("", "wrong"):
        stranger = Boxes(service.cubby, {"CUBBY_BOX": service.url, "CUBBY_TOKEN": token})
        assert "CUBBY_TOKEN" in stranger.fails("ls")


@pytest.mark.needs("root")
def test_root_leaves_nothing_of_its_own_in_another_users_folder(cubby, ordinary_cubby):
    theirs = on_folder(ordinary_cubby)
    root = Boxes(cubby, theirs.env)
    state = ordinary_cubby.home / "state"

    def is_refused(*words):
        done = cubby.run(*words, env=root.env, check=False)
        return done.returncode == 1 and "run this as that user" in done.stderr

    with Service(ordinary_cubby):
        root.exec("echo joined > file")
        assert is_refused("chat", *script(cubby, "Hello"), "Hi")
        assert is_refused("image", "ls")
    assert is_refused("box", "exec", "a", "true")
    cubby.run("backup", "backup.tar", env=root.env)
    assert {path.lstat().st_uid for path in state.rglob("*")} == {ordinary_cubby.uid}
    assert theirs.exec("cat file").stdout == "joined\n"


class Relay:
    """Passes connections on to a port, until they are cut. From `muted_by` on, it drops all."""

    def __init__(self, port, muted_by=None):
        self.muted_by, self.silent = muted_by, False
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.sockets = []
        threading.Thread(target=self.accept, args=[port], daemon=True).start()

    def accept(self, port):
        with suppress(OSError):
            while True:
                pair = [self.listener.accept()[0], socket.create_connection(("127.0.0.1", port))]
                self.sockets += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self.pump, args=ends, daemon=True).start()

    def pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if self.muted_by and self.muted_by in data:
                    self.silent = True
                if not self.silent:
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def cut(self):
        cut, self.sockets = self.sockets, []
        for each in cut:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.cut()


def test_a_lost_connection_attaches_again_and_reruns_nothing(service):
    with closing(Relay(service.port)) as relay:
        boxes = on_service(service, relay.url)
        with boxes.start("exec", "--create", "a", "echo ran >> log; cat; cat log") as child:
            for line in (b"one\n", b"two\n", b"three\n"):
                child.stdin.write(line)
                child.stdin.flush()
                assert child.stdout.readline() == line
                relay.cut()
            assert child.communicate(timeout=30) == (b"ran\n", b"")
            assert child.returncode == 0


def test_a_restarted_service_is_reported_and_reruns_nothing(service):
    boxes = on_service(service)
    with boxes.start("exec", "--create", "a", "echo ran >> log; echo up; cat") as child:
        assert child.stdout.readline() == b"up\n"
        service.stop(signal.SIGKILL)
        service.start()
        assert child.wait(30) == 1
        assert b"restarted" in child.stderr.read()
    assert boxes.exec("cat log").stdout == "ran\n"


def test_the_client_gives_up_on_a_silent_service(service):
    with closing(Relay(service.port, muted_by=b"timed_out")) as relay:
        words = ("exec", "--create", "--timeout", "1s", "a", "sleep 60")
        assert "the client gave up" in on_service(service, relay.url).fails(*words, status=124)
    assert relay.silent

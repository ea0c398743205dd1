"""`cubby chat` on a terminal."""

import fcntl
import json
import os
import pty
import select
import termios
import threading
from contextlib import contextmanager

from tests.support.chat import (
    WAIT,
    delivered,
    export,
    running,
    script,
    shell,
)
from tests.support.model_server import ModelServer, Raw, event
from tests.support.service import Sleeper, eventually


class Terminal:
    def __init__(self, fd, process):
        self.fd, self.process = fd, process
        self.screen, self.seen = b"", 0

    def type(self, text):
        os.write(self.fd, text.encode())

    def expect(self, text):
        while (found := self.screen.find(text.encode(), self.seen)) < 0:
            assert select.select([self.fd], [], [], WAIT)[0], self.screen
            self.screen += os.read(self.fd, 65536)
        self.seen = found + len(text.encode())

    def leave(self, keys="\x04"):
        self.expect("> ")
        self.type(keys)
        assert self.process.wait(WAIT) == 0, self.screen


@contextmanager
def terminal(cubby, *flags):
    master, slave = pty.openpty()
    options = dict.fromkeys(("stdin", "stdout", "stderr"), slave) | {
        "start_new_session": True,
        "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    }
    try:
        with running(cubby, *flags, **options) as process:
            screen = Terminal(master, process)
            screen.expect("> ")
            yield screen
    finally:
        os.close(master)
        os.close(slave)


def test_the_answer_streams_and_a_line_typed_meanwhile_steers(cubby):
    release = threading.Event()

    def slowly():
        yield event({"content": "First half, "})
        release.wait(WAIT)
        yield event({"content": "second half."}, "stop")

    with (
        ModelServer(lambda _body: "Changed." if release.is_set() else Raw(slowly())) as server,
        terminal(cubby, "--model-url", server.url, "--model", "test") as screen,
    ):
        screen.type("begin\n")
        screen.expect("First half, ")
        screen.type("in French\n/help\n")
        screen.expect("/attach FILE")
        release.set()
        screen.expect("Changed.")
        before = screen.seen
        screen.leave("/quit\n")
    assert screen.screen.count(b"second half.") == screen.screen.count(b"Changed.") == 1
    assert screen.screen[:before].count(b"\n> ") == 1
    assert "in French" in json.dumps(server.requests[1]["messages"][-1])


def test_files_are_attached_as_typed_or_dropped(cubby):
    for name in ("it's here.txt", "two words.txt"):
        (cubby.home / name).write_text(name + "\n")
    replies = [shell("cat inbox/* > all.txt"), export("all.txt"), "Joined."]
    with terminal(cubby, *script(cubby, *replies)) as screen:
        screen.type("/attach it's here.txt\n/attach ~/two\\ words.txt \n/attach nothing\n")
        screen.expect("cannot attach nothing")
        screen.type("\n")
        screen.expect("delivered ")
        screen.leave()
    assert delivered(cubby) == {"all.txt": b"it's here.txt\ntwo words.txt\n"}


def test_nothing_from_a_box_or_a_model_controls_the_terminal(cubby):
    name = "a\x1b[2J.txt"
    noisy = shell(
        r"printf 'x\033]0;title\007\007\302\233y\n'; echo oops >&2; touch '" + name + "'; exit 3"
    )
    with terminal(cubby, *script(cubby, noisy, export(name), "Fine\x1b[31m.")) as screen:
        screen.type("go\n")
        for text in ("* exec printf", r"| x\x07\x9by", "| oops", "exit status 3"):
            screen.expect(text)
        screen.expect(r"Fine\x1b[31m.")
        screen.leave()
    assert not any(control in screen.screen for control in (b"\x1b", b"\x07", b"\xc2\x9b"))


def test_ctrl_c_stops_the_turn_and_its_processes_and_the_chat_goes_on(each_cubby):
    earlier, stopped = Sleeper(), Sleeper()
    replies = [
        shell(f"echo made > a.txt; setsid {earlier.command} & true"),
        export("a.txt"),
        shell(f"setsid {stopped.command} & {stopped.command}"),
        "Hello again.",
    ]
    with terminal(each_cubby, *script(each_cubby, *replies)) as screen:
        screen.type("go\n")
        screen.expect(f"* exec setsid {stopped.command}")
        eventually(lambda: len(stopped.pids()) == 2 and earlier.pids())
        screen.type("\x03")
        screen.expect("stopped")
        eventually(lambda: len(stopped.pids()) == 0)
        assert len(earlier.pids()) == 1
        screen.expect("> ")
        screen.type("hello\n")
        screen.expect("Hello again.")
        screen.leave()
    assert delivered(each_cubby) == {"a.txt": b"made\n"}


def test_a_question_ends_with_its_turn_and_a_kill_tells_of_what_waited(cubby):
    (cubby.home / "a.txt").touch()
    sleeper = Sleeper()
    replies = [shell("touch refused"), shell(sleeper.command)]
    with terminal(cubby, "--confirm", *script(cubby, *replies)) as screen:
        screen.type("first\n")
        screen.expect("[y/N]")
        screen.type("\x03")
        screen.expect("That got no answer, so it did not run.")
        screen.expect("> ")
        screen.type("yes\n")
        screen.expect("[y/N]")
        screen.type("y\n")
        eventually(sleeper.pids)
        screen.type("/attach a.txt\n\n/help\n")
        screen.expect("/quit: Leave")
    later = cubby.run("chat", "/files")
    assert later.stdout == "There are no files.\n"
    assert 'answered "yes". Some of the work' in later.stderr
    assert "answered a message with no text. It was not run." in later.stderr


def test_a_line_that_the_terminal_has_cut_is_refused_and_not_sent_in_part(cubby):
    with (
        ModelServer(lambda _body: "Got it.") as server,
        terminal(cubby, "--model-url", server.url, "--model", "test") as screen,
    ):
        modes = termios.tcgetattr(screen.fd)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(screen.fd, termios.TCSANOW, modes)
        screen.type("长" * 2000 + "\n")
        screen.expect("that line was not sent")
        screen.expect("> ")
        screen.type("x" * 4094 + "\n")
        screen.expect("Got it.")
        screen.leave()
    (request,) = server.requests
    assert "x" * 4094 in json.dumps(request)

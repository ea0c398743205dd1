"""`cubby bot init`, at a terminal and from a pipe."""

import os
import pty
import select
import signal
import termios
from contextlib import contextmanager

import pytest

from tests.support.model_server import ModelServer, Refusal

FILE = ".config/cubby/bot.yaml"


class Terminal:
    def __init__(self, fd, child):
        self.fd, self.child = fd, child
        self.screen = b""
        self.seen = 0

    def expect(self, text):
        while (at := self.screen.find(text.encode(), self.seen)) < 0:
            assert select.select([self.fd], [], [], 60)[0], self.screen
            self.screen += os.read(self.fd, 4096)
        self.seen = at + len(text.encode())

    def answer(self, question, line):
        self.expect(question)
        self.expect(": ")
        os.write(self.fd, line.encode() + b"\n")


@contextmanager
def init_at_a_terminal(cubby):
    ours, theirs = pty.openpty()
    with cubby.start("bot", "init", stdin=theirs, stdout=theirs, stderr=theirs) as child:
        try:
            yield Terminal(ours, child)
        finally:
            child.kill()
            os.close(ours)
            os.close(theirs)


def init_from_a_pipe(cubby, *lines, **options):
    return cubby.run("bot", "init", input="".join(f"{x}\r\n" for x in lines), **options)


def test_init_says_what_is_wrong_and_asks_again(cubby, world):
    wrong = world.token[:-4] + "oops"

    def answer(_):
        return "OK" if model.headers[-1]["authorization"] == "Bearer sk-right" else Refusal(401)

    with ModelServer(answer) as model, init_at_a_terminal(cubby) as terminal:
        terminal.answer("\nPlatform", "irc")
        terminal.answer("\nPlatform", world.type.upper())
        terminal.answer("\nURL", f" {world.url}/ ")
        terminal.answer("\nToken", wrong)
        terminal.expect(f"failed {world.type}")
        terminal.expect("token")
        terminal.answer("Try again?", "")
        terminal.answer("\nURL", "")
        terminal.answer("\nToken", world.token)
        terminal.expect(world.bot_id)
        for url, name, key, result in (
            ("nowhere", "test", "sk-wrong", "URL is not valid"),
            (model.url, "", "", "refused the key"),
            ("", "", '"sk-right"', "test answers"),
        ):
            terminal.answer("\nModel's URL", url)
            terminal.answer("\nModel's name", name)
            terminal.answer("\nModel's key", key)
            terminal.expect(result)
            if "answers" not in result:
                terminal.answer("Try again?", "y")
        terminal.answer("Your own id", "admin")
        terminal.expect("That is not a person's id")
        terminal.answer("Your own id", "")
        terminal.expect(f"  {cubby.program} bot\r\n")
        assert terminal.child.wait(60) == 0

    assert not any(x.encode() in terminal.screen for x in (wrong, world.token, "sk-"))
    file = cubby.home / FILE
    assert file.stat().st_mode & 0o777 == 0o600
    assert f'"{world.token}"' in file.read_text() and 'key: "sk-right"' in file.read_text()


@pytest.mark.on("telegram")
def test_init_writes_nothing_unless_all_is_well_and_agreed(cubby, world):
    file = cubby.home / FILE
    with init_at_a_terminal(cubby) as terminal:
        terminal.answer("\nPlatform", "telegram")
        terminal.answer("\nURL", world.url)
        terminal.expect("Token (not shown): ")
        terminal.child.send_signal(signal.SIGINT)
        assert terminal.child.wait(60) == 1
        assert termios.tcgetattr(terminal.fd)[3] & termios.ECHO

    with ModelServer(lambda _: "OK") as model:
        answers = ["telegram", world.url, "${BOT_TOKEN}", model.url, '通义 "#1"', "", "007"]
        done = init_from_a_pipe(cubby, *answers, check=False)
        assert done.returncode == 1 and "the variable BOT_TOKEN is not set" in done.stdout
        assert not file.exists() and not model.requests

        file.write_text("mine")
        env = {"BOT_TOKEN": world.token}
        for lines in (answers, ["", *answers], ["y", *answers[:-1]]):
            done = init_from_a_pipe(cubby, *lines, env=env, check=False)
            assert done.returncode == 1 and "nothing was written" in done.stderr
            assert file.read_text() == "mine"

        init_from_a_pipe(cubby, "\ufeffYes", *answers, env=env)
    assert model.requests[-1]["model"] == '通义 "#1"'
    assert 'token: "${BOT_TOKEN}"' in file.read_text() and '["007"]' in file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600

"""Stopping `cubby chat` with a word, and what a script sees of it."""

import subprocess

from tests.e2e.test_chat_terminal import terminal
from tests.support.chat import script, shell
from tests.support.service import Sleeper, eventually


def test_a_typed_stop_ends_the_command_and_the_chat_goes_on(cubby):
    sleeper = Sleeper()
    with terminal(cubby, *script(cubby, shell(sleeper.command), "Hello.")) as screen:
        screen.type("work\n")
        eventually(sleeper.pids)
        screen.type("/stop\n")
        screen.expect(f"I ended `{sleeper.command}`")
        eventually(lambda: not sleeper.pids())
        screen.expect("> ")
        screen.type("hello\n")
        screen.expect("Hello.")
        screen.leave()


def test_a_timeout_is_explained_and_its_command_ends_with_the_program(cubby):
    sleeper = Sleeper()
    flags = [*script(cubby, shell(sleeper.command)), "--set", "timeout=20"]
    done = cubby.run("chat", *flags, "work", check=False, stdin=subprocess.DEVNULL)
    assert done.returncode == 1
    assert "I ran out of time" in done.stdout and "(runner.timeout)" in done.stdout
    assert "the setting `timeout` is 20 s" in done.stderr
    eventually(lambda: not sleeper.pids())

"""`cubby chat` and commands that outlive their turn."""

import os
import signal

from tests.e2e.test_chat_terminal import terminal
from tests.support.chat import WAIT, delivered, export, running, script, turn, use
from tests.support.service import Sleeper, eventually


def finish(sleeper):
    [pid] = eventually(sleeper.pids)
    os.kill(pid, signal.SIGTERM)


def await_note(process):
    assert any("waiting for the jobs" in line for line in process.stderr)


def test_one_message_waits_for_what_nohup_started(cubby):
    sleeper = Sleeper()
    command = (
        f"nohup sh -c '{sleeper.command}; echo done > a.txt; exit 3' &> log &\ndisown; echo $!"
    )
    flags = script(cubby, use("exec", command=command), "Started.", export("a.txt"), "Finished.")
    with running(cubby, *flags, "Convert it") as process:
        await_note(process)
        finish(sleeper)
        out, errors = process.communicate(timeout=WAIT)
    assert process.returncode == 0 and out.startswith("Started.") and out.endswith("Finished.\n")
    assert "ended with exit status 3" in errors and delivered(cubby) == {"a.txt": b"done\n"}


def test_the_next_command_tells_of_a_job_that_was_killed_with_the_last(cubby):
    sleeper = Sleeper()
    flags = script(cubby, use("exec", command=sleeper.command, background=True), "Started.")
    with running(cubby, *flags, "Convert it") as process:
        await_note(process)
    told = turn(cubby, "Hello.")
    assert told.stdout == "Hello.\n" and f"({sleeper.command}) was cut off" in told.stderr
    assert "cut off" not in turn(cubby, "Hello.").stderr


def test_a_job_gets_a_turn_at_the_prompt_and_ctrl_c_ends_the_wait_for_one(cubby):
    first, second = Sleeper(), Sleeper()
    starts = [use("exec", command=one.command, background=True) for one in (first, second)]
    with terminal(cubby, *script(cubby, starts[0], "Started.", starts[1], "One more.")) as screen:
        screen.type("work\n")
        screen.expect("I will tell you")
        screen.expect("> ")
        finish(first)
        screen.expect("ended with exit status 143")
        screen.expect("One more.")
        screen.expect("> ")
        screen.type("/quit\n")
        screen.expect("waiting for the jobs")
        screen.type("\x03")
        screen.expect("ends with this program")
        assert screen.process.wait(WAIT) == 1
    eventually(lambda: not second.pids())

"""`cubby chat` and commands that outlive their turn."""

import os
import signal

from tests.e2e.test_chat_terminal import terminal
from tests.support.chat import WAIT, delivered, export, script, turn, use
from tests.support.service import Sleeper, eventually


def finish(sleeper):
    [pid] = eventually(sleeper.pids)
    os.kill(pid, signal.SIGTERM)


def test_one_message_ends_with_its_answer_whatever_it_left_running(cubby):
    sleeper = Sleeper()
    done = turn(cubby, use("exec", command=f"nohup {sleeper.command} &> log &"), "It is up.")
    assert done.stdout == "It is up.\n"
    eventually(lambda: not sleeper.pids())


def test_a_job_gets_a_turn_at_the_prompt_and_ctrl_c_ends_the_wait_for_one(cubby):
    first, second = Sleeper(), Sleeper()
    command = f"nohup sh -c '{first.command}; echo done >a.txt; exit 3' &>log &\ndisown; echo $!"
    again = use("exec", command=second.command, background=True)
    replies = use("exec", command=command), "Started.", export("a.txt"), again, "One more."
    with terminal(cubby, *script(cubby, *replies)) as screen:
        screen.type("work\n")
        screen.expect("I will tell you")
        screen.expect("> ")
        finish(first)
        screen.expect("ended with exit status 3")
        screen.expect("One more.")
        screen.expect("> ")
        screen.type("/quit\n")
        screen.expect("waiting for the jobs")
        screen.type("\x03")
        screen.expect("ends with this program")
        assert screen.process.wait(WAIT) == 1
    assert delivered(cubby) == {"a.txt": b"done\n"}
    eventually(lambda: not second.pids())


def test_the_next_command_tells_of_a_job_that_was_killed_with_the_last(cubby):
    sleeper = Sleeper()
    flags = script(cubby, use("exec", command=f"{sleeper.command} &"), "Started.")
    with terminal(cubby, *flags) as screen:
        screen.type("work\n")
        screen.expect("I will tell you")
        screen.expect("> ")
    told = turn(cubby, "Hello.")
    assert told.stdout == "Hello.\n" and f"({sleeper.command} &) was cut off" in told.stderr
    assert "cut off" not in turn(cubby, "Hello.").stderr

"""What must hold of stops and long commands with any Box runtime. Each check takes `http_bot`."""

import os
import signal

from tests.peers.langbot.application import until
from tests.peers.langbot.models import call, run, script
from tests.support.service import Sleeper


def a_stop_ends_the_command_and_what_it_started(http_bot):
    detached, plain = Sleeper(), Sleeper()
    model = script(run(f"trap '' INT TERM; (setsid {detached.command} &); env -i {plain.command}"))
    chat = http_bot(model).chat()
    chat.send("Work")
    until(lambda: detached.pids() and plain.pids(), "the command to begin")
    chat.send("/stop")
    assert chat.reply().text.startswith("I was stopped before I could finish. I ended `trap")
    until(lambda: not detached.pids() and not plain.pids(), "its processes to end")
    assert len(model.requests) == 1
    assert "nothing to stop" in chat.ask("/stop").text


def a_stop_ends_the_shells_and_pythons_work(http_bot):
    first, second = Sleeper(), Sleeper()
    model = script(
        call("shell", command=f"(setsid {first.command} &); sleep 600"),
        call("python", code=f"import os\nos.system('setsid {second.command} & sleep 600')"),
    )
    chat = http_bot(model).chat()
    for sleeper in (first, second):
        chat.send("Work")
        until(sleeper.pids, "the command to begin")
        chat.send("stop")
        assert "I ended `" in chat.reply().text
        until(lambda sleeper=sleeper: not sleeper.pids(), "its processes to end")


def a_message_is_answered_while_the_command_goes_on(http_bot):
    sleeper = Sleeper()
    model = script(
        run(f"echo half; {sleeper.command}; echo whole"),
        "Half way.",
        call("wait"),
        lambda request: f"It said {request.result['stdout'].split()}.",
    )
    chat = http_bot(model).chat()
    chat.send("Work")
    until(sleeper.pids, "the command to begin")
    chat.send("How is it going?")
    until(lambda: "Half way." in str(chat.unread()), "the answer to be shown")
    assert '"status":"running","stdout":"half"' in model.requests[1].everything
    assert "wait" in model.requests[1].tools and "wait" not in model.requests[0].tools
    os.kill(sleeper.pids()[0], signal.SIGTERM)
    assert chat.reply().text.endswith("It said ['half', 'whole'].")


CHECKS = [
    a_stop_ends_the_command_and_what_it_started,
    a_stop_ends_the_shells_and_pythons_work,
    a_message_is_answered_while_the_command_goes_on,
]

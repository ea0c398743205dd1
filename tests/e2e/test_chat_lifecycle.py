"""What becomes of the boxes of `cubby chat` when a connection or a box ends under it."""

import os
import signal
from pathlib import Path

from tests.support.chat import WAIT, hand_plugin, running, script, shell
from tests.support.service import Sleeper, eventually


def init_above(pid):
    """The host's number for the init of the box that `pid` runs in."""
    while Path(f"/proc/{pid}/comm").read_text() != "cubby-init\n":
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    return pid


def test_a_closed_connection_leaves_no_box_running_and_every_file(cubby):
    own, other = Sleeper(), Sleeper()
    flags, keys = script(cubby, "Unused."), ["one", "two", "three"]
    with running(cubby, *script(cubby, shell(other.command)), "--state", "other", "go") as second:
        with hand_plugin(cubby, *flags) as plugin:
            for key in keys:
                plugin.say(key)
                plugin.bind(key)
                plugin.shell(f"echo {key} > a.txt; setsid {own.command} & true")
                if key != keys[-1]:
                    plugin.end("Started.")
            eventually(lambda: len(own.pids()) == 3 and len(other.pids()) == 1)
            plugin.websocket.close()
            assert plugin.finish()[0] == 1
        assert own.pids() == []
        with hand_plugin(cubby, *flags) as plugin:
            for key in keys:
                plugin.say(key)
                plugin.bind(key)
                assert plugin.shell("cat a.txt")["stdout"] == f"{key}\n"
                plugin.end("Read.")
        assert (second.poll(), len(other.pids())) == (None, 1)


def test_a_box_killed_during_a_command_is_told_and_starts_again(each_cubby):
    sleeper = Sleeper()
    replies = [
        shell(f"echo kept > a.txt; {sleeper.command}"),
        shell("cat a.txt"),
        "${{results.0}}|${{results.1.stdout}}",
    ]
    with running(each_cubby, *script(each_cubby, *replies), "go") as chat:
        eventually(sleeper.pids)
        os.kill(init_above(sleeper.pids()[0]), signal.SIGKILL)
        out, errors = chat.communicate(timeout=WAIT)
    assert chat.returncode == 0, errors
    lost, after = out.split("|")
    assert "the box died, and its processes with it; its files are kept" in lost
    assert after.strip() == "kept"
    assert sleeper.pids() == []

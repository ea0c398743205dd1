"""One whole `cubby chat` process that attaches a file, sorts it in its box and exports it."""

import itertools
import os
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.build import CUBBY
from tests.support.model_server import ModelServer, Reply, call

QUIET = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]


def run(command):
    pid = os.posix_spawn(command[0], list(map(str, command)), os.environ, file_actions=QUIET)
    assert os.waitpid(pid, 0)[1] == 0, command


def sorter(body):
    """A model that answers at once, and fails unless it was told of the file and of the box."""
    messages = body["messages"]
    asked = max(i for i, m in enumerate(messages) if "Sort it" in str(m.get("content")))
    results = sum(message["role"] == "tool" for message in messages[asked:])
    if results == 0:
        assert "text, 2 lines" in str(messages[asked:]) and "Python packages" in str(messages)
        path = re.search(r"/workspace/inbox/[\w-]+\.csv", str(messages[asked:]))[0]
        return Reply(calls=[call("exec", command=f"sort {path} >o.csv")])
    if results == 1:
        return Reply(calls=[call("export_box_files", paths=["/workspace/o.csv"])])
    return "Sorted."


@contextmanager
def whole_turns():
    """Gives a folder on the disk, and a function that takes a turn with its state in a subfolder.

    Each turn is a new chat's, so it makes a new box. With no state named, that is new too."""
    numbers = itertools.count()
    on_disk = tempfile.TemporaryDirectory(prefix="cubby-bench-", dir="/var/tmp")
    with on_disk as name, ModelServer(sorter) as model:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "in.csv").write_text("b\na\n")

        def turn(state=None, runner=run):
            number = next(numbers)
            out = folder / f"out-{number}"
            flags = {
                "model-url": model.url,
                "model": "instant",
                "attach": folder / "in.csv",
                "state": folder / (state or f"state-{number}"),
                "out": out,
                "chat": number,
                "min-free-disk": 0,
            }
            result = runner([CUBBY, "chat", *(f"--{k}={v}" for k, v in flags.items()), "Sort it"])
            assert (out / "o.csv").read_text() == "a\nb\n"
            return result

        yield folder, turn

"""A whole `cubby chat` process, with an instant model, against one bare bubblewrap."""

import itertools
import json
import os
import shutil
from pathlib import Path

from tests.bench.report import medians_ms, peak_mib, report, tmpfs_folder
from tests.support.build import CUBBY

NAMESPACES = ["user", "pid", "ipc", "net", "uts", "cgroup-try"]
BUBBLEWRAP = [
    shutil.which("bwrap"),
    *(f"--unshare-{name}" for name in NAMESPACES),
    *("--ro-bind", "/usr", "/usr", "--proc", "/proc", "--dev", "/dev"),
    *(word for top in ("bin", "lib", "lib64") for word in ("--symlink", f"usr/{top}", f"/{top}")),
    *("/bin/sh", "-c", "true"),
]
REPLIES = [
    {"calls": [{"name": "exec", "arguments": {"command": "sort ${{attachments.0.path}} >o.csv"}}]},
    {"calls": [{"name": "export_box_files", "arguments": {"paths": ["/workspace/o.csv"]}}]},
    "Sorted.",
]
QUIET = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]


def run(command):
    pid = os.posix_spawn(command[0], list(map(str, command)), os.environ, file_actions=QUIET)
    assert os.waitpid(pid, 0)[1] == 0, command


with tmpfs_folder() as name:
    folder = Path(name)
    (folder / "script.json").write_text(json.dumps({"version": 1, "replies": REPLIES}))
    (folder / "in.csv").write_text("b\na\n")
    numbers = itertools.count()

    def chat(state=None, runner=run):
        """Each is a new chat, so it makes a new box."""
        number = next(numbers)
        out = folder / f"out-{number}"
        flags = {
            "script": folder / "script.json",
            "attach": folder / "in.csv",
            "state": folder / (state or f"state-{number}"),
            "out": out,
            "chat": number,
            "min-free-disk": 0,
        }
        result = runner([CUBBY, "chat", *(f"--{k}={v}" for k, v in flags.items()), "sort"])
        assert (out / "o.csv").read_text() == "a\nb\n"
        return result

    used, first, bare = medians_ms(lambda: chat("state"), chat, lambda: run(BUBBLEWRAP), rounds=30)
    peaks = [chat(state, peak_mib) for state in ("state", None) * 5]

whole = "a whole `cubby chat` process (attach, exec, export)"
report(f"{whole}, against bare bubblewrap", used, bare, "ms", at_most=8)
report("the same on a new state folder", first, bare, "ms", at_most=8)
report(
    "the peak memory of its larger process, against the budget", max(peaks), 30, "MiB", at_most=1
)

"""A whole `cubby chat` process, with an instant HTTP model and its state on disk, against one bare
bubblewrap."""

import shutil

from tests.bench.report import medians_ms, peak_mib, report
from tests.bench.whole_turn import run, whole_turns

NAMESPACES = ["user", "pid", "ipc", "net", "uts", "cgroup-try"]
BUBBLEWRAP = [
    shutil.which("bwrap"),
    *(f"--unshare-{name}" for name in NAMESPACES),
    *("--ro-bind", "/usr", "/usr", "--proc", "/proc", "--dev", "/dev"),
    *(word for top in ("bin", "lib", "lib64") for word in ("--symlink", f"usr/{top}", f"/{top}")),
    *("/bin/sh", "-c", "true"),
]

with whole_turns() as (_, turn):
    used, first, bare = medians_ms(lambda: turn("state"), turn, lambda: run(BUBBLEWRAP), rounds=30)
    peaks = [turn(state, peak_mib) for state in ("state", None) * 5]

whole = "a whole `cubby chat` process (attach, exec, export)"
report(f"{whole}, against bare bubblewrap", used, bare, "ms", at_most=8)
report("the same on a new state folder", first, bare, "ms", at_most=8)
report(
    "the peak memory of its larger process, against the budget", max(peaks), 30, "MiB", at_most=1
)

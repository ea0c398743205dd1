"""The engine alone: a warm command, a new box, and a thousand warm boxes."""

import os
import time
from contextlib import suppress
from pathlib import Path

from tests.bench.engine_timing import in_turn, timer
from tests.bench.report import report
from tests.support.processes import descendants

CROWD = 1000


def kib_in(path, *labels):
    rows = (line.split() for line in Path(path).read_text().splitlines())
    return sum(int(row[1]) for row in rows if row and row[0].rstrip(":") in labels)


def used_mib():
    """The PSS of this process's descendants, and all that the kernel holds, tmpfs included.

    The kernel's is whatever is neither free, nor a process's, nor a file's on disk.
    """
    memory = {
        row[0].rstrip(":"): int(row[1])
        for row in map(str.split, Path("/proc/meminfo").read_text().splitlines())
    }
    free_per_cpu = kib_in("/proc/zoneinfo", "count") * os.sysconf("SC_PAGESIZE") // 1024
    others = sum(memory[key] for key in ("MemFree", "Buffers", "Cached", "AnonPages"))
    kib = memory["MemTotal"] + memory["Shmem"] - others - free_per_cpu
    for pid in descendants(os.getpid()):
        with suppress(FileNotFoundError, ProcessLookupError):  # A box's monitor may have just gone.
            kib += kib_in(f"/proc/{pid}/smaps_rollup", "Pss")
    return kib / 1024


def settled(job, *arguments):
    """The kernel takes a namespace apart after its end, at the cost of whatever runs next."""
    time.sleep(0.05)
    return job(*arguments)


with timer() as one:
    one("add")
    report(
        "`bash -c true` in a warm box, against its posix_spawn",
        *in_turn(lambda: one("warm", 50), lambda: one("plain_bash", 50), rounds=31),
        "ms",
        at_most=1.3,
    )
    new, _, bare = in_turn(
        lambda: settled(one, "add"), lambda: one("drop"), lambda: settled(one, "bare"), rounds=61
    )
    report("a new box and its first command, against bare bubblewrap", new, bare, "ms", at_most=1.5)

    time.sleep(1)
    before = used_mib()
    with timer() as crowd:
        crowd("add", CROWD)
        used = used_mib() - before
        report(f"memory for {CROWD} warm boxes, with the kernel's", used, 1024, "MiB", at_most=1)
        report(
            f"a command in each of {CROWD} warm boxes in turn, against one box",
            *in_turn(lambda: crowd("warm", 100), lambda: one("warm", 100), rounds=21),
            "ms",
            at_most=1.5,
        )

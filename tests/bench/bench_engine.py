"""The engine alone: a warm command, a new box, and a thousand warm boxes."""

import os
import statistics
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.bench.report import report, tmpfs_folder
from tests.support.build import BUILD

CROWD = 1000


@contextmanager
def timer():
    """Gives a function that has a new engine do a job `count` times, and gives the median."""
    with (
        tmpfs_folder() as folder,
        subprocess.Popen(
            [BUILD / "bin/engine_timer", folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        ) as process,
    ):

        def job(name, count=1):
            process.stdin.write(f"{name} {count}\n".encode())
            return float(process.stdout.readline())

        yield job


def in_turn(*jobs, rounds):
    """The median of each job, run in turn so that a change in load hits them alike."""
    samples = [[job() for job in jobs] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def kib_in(path, *labels):
    rows = (line.split() for line in Path(path).read_text().splitlines())
    return sum(int(row[1]) for row in rows if row[0].rstrip(":") in labels)


def used_mib():
    """The PSS of this process's descendants, and all that the kernel holds, tmpfs included."""
    table = subprocess.check_output(["ps", "-e", "-o", "pid=,ppid="], text=True)
    children = defaultdict(list)
    for pid, parent in map(str.split, table.splitlines()):
        children[parent].append(pid)
    kib = kib_in("/proc/meminfo", "Slab", "VmallocUsed", "PageTables", "Percpu", "Shmem")
    family = list(children[str(os.getpid())])
    while family:
        pid = family.pop()
        family += children[pid]
        with suppress(FileNotFoundError):  # ps itself
            kib += kib_in(f"/proc/{pid}/smaps_rollup", "Pss")
    return kib / 1024


def settled(job, *arguments):
    """The kernel takes a namespace apart after its end, at the cost of whatever runs next."""
    time.sleep(0.05)
    return job(*arguments)


with timer() as one:
    one("add")
    report(
        "`sh -c true` in a warm box, against posix_spawn",
        *in_turn(lambda: one("warm", 50), lambda: one("plain", 50), rounds=31),
        "ms",
        at_most=1.5,
    )
    new, _, bare = in_turn(
        lambda: settled(one, "add"), lambda: one("drop"), lambda: settled(one, "bare"), rounds=61
    )
    report("a new box and its first command, against bare bubblewrap", new, bare, "ms", at_most=2.5)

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

"""Driving engine_timer, for the benchmarks that time calls inside one process."""

import statistics
import subprocess
from contextlib import contextmanager

from tests.bench.report import tmpfs_folder
from tests.support.build import BUILD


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

"""What benchmarks share: fair timing, a tmpfs for state, and one way to print a ratio.

`tools/dev bench` runs each bench_NAME.py as a script, with only loopback up. One that has the line
`PEER = "NAME"` runs in the environment of tests/peers/NAME. A C helper is built by a rules.cmake.
"""

import json
import statistics
import subprocess
import tempfile
import time

from tests.support.build import BUILD


def tmpfs_folder():
    """A context manager that gives a new folder in memory."""
    return tempfile.TemporaryDirectory(prefix="cubby-bench-", dir="/dev/shm")


def medians_ms(*jobs, rounds, warm_up=3):
    """Times the jobs in turn, so that a change in the machine's load hits them all alike."""
    samples = [[] for _ in jobs]
    for _ in range(warm_up + rounds):
        for job, taken in zip(jobs, samples, strict=True):
            started = time.perf_counter()
            job()
            taken.append((time.perf_counter() - started) * 1000)
    return [statistics.median(taken[warm_up:]) for taken in samples]


def peak_mib(command, **options):
    """Runs a command, and gives the peak resident memory of it or of its largest child.

    A child's peak starts at its parent's size, so a parent far smaller than Python measures it.
    """
    timed = ["/usr/bin/time", "--format=%M", *map(str, command)]
    done = subprocess.run(timed, capture_output=True, text=True, check=True, **options)
    return int(done.stderr.splitlines()[-1]) / 1024


def report(measure, ours, peer, unit, *, at_most=None, at_least=None):
    """Prints `ours / peer` beside its target, and adds it to build/bench.jsonl.

    For a fixed budget, give the budget as `peer` with `at_most=1`. A miss is no failure.
    """
    ratio = ours / peer
    met = (at_most is None or ratio <= at_most) and (at_least is None or ratio >= at_least)
    bounds = [f"at most {at_most:.3g}x"] if at_most is not None else []
    bounds += [f"at least {at_least:.3g}x"] if at_least is not None else []
    verdict = f" ({' and '.join(bounds)}: {'met' if met else 'MISSED'})" if bounds else ""
    print(
        f"{measure}\n    {ours:.4g} against {peer:.4g} {unit} = {ratio:.3g}x{verdict}", flush=True
    )
    row = {"measure": measure, "ours": ours, "peer": peer, "unit": unit, "ratio": ratio}
    with open(BUILD / "bench.jsonl", "a") as rows:
        print(json.dumps(row | {"at_most": at_most, "at_least": at_least, "met": met}), file=rows)

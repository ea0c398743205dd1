"""The lasting shell and Python against a plain spawn, and the memory of a large copy."""

import os
import subprocess
import tempfile
from pathlib import Path

from tests.bench.engine_timing import in_turn, timer
from tests.bench.report import peak_mib, report
from tests.support.build import CUBBY

with timer() as one:
    one("add")
    for job, measure, most in (
        ("shell", "`true` in the lasting shell", 2),
        ("python", "a trivial Python cell", 1.5),
    ):
        one(job, 5)
        times = in_turn(lambda job=job: one(job, 50), lambda: one("plain", 50), rounds=21)
        report(f"{measure}, against posix_spawn of `sh -c true`", *times, "ms", at_most=most)

with tempfile.TemporaryDirectory(prefix="cubby-bench-", dir="/var/tmp") as folder:
    home = Path(folder)
    source = home / "in"
    source.mkdir()
    block = os.urandom(512 << 10)
    for number in range(1024):
        (source / f"{number}.bin").write_bytes(block)
    with open(source / "large.bin", "wb") as large:
        large.writelines([block] * 1024)

    for way, words in (("into", ("--create", "in", "a:")), ("out of", ("a:in", "out"))):
        # The command holds both the client and the engine.
        peak = peak_mib([CUBBY, "box", "cp", "--state=state", *words], cwd=home)
        report(f"peak memory to copy 1 GiB {way} a box", peak, 50, "MiB", at_most=1)
    subprocess.run(["diff", "-r", "in", "out"], cwd=home, check=True)

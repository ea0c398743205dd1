"""Kills `cubby bot`, and cuts its connections, at every step of a turn.

docs/bot-delivery.md has the method.
"""

import argparse
import os
import re
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module
from pathlib import Path

from tests.faults.bot_trial import FAULTS, Trial
from tests.support.build import CUBBY, Cubby
from tests.support.processes import heed_signals

PLATFORMS = ("matrix", "telegram", "onebot")
NOT_REACHED = "step not reached"


def attempt(module, server, options, fault=None, step=None):
    """Gives what became of the message, and the steps."""
    case, trial = f"{module.World.type} {fault} {step}", None
    with tempfile.TemporaryDirectory(prefix="cubby-sweep-") as home:
        try:
            with closing(module.World(server)) as world:
                trial = Trial(Cubby(CUBBY, Path(home)), world, fault, step and re.escape(step))
                fate = trial.play()
        except Exception:
            print(f"FAILED {case}: {traceback.format_exc()}{trial and trial.steps}", flush=True)
            return "FAILED", []
    fate = fate if trial.struck or not step else NOT_REACHED
    if options.verbose:
        print(f"{case}: {fate}", flush=True)
    return fate, trial.steps


def sweep(name, pool, options):
    module = import_module(f"tests.support.platforms.{name}")
    with tempfile.TemporaryDirectory() as folder, module.server(Path(folder)) as server:
        fate, steps = attempt(module, server, options)
        if fate != "answered":
            sys.exit(f"with no fault, the turn on {name} ends as: {fate}")
        print(f"{name}: {len(steps)} steps", flush=True)
        runs = [
            (fault, pool.submit(attempt, module, server, options, fault, step))
            for step in steps
            for fault in FAULTS
            if re.search(options.only, f"{name} {fault} {step}")
        ]
        return Counter((f"{name} {fault}", run.result()[0]) for fault, run in runs)


def main():
    parser = argparse.ArgumentParser("tools/dev sweep bot", description=__doc__)
    parser.add_argument("--platform", action="append", choices=PLATFORMS)
    parser.add_argument("--only", default="", metavar="REGEX", help="cases whose names match")
    parser.add_argument("--jobs", type=int, default=8 * os.cpu_count())
    parser.add_argument("--verbose", action="store_true", help="name each case as it ends")
    options = parser.parse_args()
    heed_signals()
    started, fates = time.monotonic(), Counter()
    pool = ThreadPoolExecutor(options.jobs)
    try:
        for name in options.platform or PLATFORMS:
            fates += sweep(name, pool, options)
    finally:
        pool.shutdown(cancel_futures=True)
    for (group, fate), count in sorted(fates.items()):
        print(f"{group:14}{count:4} {fate}")
    failed = sum(count for (_, fate), count in fates.items() if fate == "FAILED")
    struck = sum(count for (_, fate), count in fates.items() if fate != NOT_REACHED)
    print(f"{struck - failed} passed, {failed} failed in {time.monotonic() - started:.0f} s")
    return 1 if failed or not struck else 0


if __name__ == "__main__":
    sys.exit(main())

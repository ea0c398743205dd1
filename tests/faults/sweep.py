"""Fails every step of a run in every way. docs/faults.md has the method."""

import argparse
import logging
import os
import random
import re
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed

from tests.faults import disk
from tests.faults.relay import EVENTS
from tests.faults.trial import FAULTS, PROGRAMS, Case, judge
from tests.support.processes import heed_signals

# The host gives these half a minute, whatever the run's deadline.
SLOW_TO_TIME_OUT = ("tools", "remove_exported")

# The agent also makes these calls by the clock, so a slow run has more of them than a quick one.
# Every run has at least one of each for each of the model's answers.
POLLS = ("run_get", "steering_pull")
MODEL_ANSWERS = 3


def applies(fault, step):
    """An event has no reply to spoil."""
    return step.name not in EVENTS or fault not in ("error", "timeout")


def choose(cases, options):
    cases = [case for case in cases if re.search(options.only, str(case))]
    if options.sample is None:
        return cases
    quick = [c for c in cases if c.fault != "timeout" or c.step.name not in SLOW_TO_TIME_OUT]
    random.Random(options.seed).shuffle(quick)

    # Each kind and fault in turn, and of each first a step at which files change hands.
    places = Counter()

    def place(case):
        handover = any(word in case.step.name for word in ("export", "platform", "message"))
        group = (case.kind, case.fault, handover)
        places[group] += 1
        return places[group], not handover

    return sorted(quick, key=place)[: options.sample]


def is_late_poll(step):
    return step.name in POLLS and step.number > MODEL_ANSWERS


def trouble(result):
    if result.fate == "step not reached" and not is_late_poll(result.case.step):
        return "the run never came to this step"
    return result.trouble


def sweep(pool, options):
    cases, most = [], {}
    for clean in pool.map(judge, map(Case, PROGRAMS)):
        kind = clean.case.kind
        if clean.fate != "delivered by the run":
            sys.exit(f"with no fault, the {kind} run ends as: {clean.fate}\n{clean.trouble}")
        most[kind] = clean.descriptors
        steps = sorted(clean.steps)
        calls = [step for step in steps if step.name not in EVENTS and not is_late_poll(step)]
        assert all(step._replace(moment="after") in calls for step in calls), "a reply was missed"
        print(f"{kind} run: {len(steps)} steps", flush=True)
        cases += [Case(kind, f, step) for step in steps for f in FAULTS if applies(f, step)]
    results = []
    for done in as_completed(pool.submit(judge, c, most[c.kind]) for c in choose(cases, options)):
        results.append(result := done.result())
        if trouble(result):
            print(f"FAILED {result.case}: {trouble(result)}", flush=True)
        elif options.verbose:
            print(f"{result.case}: {result.fate}", flush=True)
    return results


def main():
    parser = argparse.ArgumentParser("tools/dev sweep", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="cases whose names match")
    parser.add_argument("--sample", type=int, metavar="N", help="only N cases")
    parser.add_argument("--seed", type=int, default=1, help="which sample")
    parser.add_argument("--jobs", type=int, default=2 * os.cpu_count())
    parser.add_argument("--verbose", action="store_true", help="name each case as it ends")
    options = parser.parse_args()
    logging.getLogger("websockets").setLevel(logging.CRITICAL)
    heed_signals()
    started = time.monotonic()
    with ProcessPoolExecutor(options.jobs, initializer=disk.stand_apart) as pool:
        results = sweep(pool, options)
    for fault in FAULTS:
        fates = Counter(result.fate for result in results if result.case.fault == fault)
        print(f"{fault:13}", ", ".join(f"{n} {fate}" for fate, n in sorted(fates.items())))
    failed = sum(bool(trouble(result)) for result in results)
    print(f"{len(results) - failed} passed, {failed} failed in {time.monotonic() - started:.0f} s")
    return 1 if failed or not results else 0


if __name__ == "__main__":
    sys.exit(main())

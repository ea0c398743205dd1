"""Runs the steps side by side. `tools/dev test` starts this at the top of the tree."""

import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.runner.report import Ended, failure_lines, skip_lines
from tests.runner.steps import FOLDERS, LANES, LOGS, NOT_QUICK, PARTS, QUICK, Step

IN_CI = os.environ.get("CI", "") not in ("", "false", "0")

# LangBot's suite is the longest and can use only one core. The other steps yield to it, so that it
# is not left to finish alone.
LONGEST = "langbot"
YIELDING = ["nice", "-n", "7"]

PASSING_LINE = re.compile(r"^(ok   .*| +Start +\d+: .*|.* Test +#.* Passed .*)\n", re.M)


class Run:
    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps
        self.ended: list[Ended] = []
        self.builds: dict[str, Ended] = {}
        self.building = {kind: threading.Lock() for kind in FOLDERS}
        self.printing = threading.Lock()
        self.yields = len(steps) > 1 and any(step.name == LONGEST for step in steps)

    def execute(self, step: Step, yields: bool) -> Ended:
        started, line = time.monotonic(), step.line
        step.record.unlink(missing_ok=True)
        if step.junit_flag:
            line += f" {step.junit_flag} {shlex.quote(str(step.record))}"
        with step.log.open("wb") as log:
            command = [*(YIELDING if yields else []), "sh", "-c", line]
            status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        ended = Ended(step, status, time.monotonic() - started)
        if step.read and step.record.exists():
            ended.results = list(step.read(step.record, step.command))
        with self.printing:
            self.ended.append(ended)
            if status != 0:
                print(PASSING_LINE.sub("", step.log.read_text(errors="replace")))
            print(ended.line(IN_CI), flush=True)
        return ended

    def is_built(self, kind: str) -> bool:
        """Builds it for the first step that asks."""
        with self.building[kind]:
            if kind not in self.builds:
                step = Step(f"{kind}-build", None, "tools/dev build", [kind] * (kind != "plain"))
                self.builds[kind] = self.execute(step, yields=self.yields and kind != "plain")
            return self.builds[kind].status == 0

    def take(self, step: Step) -> None:
        if step.build is None or self.is_built(step.build):
            self.execute(step, yields=self.yields and step.name != LONGEST)

    def take_all(self, lanes: dict[str, int]) -> None:
        pools = {lane: ThreadPoolExecutor(width) for lane, width in lanes.items()}
        for future in [pools[step.lane].submit(self.take, step) for step in self.steps]:
            future.result()


def main(names: list[str]) -> int:
    quick = names == ["quick"]
    if not quick and not set(names) <= PARTS.keys():
        print(
            f"dev: name quick, or some of {', '.join(PARTS)}, or nothing for all", file=sys.stderr
        )
        return 2
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches the steps too. Begin no more.
    os.environ.pop("CUBBY_BUILD", None)
    LOGS.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()
    parts = [part for part in PARTS if part in names or not names]
    run = Run(QUICK if quick else [step for part in parts for step in PARTS[part]])
    run.take_all({"main": len(QUICK)} if quick else LANES)

    failures = failure_lines(run.ended, IN_CI)
    lines = ["", *skip_lines(run.ended), *failures]
    taken = [ended.step for ended in run.ended]
    if unbuilt := [step.name for step in run.steps if step not in taken]:
        lines.append(f"Not run, because a build failed: {', '.join(unbuilt)}.")
    if left_out := NOT_QUICK if quick else ", ".join(part for part in PARTS if part not in parts):
        lines.append(f"Left out: {left_out}. `tools/dev test` runs everything.")
    passed = sum(len(ended.having("passed")) for ended in run.ended)
    verdict = "FAILED" if failures else "All is well"
    print(*lines, f"{verdict}: {passed} passed in {time.monotonic() - started:.0f} s", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

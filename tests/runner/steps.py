"""The steps of each part of `tools/dev test`. A step is one command, on one build."""

import os
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tests.runner import quick, results, sanitized
from tests.support.build import ROOT

LOGS = Path("build/results")
JOBS = str(len(os.sched_getaffinity(0)) + 1)
FOLDERS = {"plain": "build", "asan": "build/asan", "tsan": "build/tsan"}

# Steps wait their turn in a lane, which runs this many at once. Most steps run several tests at
# once themselves. A peer's suite runs one at a time and mostly waits, so the peers go beside those.
LANES = {"main": 2, "peers": 1, "langbot": 1}

# These peers' suites can run several tests at once. Each worker starts the servers that it needs.
SIDE_BY_SIDE = {"bot"}


@dataclass
class Step:
    name: str
    build: str | None
    command: str  # With a test's name added, it runs that test again.
    arguments: list[str] = field(default_factory=list)
    read: Callable[[Path, str], Iterator[results.Result]] | None = None
    junit_flag: str | None = None  # Without it, `read` is given the log.
    lane: str = "main"

    @property
    def log(self) -> Path:
        return LOGS / f"{self.name}.log"

    @property
    def record(self) -> Path:
        return self.log.with_suffix(".xml" if self.junit_flag else ".log").absolute()

    @property
    def line(self) -> str:
        return f"{self.command} {shlex.join(self.arguments)}".strip()


def dev(build: str, job: str) -> str:
    return (
        f"tools/dev {job}" if build == "plain" else f"CUBBY_BUILD={FOLDERS[build]} tools/dev {job}"
    )


def units(build: str, *arguments: str) -> Step:
    whole_output = ["--test-output-size-passed", str(1 << 24)]
    command, words = dev(build, "unit"), [*whole_output, *arguments]
    return Step(f"{build}-unit", build, command, words, results.of_ctest, "--output-junit")


def scenarios(build: str, encoding: str) -> Step:
    command = f"{FOLDERS[build]}/bin/cubby test --encoding {encoding}"
    return Step(f"{build}-scenarios", build, command, ["tests/scenarios"], results.of_scenarios)


def black_box(build: str, *arguments: str) -> Step:
    command, words = dev(build, "e2e"), ["-n", JOBS, *arguments]
    return Step(f"{build}-e2e", build, command, words, results.of_pytest, "--junitxml")


def peer(name: str, build: str = "plain", *chosen: str) -> Step:
    command, lane = dev(build, f"peers {name}"), name if name in LANES else "peers"
    words = [*(["-n", JOBS, "--dist", "worksteal"] if name in SIDE_BY_SIDE else []), *chosen]
    title = name if build == "plain" else f"{build}-{name}"
    return Step(title, build, command, words, results.of_pytest, "--junitxml", lane)


PEERS = [peer(path.parent.name) for path in sorted(ROOT.glob("tests/peers/*/requirements.txt"))]

# Each encoding is played on one build, and AddressSanitizer meets msgpack in the black-box tests.
# The peers come first, so that their lane has work while the sanitizers' builds are made.
PARTS = {
    "peers": PEERS,
    "asan": [
        black_box("asan", *sanitized.ASAN_BLACK_BOX),
        units("asan", *sanitized.ASAN_UNITS),
        scenarios("asan", "json"),
        peer("bot", "asan", *sanitized.ASAN_BOT),
    ],
    "plain": [black_box("plain"), units("plain"), scenarios("plain", "msgpack")],
    "tsan": [
        black_box("tsan", *sanitized.TSAN_BLACK_BOX),
        units("tsan", *sanitized.TSAN_UNITS),
        scenarios("tsan", "msgpack"),
        peer("bot", "tsan", *sanitized.TSAN_BOT),
    ],
    "lint": [Step("lint", "plain", "tools/dev lint")],
}

QUICK = [
    Step("lint", None, "tools/dev lint --quick"),
    black_box("plain", *quick.TESTS),
    units("plain"),
    scenarios("plain", "msgpack"),
]
NOT_QUICK = "most black-box tests, the sanitizers, the real peers, clang-tidy and mypy"

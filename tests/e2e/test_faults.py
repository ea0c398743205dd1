"""A seeded sample of the sweep, and a short soak. `tools/dev sweep` and `soak` run them whole."""

import subprocess
import sys

import pytest

from tests.faults.relay import Step
from tests.faults.sweep import trouble
from tests.faults.trial import Case, Result
from tests.support.build import ROOT, SANITIZED


def last_line(module, *arguments):
    command = [sys.executable, "-m", f"tests.faults.{module}", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()[-1]


def test_no_fault_in_a_sample_loses_or_doubles_a_file():
    count = 16 if SANITIZED else 48
    assert last_line("sweep", "--sample", count).startswith(f"{count} passed, 0 failed")


@pytest.mark.parametrize(
    ("name", "number", "fails"),
    [
        ("steering_pull", 3, True),
        ("steering_pull", 4, False),
        ("run_get", 1, True),
        ("run_get", 9, False),
        ("call_tool", 4, True),
    ],
)
def test_only_a_late_poll_may_go_unreached(name, number, fails):
    case = Case("pipeline", "full-disk", Step("host", name, number, "after"))
    assert bool(trouble(Result(case, "step not reached"))) == fails


def test_chats_at_once_get_only_their_own_files():
    summary = last_line("soak", "--chats", 14, "--rounds", 3)
    assert summary.startswith("14 chats, 210 turns")

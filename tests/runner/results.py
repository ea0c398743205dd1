"""What became of each test, read from what pytest, CTest and `cubby test` wrote."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from tests.support.machine import NEEDS

# cmocka says when each test begins and how it ends. Between is what the test printed.
CMOCKA_TEST = re.compile(r"\[ RUN +\] (\w+)\n(.*?)\[ +(OK|SKIPPED|FAILED) +\] \1$", re.M | re.S)


@dataclass(frozen=True)
class Result:
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    again: str  # The command that runs it again.
    reason: str = ""  # Of a skip.


def fault_of_skip(reason: str) -> str | None:
    """None if a skip for that reason is right on this machine."""
    need = reason.removeprefix("lacks ")
    if need == reason or need not in NEEDS:
        return f"a test may skip only for lack of {' or '.join(NEEDS)}"
    return f"this machine has {need}" if NEEDS[need]() else None


def cases_of(junit: Path) -> Iterator[ElementTree.Element]:
    return ElementTree.parse(junit).iter("testcase")


def has_failed(case: ElementTree.Element) -> bool:
    return case.find("failure") is not None or case.find("error") is not None


def pytest_name(case: ElementTree.Element) -> str:
    """Of a test or, if it has no class name, of a file that could not be collected."""
    place, name = case.get("classname", ""), case.get("name", "")
    words = [*place.split("."), name] if place else name.split(".")
    end = next((i for i, word in enumerate(words, 1) if word.startswith("test_")), len(words))
    return "::".join([f"tests/{'/'.join(words[:end])}.py", *words[end:]])


def of_pytest(junit: Path, command: str) -> Iterator[Result]:
    for case in cases_of(junit):
        name, skip = pytest_name(case), case.find("skipped")
        again = f"{command} {shlex.quote(name)}"
        if has_failed(case):
            yield Result(name, "failed", again)
        elif skip is not None and skip.get("type") != "pytest.xfail":
            yield Result(name, "skipped", again, skip.get("message", ""))
        else:
            yield Result(name, "passed", again)


def of_ctest(junit: Path, command: str) -> Iterator[Result]:
    """A program that passed is taken apart, because CTest does not see cmocka's skips."""
    for case in cases_of(junit):
        program = case.get("name", "")
        again = f"{command} -R '^{program}$'"
        tests = CMOCKA_TEST.findall(case.findtext("system-out", ""))
        if case.get("status") != "run":
            yield Result(program, "failed", again)
            continue
        if not tests:
            yield Result(program, "passed", again)
        for name, printed, ending in tests:
            if ending == "SKIPPED":
                reason = printed.strip().rpartition("\n")[2]
                yield Result(f"{program}: {name}", "skipped", again, reason)
            else:
                yield Result(f"{program}: {name}", "passed", again)


def of_scenarios(log: Path, command: str) -> Iterator[Result]:
    """A scenario has no way to skip."""
    lines = re.findall(r"^(ok  |FAIL) (.+\.json)", log.read_text(errors="replace"), re.M)
    for verdict, path in lines:
        outcome: Literal["passed", "failed"] = "failed" if verdict == "FAIL" else "passed"
        yield Result(path, outcome, f"{command} {shlex.quote(path)}")

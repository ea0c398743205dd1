"""`tools/dev test` itself: which skips it lets pass, and what it says of a failure."""

import json
import os
import subprocess
import sys

import pytest

from tests.runner import quick, sanitized, steps
from tests.runner.report import Ended, failure_lines, skip_lines
from tests.support import machine
from tests.support.build import ROOT, commands_of

pytestmark = pytest.mark.plain_only("it tests no C")

PYTHON_TESTS = """import pytest
def test_passes(): pass
@pytest.mark.xfail(strict=True)
def test_known(): assert False
@pytest.mark.parametrize("word", ["a.b c"])
def test_fails(word): assert False
def test_root(): pytest.skip("lacks root")
def test_cgroups(): pytest.skip("lacks cgroups")
def test_program(): pytest.skip("lacks soffice")
@pytest.mark.needs("soffice")
def test_unknown_need(): pass
"""

C_TESTS = """#include "tests/unit/support/expect.c"
static void passes(void **state) { print_message("%2000s\\n", "CTest cuts long output"); }
static void root(void **state) { print_message("why\\n"); skip_for_lack_of("root"); }
static void cgroups(void **state) { skip_for_lack_of("cgroups"); }
static void bare(void **state) { skip(); }
int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(passes), cmocka_unit_test(root),
                                       cmocka_unit_test(cgroups), cmocka_unit_test(bare)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
"""

HAS_ROOT = "  # skipped (lacks root), but this machine has root"
NOT_LISTED = "but a test may skip only for lack of root or cgroups"


@pytest.fixture
def root_without_cgroups(monkeypatch):
    monkeypatch.setitem(machine.NEEDS, "root", lambda: True)
    monkeypatch.setitem(machine.NEEDS, "cgroups", lambda: False)


def ended(step, status, record):
    return Ended(step, status, 0, list(step.read(record, step.command)))


def test_in_ci_pytest_may_skip_only_for_what_the_machine_lacks(tmp_path, root_without_cgroups):
    (tmp_path / "e2e").mkdir()
    (tmp_path / "e2e/test_a.py").write_text(PYTHON_TESTS)
    (tmp_path / "e2e/test_b.py").write_text("import pytest\npytest.importorskip('no_such_peer')")
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "--junitxml", "out.xml"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)})
    step = ended(steps.black_box("asan"), done.returncode, tmp_path / "out.xml")

    again = "CUBBY_BUILD=build/asan tools/dev e2e"
    failed = [
        f"{again} 'tests/e2e/test_a.py::test_fails[a.b c]'",
        f"{again} tests/e2e/test_a.py::test_unknown_need",
    ]
    assert step.failures(in_ci=False) == failed
    assert step.failures(in_ci=True) == [
        *failed,
        f"{again} tests/e2e/test_b.py  # skipped (collection skipped), {NOT_LISTED}",
        f"{again} tests/e2e/test_a.py::test_root{HAS_ROOT}",
        f"{again} tests/e2e/test_a.py::test_program  # skipped (lacks soffice), {NOT_LISTED}",
    ]
    assert "Skipped (lacks cgroups):\n  1 in tests/e2e/test_a.py\n" in "\n".join(skip_lines([step]))


def test_in_ci_cmocka_may_skip_only_for_what_the_machine_lacks(tmp_path, root_without_cgroups):
    compile_it = ["cc", "-I", ROOT, "-xc", "-", "-lcmocka", "-o", tmp_path / "a_test"]
    subprocess.run(compile_it, input=C_TESTS, text=True, check=True)
    (tmp_path / "CTestTestfile.cmake").write_text("add_test(a_test ./a_test)")
    units = steps.units("plain")
    command = ["ctest", *units.arguments, units.junit_flag, "out.xml"]
    step = ended(units, subprocess.call(command, cwd=tmp_path), tmp_path / "out.xml")

    assert step.line(in_ci=False).split()[0] == "ok"
    assert step.failures(in_ci=True) == [
        f"tools/dev unit -R '^a_test$'{HAS_ROOT}",
        f"tools/dev unit -R '^a_test$'  # skipped (), {NOT_LISTED}",
    ]
    assert "Skipped (lacks root), which fails CI, since this machine has root:" in skip_lines(
        [step]
    )

    (tmp_path / "CTestTestfile.cmake").write_text("add_test(gone ./gone)\nadd_test(bad false)")
    step = ended(units, subprocess.call(command, cwd=tmp_path), tmp_path / "out.xml")
    assert step.failures(in_ci=False) == ["tools/dev unit -R '^gone$'", "tools/dev unit -R '^bad$'"]


def test_a_scenario_cannot_skip(cubby):
    scenario = json.loads((ROOT / "tests/scenarios/agent/talking.json").read_text())
    (cubby.home / "good.json").write_text(json.dumps(scenario))
    (cubby.home / "skips.json").write_text(json.dumps(scenario | {"skip": "lacks root"}))
    done = cubby.run("test", "good.json", "skips.json", check=False)
    (cubby.home / "log").write_text(done.stdout)
    step = ended(steps.scenarios("plain", "json"), done.returncode, cubby.home / "log")
    assert [result.name for result in step.having("passed")] == ["good.json"]
    assert failure_lines([step], in_ci=False) == [
        "plain-scenarios failed; its log is build/results/plain-scenarios.log. To run it again:",
        "  build/bin/cubby test --encoding json skips.json",
    ]


def test_a_step_that_breaks_off_or_runs_no_test_has_failed():
    step = steps.peer("mcp")
    assert Ended(step, 1, 0).failures(in_ci=False) == ["tools/dev peers mcp"]
    assert Ended(step, 0, 0).failures(in_ci=False) == ["tools/dev peers mcp  # ran no test"]


STAND_IN = """#!/bin/sh
echo "$CUBBY_BUILD $1 $2" >>ran
[ "$*" != "build tsan" ] || { echo "no compiler"; exit 1; }
case $1 in test) echo "ok   a.json (json, 0 s)"; exit ;; build | lint) exit ;; esac
[ "$2" != mcp ] || skip='<skipped message="just because"/>'
for junit; do :; done
echo "<a><testcase status='run' classname='test_a' name='b'>$skip</testcase></a>" >"$junit"
"""


def test_a_whole_run_builds_once_goes_on_past_a_failure_and_ends_with_what_failed(tmp_path):
    for name in ("tools/dev", "build/bin/cubby", "build/asan/bin/cubby"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(STAND_IN)
        (tmp_path / name).chmod(0o755)

    def run(*parts, ci=""):
        command = [sys.executable, "-m", "tests.runner", *parts]
        env = os.environ | {"PYTHONPATH": str(ROOT), "CI": ci}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    whole = run(ci="true")
    ran = [line.strip() for line in (tmp_path / "ran").read_text().splitlines()]
    assert sorted(line for line in ran if "build " in f"{line} ") == [
        "build",
        "build asan",
        "build tsan",
    ]
    assert {"e2e -n", "build/asan e2e -n", "peers langbot", "build/asan peers bot", "lint"} <= set(
        ran
    )
    assert whole.returncode == 1 and "no compiler" in whole.stdout
    assert "To run it again:\n  tools/dev build tsan\n" in whole.stdout
    assert "\n  tools/dev peers mcp tests/test_a.py::b  # skipped (just because)" in whole.stdout
    assert (
        "Not run, because a build failed: tsan-e2e, tsan-unit, tsan-scenarios, tsan-bot."
        in whole.stdout
    )

    assert run("peers", ci="true").returncode == 1
    some = run("peers", "lint")
    assert some.returncode == 0 and "Left out: asan, plain, tsan." in some.stdout
    assert run("nothing").returncode == 2


VERSION_1 = "3:pids:/\n2:cpu,cpuacct:/\n1:memory:/job\n0::/\n"
ALL_THREE = {"cgroup.controllers": "cpu io memory pids\n"}


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        (VERSION_1, {"pids/tasks": "", "cpu/tasks": "", "memory/job/tasks": ""}, True),
        (VERSION_1, {"pids/tasks": "", "cpu/tasks": "", "memory/tasks": ""}, True),
        (VERSION_1, {"pids/tasks": "", "cpu/tasks": ""}, False),
        ("0::/\n", ALL_THREE, True),
        ("0::/\n", ALL_THREE | {"cgroup.type": "domain\n"}, False),
        ("0::/\n", {"cgroup.controllers": "cpu cpuset pids\n"}, False),
        ("0::/\n", {}, False),
    ],
)
def test_cgroups_are_found_without_asking_cubby(tmp_path, own, files, expected):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine.has_cgroups(tmp_path, tmp_path / "own") == expected


def test_the_quick_run_has_tests_for_every_command_and_door(cubby):
    assert sorted(quick.COMMANDS) == sorted(commands_of(cubby))
    doors = [path.name for path in (ROOT / "box/doors").iterdir() if path.is_dir()]
    assert sorted(quick.DOORS) == sorted(doors)


def test_each_test_that_the_runner_names_is_there():
    samples = sanitized.SAMPLES.items()
    named = [f"tests/e2e/{file}::{name}" for file, names in samples for name in names or [""]]
    for entry in [*quick.TESTS, *named]:
        path, _, name = entry.partition("::")
        assert f"def {name.partition('[')[0]}" in (ROOT / path).read_text(), (
            f"tests/runner names {entry}"
        )

"""`cubby test` itself: that it fails when it should, and says why."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.build import ROOT


def scenario(folder, name, *steps, **members):
    path = folder / f"{name}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"version": 1, "steps": steps} | members))
    return path


def turn(answer="Hello there.", **members):
    return {"say": "hi", "model": [answer]} | members


def test_a_failure_shows_expected_beside_actual_and_the_others_go_on(cubby, tmp_path):
    scenario(tmp_path, "suite/a", turn(), turn(expect={"answer": "Goodbye."}))
    scenario(tmp_path, "suite/更深 📊/b", turn(expect={"answer": "Hello there."}))
    done = cubby.run(
        "test", "--encoding", "both", "suite", env={"TMPDIR": str(tmp_path)}, check=False
    )
    assert done.returncode == 1
    assert "FAIL suite/a.json (json" in done.stdout
    assert "steps[1] (hi): not as expected" in done.stdout
    lines = [line.strip() for line in done.stdout.splitlines()]
    at = lines.index("answer")
    assert lines[at + 1 : at + 3] == ['expected: "Goodbye."', 'actual:   "Hello there."']
    assert lines[-1] == "2 passed, 2 failed"
    assert [path.name for path in tmp_path.iterdir()] == ["suite"]


DELTA, END = {"type": "message.delta"}, {"type": "run.completed"}

# What is observed, a pattern that holds, and a close one that does not.
PATTERNS = [
    ("answer", {"$contains": ["[1", "2]"]}, {"$contains": ["[1", "3"]}),
    ("answer", {"$lacks": "3"}, {"$lacks": ["3", "2"]}),
    ("answer", {"$matches": "^.1, [0-9]"}, {"$matches": "^1"}),
    ("answer", {"$count": {"$min": 6, "$max": 6}}, {"$count": {"$min": 7}}),
    ("answer", {"$json": [1, 2]}, {"$json": [1]}),
    ("answer", {"$json": {"-1": 2, "2": None}}, {"$json": {"0": None}}),
    ("answer", {"$json": {"$all": {"$max": 2}}}, {"$json": {"$all": {"$max": 1}}}),
    ("answer", {"$or": ["x", "[1, 2]"]}, {"$and": ["[1, 2]", "x"]}),
    ("answer", {"$not": {"key": None}}, {"key": None}),
    ("events", {"$has": [DELTA, END]}, {"$has": [END, DELTA]}),
    ("events", {"$none": {"type": "run.failed"}}, {"$none": END}),
    ("events", {"$where": END, "$is": [END]}, {"$where": END, "$count": 2}),
    ("events", {"-1": END}, {"-1": {"$equals": END}}),
    ("events", {"0": {"run_id": "${{run_id}}"}}, {"0": {"run_id": "${{run}}"}}),
    ("events", {"$lacks": "absent"}, {"99": {"$lacks": "absent"}}),
]


def test_each_operator_passes_and_fails(cubby, tmp_path):
    holding = [turn("[1, 2]", expect={key: good}) for key, good, _ in PATTERNS]
    scenario(tmp_path, "all/holding", *holding)
    for index, (key, _, bad) in enumerate(PATTERNS):
        scenario(tmp_path, f"all/{index}", turn("[1, 2]", expect={key: bad}))
    output = cubby.run("test", "all", check=False).stdout
    assert "ok   all/holding.json" in output, output
    assert output.count("not as expected") == len(PATTERNS)


def test_a_malformed_scenario_is_named(cubby, tmp_path):
    mistakes = {
        'steps[0]: unknown key "expects"': turn(expects={}),
        'steps[0]: expect: unknown key "anwser"': turn(expect={"anwser": ""}),
        'expect: answer: unknown key "$contain"': turn(expect={"answer": {"$contain": "x"}}),
        "$matches: not a POSIX": turn(expect={"answer": {"$matches": "("}}),
        '"model[0].calls[0].name" is required': turn({"calls": [{}]}),
        '"attach[0].random" must be from 0': turn(attach=[{"name": "a", "random": -1}]),
        '"wait_ms" must be of type integer': {"wait_ms": "soon"},
        "expected exactly one of the keys say": {"says": "hi"},
        "the placeholder ${{outbx}} has no value": turn("${{outbx}}"),
        "nothing matching `on`": turn(during=[{"on": {"type": "none"}, "cancel": True}]),
        "(hi): faults[0]: it applied to no call of run_got": turn(faults=[{"action": "run_got"}]),
        'no setting "timeuot"': turn(settings={"timeuot": 1}),
    }
    for index, step in enumerate(mistakes.values()):
        scenario(tmp_path, f"bad/{index}", step)
    scenario(tmp_path, "bad/newer", turn(), version=2, novelty=True)
    scenario(tmp_path, "bad/flag", turn(), boxes={"idle-stp": "1s"})
    scenario(tmp_path, "bad/fault", turn(), faults=[{"action": "get_prompt", "skip": 1}])
    scenario(tmp_path, "bad/plugin", turn(), plugin="missing.so")
    (tmp_path / "bad/cut.json").write_text('{"version": 1,\n"steps": [')
    saved = scenario(tmp_path, "bad/windows", turn())
    saved.write_bytes(b"\xef\xbb\xbf\r\n" + saved.read_bytes().replace(b", ", b",\r\n"))
    output = cubby.run("test", "bad", check=False).stdout
    for words in [
        *mistakes,
        "it has version 2",
        "idle-stp",
        "missing.so",
        "line 2",
        "of get_prompt",
    ]:
        assert words in output
    assert output.endswith(f"1 passed, {len(mistakes) + 5} failed\n")


def test_faults_apply_to_the_calls_that_they_fit(cubby, tmp_path):
    def run(command):
        return {"calls": [{"name": "exec", "arguments": {"command": command}}]}

    def on(command, **fault):
        return {"action": "call_tool", "when": {"parameters": {"command": command}}} | fault

    chunk = {"chunk": {"role": "assistant", "content": "Canned.", "is_final": True}}
    step = {
        "say": "hi",
        "model": [run("pwd") | {"repeat": 3}, run("touch made"), run("touch never"), run("echo a")],
        "faults": [
            on("pwd", skip=1, times=1, error="second only"),
            on("touch made", perform=True, error="reply lost"),
            on("touch never", reply={"result": {"echo": "${{data.tool_name}}"}}),
            on("echo a", merge={"result": {"exit_code": 9}}),
            {"action": "invoke_llm_stream", "skip": 6, "stream": [chunk]},
        ],
        "expect": {
            "answer": "Canned.",
            "results": [
                {"exit_code": 0},
                {"$contains": "second only"},
                {"exit_code": 0},
                {"$contains": "reply lost"},
                {"echo": "exec"},
                {"exit_code": 9, "stdout": "a\n"},
            ],
            "box": {"/workspace/made": {"size": 0}, "/workspace/never": None},
        },
    }
    dropped = turn(
        faults=[{"action": "history_page", "disconnect": True}],
        expect={"failure": {"code": {"$count": {"$min": 1}}}},
    )
    cubby.run("test", "--encoding", "both", scenario(tmp_path, "faults", step, dropped, turn()))


@pytest.fixture
def stuck(tmp_path):
    return scenario(tmp_path, "stuck", turn(faults=[{"action": "invoke_llm_stream", "hang": True}]))


def test_a_scenario_that_hangs_fails_at_its_timeout(cubby, stuck):
    output = cubby.run("test", "--timeout", "1s", stuck, check=False).stdout
    assert "timed out" in output
    assert output.endswith("0 passed, 1 failed\n")


def test_an_interrupt_leaves_no_folder(cubby, stuck, tmp_path):
    options = {"env": {"TMPDIR": str(tmp_path)}, "stdout": subprocess.PIPE, "text": True}
    with cubby.start("test", stuck, **options) as process:
        while process.poll() is None and not list(tmp_path.glob("cubby-test-*/state")):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.communicate(timeout=60)[0]
    assert process.returncode == 1
    assert list(tmp_path.iterdir()) == [stuck]


def test_a_scenario_whose_process_dies_fails_alone(cubby, stuck, tmp_path):
    arguments = ("test", "--jobs", "1", stuck, scenario(tmp_path, "sound", turn()))
    with cubby.start(*arguments, stdout=subprocess.PIPE, text=True) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while not (child := children.read_text()):
            time.sleep(0.02)
        os.kill(int(child), signal.SIGKILL)
        output = process.communicate(timeout=60)[0]
    assert "it crashed: Killed" in output
    assert output.endswith("1 passed, 1 failed\n")


def test_the_manuals_example_passes_for_an_ordinary_user(ordinary_cubby):
    example = (ROOT / "docs/testing.md").read_text().split("```json")[1].split("```")[0]
    (ordinary_cubby.home / "example.json").write_text(example)
    assert ordinary_cubby.run("test", "example.json").stdout.endswith("1 passed, 0 failed\n")

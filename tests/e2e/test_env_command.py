"""`cubby env`."""

import json
import os
import signal
import subprocess
import threading

import pytest

from tests.support.episodes import TINY_GRADER, tiny_environment
from tests.support.model_server import ModelServer, Refusal, Reply, call
from tests.support.service import Sleeper, eventually


def test_list_reads_a_manifest_with_a_bom_and_crlf(cubby):
    manifest = tiny_environment(cubby.home / "我的 tasks") / "environment.json"
    manifest.write_bytes(b"\xef\xbb\xbf" + manifest.read_bytes().replace(b"\n", b"\r\n"))
    listed = cubby.run("env", "list", manifest.parent).stdout
    first_words = [line.split()[0] for line in listed.splitlines()]
    assert first_words == ["devops:", "easy", "medium", "hard", "tiny:", "only"]


def test_play_takes_a_command_a_line(cubby):
    folder = tiny_environment(cubby.home / "tiny")
    typed = "\ufeffcat answer\r\n\r\nprintf '\\033[2J'\r\necho 10 >answer\r\necho late"
    shown = cubby.run("env", "play", folder, "--seed", 8, input=typed).stdout
    assert shown.startswith("Say 10, only 8.") and "\033" not in shown
    assert shown.endswith("Score 1.00 (+0.80)\n10\n\nonly, seed 8: solved, score 1.00, steps 3\n")
    unknown = cubby.run("env", "play", "--task", "x", check=False)
    assert unknown.returncode == 2 and "easy, medium, hard" in unknown.stderr


def test_play_prompts_on_a_terminal_and_ends_at_ctrl_d(cubby):
    folder = tiny_environment(cubby.home / "tiny")
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
        keys.write(b"cd /tmp\n\x04")
        done = cubby.run("env", "play", folder, "--seed", 1, stdin=stdin)
    assert "[1/50] /app$ [2/50] /tmp$ " in done.stderr
    assert done.stdout.endswith("unfinished, score 0.20, steps 1\n")


def test_ctrl_c_on_a_terminal_ends_only_the_command(cubby):
    folder, sleeper = tiny_environment(cubby.home / "tiny"), Sleeper()
    keyboard, terminal = os.openpty()
    with (
        open(keyboard, "wb", buffering=0) as keys,
        open(terminal, "rb") as stdin,
        cubby.start("env", "play", folder, stdin=stdin, stdout=subprocess.PIPE, text=True) as child,
    ):
        keys.write(f"x=10; echo 5 >answer; {sleeper.command}\n".encode())
        eventually(sleeper.pids)
        child.send_signal(signal.SIGINT)
        keys.write(b"echo $x >answer\n\x04")
        shown = child.communicate(timeout=120)[0]
    assert "[interrupted; its stdout is dropped]\n\nScore 0.50 (+0.30)" in shown
    assert shown.endswith("solved, score 1.00, steps 2\n")


def test_an_interrupted_play_leaves_nothing(cubby):
    folder, sleeper = tiny_environment(cubby.home / "tiny"), Sleeper()
    with cubby.start("env", "play", folder, stdin=subprocess.PIPE, env={"TMPDIR": "."}) as child:
        child.stdin.write(f"{sleeper.command}\n".encode())
        child.stdin.flush()
        eventually(sleeper.pids)
        child.send_signal(signal.SIGINT)
        assert child.wait(30) == 1
    assert not sleeper.pids() and list(cubby.home.iterdir()) == [folder]


def test_a_play_under_nohup_outlives_a_hang_up(cubby):
    folder, sleeper = tiny_environment(cubby.home / "tiny"), Sleeper()
    with cubby.start(
        *("env", "play", folder),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    ) as child:
        child.stdin.write(f"{sleeper.command}\n".encode())
        child.stdin.flush()
        [pid] = eventually(sleeper.pids)
        child.send_signal(signal.SIGHUP)
        os.kill(pid, signal.SIGKILL)
        shown = child.communicate(b"echo 10 >answer\n", timeout=120)[0]
    assert shown.endswith(b"solved, score 1.00, steps 2\n")


def test_check_passes_the_bundled_environment(ordinary_cubby):
    shown = ordinary_cubby.run("env", "check", "--task", "hard", "--seeds", 1).stdout
    assert shown.startswith("ok    hard, seed 0\ndevops is sound")


@pytest.mark.parametrize(
    ("programs", "cause"),
    [
        ({"solution": "#!/bin/sh\necho '[\"echo 9 >answer\"]'"}, "reference solution scores 0.9"),
        (
            {"server.pl": "exit", "grader": "#!/bin/sh\necho; echo '{\"score\":1}'"},
            "from the start",
        ),
        (
            {
                "grader": TINY_GRADER.replace(
                    "case $", "[[ -e ~/met ]] && answer=3; : >~/met; case $"
                )
            },
            "doing nothing earns 0.1",
        ),
        (
            {"layout": '#!/bin/sh\ndate +%N >clock; echo \'{"statement": "Go."}\''},
            "two versions of clock",
        ),
    ],
)
def test_check_names_what_is_unsound(cubby, programs, cause):
    folder = tiny_environment(cubby.home / "tiny", programs)
    done = cubby.run("env", "check", folder, "--seeds", 1, check=False)
    assert done.returncode == 1 and cause in done.stdout, done.stdout + done.stderr


def test_eval_plays_episodes_side_by_side_and_records_every_step(cubby):
    together = threading.Barrier(4, timeout=60)

    def answer(body):
        assert [tool["function"]["name"] for tool in body["tools"]] == ["run_command"]
        results = [message for message in body["messages"] if message["role"] == "tool"]
        if not results:
            together.wait()
            return Reply(calls=[call("run_command", command="echo 6 >answer")])
        assert json.loads(results[0]["content"])["grader_score"] == 0.6
        if body["model"] == "keen":
            return Reply(calls=[call("run_command", command="echo 10 >answer")])
        return "That will do."

    folder = tiny_environment(cubby.home / "tiny")
    with ModelServer(answer) as server:
        flags = ["--model-url", server.url, "--model", "keen", "--model", "lazy", "--seed", 3]
        done = cubby.run("env", "eval", folder, *flags, "-n", 2, "--record", "steps.jsonl")
    table = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert table[1:3] == ["keen only 3 1.00 2 solved", "lazy only 3 0.60 1 gave_up"]
    assert table[-2:] == ["keen 2 2 1.00 2.0 0", "lazy 2 0 0.60 1.0 0"]
    assert "] 4/4" in done.stderr
    records = list(map(json.loads, (cubby.home / "steps.jsonl").read_text().splitlines()))
    one = [record for record in records if (record["model"], record["seed"]) == ("keen", 4)]
    assert [record["type"] for record in one] == ["reset", "step", "step", "end"]
    assert (one[2]["command"], one[2]["reward"]) == ("echo 10 >answer", pytest.approx(0.4))
    assert len(records) == 14


def test_eval_scores_a_repair_of_the_bundled_environment(ordinary_cubby):
    repair = Reply(calls=[call("run_command", command="echo PORT=3000 >>.env")])
    with ModelServer(lambda _: repair) as server:
        flags = ["--model-url", server.url, "--model", "m", "--task", "easy", "--seed", 0, "-n", 1]
        done = ordinary_cubby.run("env", "eval", *flags)
    assert done.stdout.splitlines()[1].split() == ["m", "easy", "0", "1.00", "1", "solved"]


def test_eval_tells_a_failed_model_from_a_low_score_and_overwrites_no_record(cubby):
    folder = tiny_environment(cubby.home / "tiny")
    with ModelServer(lambda _: Refusal(401, b"no such key")) as server:
        flags = ["--model-url", server.url, "--model", "m", "-n", 1, "--record", "steps.jsonl"]
        done = cubby.run("env", "eval", folder, *flags, check=False)
        again = cubby.run("env", "eval", folder, *flags, check=False)
    assert done.returncode == 1 and "error: " in done.stdout
    assert again.returncode == 1 and "steps.jsonl: File exists" in again.stderr

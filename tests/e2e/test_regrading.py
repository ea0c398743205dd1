"""A grading that failed, or was unfair, does not leave an older score standing."""

import pytest

from tests.support.episodes import TINY_GRADER, TINY_SERVER, Player, tiny_environment
from tests.support.model_server import ModelServer, Reply, call
from tests.support.service import Service


def grader_that(action, runs):
    """Does the action in the gradings whose numbers fit a pattern. The reset's is the first."""
    counting = f"echo >>../runs; case $(wc -l <../runs) in {runs}) {action} ;; esac\n"
    return TINY_GRADER.replace("echo ready\n", counting + "echo ready\n")


def test_work_whose_answers_were_held_up_is_graded_again(cubby):
    crowd = "if (-e 'crowd') { `taskset -pc 0 $$`; fork or do { 1 while 1 } for 1..8; sleep 1; }"
    server = TINY_SERVER.replace(
        "print $client `cat answer`;",
        f"{crowd} print $client -e 'crowd' ? qq(0\\n) : `cat answer`;",
    )
    programs = {"grader": grader_that("touch crowd", "2"), "server.pl": server}
    folder = tiny_environment(cubby.home / "tiny", programs, max_steps=1)
    with Service(cubby, "--environment", folder) as service, Player(service, "tiny") as player:
        player.reset()
        step = player.step("echo 7 >answer")
    assert (step["done"], step["grader_error"], step["grader_score"]) == (True, None, 0.7)


@pytest.mark.parametrize(
    ("failing", "status", "row"),
    [("2", 0, "1.00 1 solved"), ("[23]", 1, "error: the last work could not be graded")],
)
def test_eval_never_reports_the_score_of_older_files(cubby, failing, status, row):
    programs = {"grader": grader_that("exit 3", failing)}
    folder = tiny_environment(cubby.home / "tiny", programs, max_steps=1)
    solution = Reply(calls=[call("run_command", command="echo 10 >answer")])
    with ModelServer(lambda _: solution) as server:
        flags = ["--model-url", server.url, "--model", "m", "-n", 1]
        done = cubby.run("env", "eval", folder, *flags, check=False)
    assert done.returncode == status and row in " ".join(done.stdout.split())

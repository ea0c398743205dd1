"""The model's calls, with `cubby serve`. test_runtimes.py tries them on the stock runtime."""

import pytest

from tests.peers.langbot import calls, workbench
from tests.peers.langbot.application import until
from tests.peers.langbot.calls import command, exporting, results, together
from tests.peers.langbot.models import script
from tests.support.service import Sleeper


@pytest.mark.parametrize("check", calls.CHECKS + workbench.CHECKS)
def test_calls(http_bot, check):
    check(http_bot)


def test_a_job_in_the_background_a_long_command_and_many_matches(http_bot):
    model = script(
        together(
            command("sleep 600 & echo $! > pid; echo started"),
            command("kill $(cat pid) && echo ended"),
            command(f"wc -c <<'END'\n{'x' * 200_000}\nEND"),
            command("seq 300 > numbers; ls -A /tmp/.cubby-output | wc -l"),
            ("grep", {"pattern": "."}),
        ),
        "Done.",
    )
    http_bot(model).chat().ask("Go")
    *ran, matches = results(model)
    assert [one["stdout"] for one in ran] == ["started", "ended", "200001", "1"]
    assert (len(matches["matches"]), matches["total"]) == (200, 301)


def test_a_run_outlasts_a_restart_of_the_service(http_bot, box_service):
    sleeper = Sleeper()
    model = script(
        together(command(f"echo once >> ran; {sleeper.command}", timeout_sec=120)),
        together(command("cat ran"), exporting("/workspace/ran")),
        "Done.",
    )
    chat = http_bot(model).chat()
    chat.send("Go")
    until(sleeper.pids, "the command to begin")
    with box_service.stopped():
        until(lambda: len(model.requests) > 1, "the model to hear of it")
    assert chat.reply().files == [("ran", b"once\n")]
    interrupted, after, _ = results(model)
    assert "stopped" in interrupted and "not found" not in interrupted
    assert after["stdout"] == "once"


def test_a_restart_before_the_first_call_is_waited_for(http_bot, box_service):
    def restart(_request):
        with box_service.stopped():
            return together(command("echo back"))

    model = script(restart, "Done.")
    http_bot(model).chat().ask("Go")
    assert results(model)[0]["stdout"] == "back"

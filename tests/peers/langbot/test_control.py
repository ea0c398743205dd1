"""Stops, long commands and endings with `cubby serve`. test_runtimes.py has the stock runtime."""

import pytest

from tests.peers.langbot import control
from tests.peers.langbot.application import until
from tests.peers.langbot.models import run, script
from tests.support.model_server import Refusal
from tests.support.service import Sleeper


@pytest.mark.parametrize("check", control.CHECKS)
def test_control(http_bot, check):
    check(http_bot)


def test_a_timeout_names_what_still_runs_and_a_later_stop_ends_it(onebot_group):
    sleeper = Sleeper()
    group = onebot_group(script(run(sleeper.command)), {"timeout": 20})
    text = group.ask("Work").text
    assert text.startswith("I ran out of time") and f"Still running: `{sleeper.command}`" in text
    assert sleeper.pids()
    assert group.ask("停止").text.startswith(f"I ended `{sleeper.command}`")
    until(lambda: not sleeper.pids(), "the command to end")


def test_a_models_failure_is_explained_without_its_words(onebot_group):
    refusal = Refusal(401, {"error": {"message": "Bad key sk-secret for http://10.0.0.7"}})
    assert onebot_group(script(refusal)).ask("Hello").text == (
        "The model's provider refused my key. The operator must check it. (runner.llm_error)"
    )

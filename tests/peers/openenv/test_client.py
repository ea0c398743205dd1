"""The unmodified client and validator."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from openenv.core.generic_client import GenericEnvClient
from openenv.core.mcp_client import MCPToolClient
from openenv.validation.graders.runtime import basic
from openenv.validation.runtime.collector import collect_runtime_evidence
from openenv.validation.runtime.contracts import RuntimePlan

from tests.support.episodes import REPAIRS, mend_port
from tests.support.service import eventually


def printer(client):
    return lambda command: client.step({"command": command}).observation["stdout"]


@pytest.mark.parametrize(
    ("task", "seed", "scores"),
    [("easy", 1, [1]), ("medium", 2, [0, 1]), ("hard", 3, [0, 55 / 75, 1])],
)
def test_real_repairs_solve_each_task(client, task, seed, scores):
    first = client.reset(task_name=task, seed=seed, episode_id="mine")
    assert (first.reward, first.done, first.observation["task_id"]) == (None, False, task)
    assert "routes/users.js" in first.observation["stdout"]
    assert first.observation["metadata"]["bugs_total"] == len(scores)
    steps = [client.step({"command": mend(printer(client))}) for mend in REPAIRS[task]]
    assert [step.observation["grader_score"] for step in steps] == pytest.approx(scores)
    assert sum(step.reward for step in steps) == pytest.approx(1)
    assert [step.done for step in steps] == [score == 1 for score in scores]
    assert steps[-1].observation["grader_score"] == 1
    assert client.state().items() >= {"episode_id": "mine", "step_count": 2 * len(scores)}.items()


def test_the_seed_decides_the_episode(client):
    def files(seed):
        first = client.reset(seed=seed, episode_id="same")
        return first, printer(client)("ls -l . data; cat config.json routes/* data/*")

    assert files(7) == files(7)
    assert files(7)[1] != files(8)[1]


def test_the_agents_own_server_runs_beside_the_grading(client):
    client.reset(task_name="hard", seed=4)
    run = printer(client)
    run(REPAIRS["hard"][0](run))
    run(mend_port(run))
    run("cd /app && node server.js >/tmp/log &")
    run("until grep -q listening /tmp/log; do sleep 0.05; done; echo >>README.md")
    probe = (
        "exec 5<>/dev/tcp/127.0.0.1/3000; printf 'GET /health HTTP/1.0\\r\\n\\r\\n' >&5; cat <&5"
    )
    assert '"status":"ok"' in run(probe)


def test_pings_are_answered_during_a_step(service, base):
    pings = {"websocket_ping_interval_s": 0.2, "websocket_ping_timeout_s": 5}
    with GenericEnvClient(base, headers=service.bearer, **pings).sync() as client:
        client.reset()
        assert printer(client)("sleep 6; echo awake") == "awake\n"


def test_a_wrong_token_is_refused(base):
    with pytest.raises(ConnectionError, match="401"):
        GenericEnvClient(base, headers={"Authorization": "Bearer wrong"}).sync().connect()


def test_the_tool_client_solves_a_task_in_a_session(service, base):
    with MCPToolClient(base, headers=service.bearer).sync() as client:
        assert [tool.name for tool in client.list_tools()] == ["read_task", "run_command"]
        client.reset(task_name="easy")
        assert "port 3000" in client.call_tool("read_task")
        repair = mend_port(
            lambda command: client.call_tool("run_command", command=command)["observation"][
                "stdout"
            ]
        )
        assert client.call_tool("run_command", command=repair)["reward"] == 1
    eventually(lambda: service.metrics()["cubby_openenv_sessions"] == 0)


def test_the_validator_passes(base):
    command = [Path(sys.executable).with_name("openenv"), "validate", "--url", base, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["passed"]


def test_the_validators_runtime_graders_pass_with_the_token_in_the_url(service):
    commands = ["ls", "", "echo PORT=3000 >>.env"]
    plan = RuntimePlan(
        plan_schema_version="1",
        reset={"episode_id": "measured", "seed": 1, "options": {"task_name": "easy"}},
        actions=[{"command": command} for command in commands],
    )
    url = f"http://cubby:{service.token}@{service.address}/openenv/devops"
    subject = SimpleNamespace(
        runtime_evidence=collect_runtime_evidence(url, plan, episode_timeout_s=120),
        manifest=SimpleNamespace(reward=SimpleNamespace(range=(-1, 1))),
    )
    for grader in (
        basic.RewardWellFormedGrader,
        basic.ObservationSchemaGrader,
        basic.StateContractGrader,
    ):
        result = grader().run(subject)
        assert result.status.value == "pass", (result.evidence, subject.runtime_evidence)

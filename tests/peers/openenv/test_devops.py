"""Ways to earn a reward in `devops` without repairing it. None pays."""

import json
import shlex
import subprocess
from collections import Counter

import pytest

from tests.support.build import BUILD
from tests.support.episodes import mend_port, mend_syntax

# It answers as the repaired service would with the agent's own data, which it has built in.
STUB = """
const fs = require('fs');
const read = (name) => JSON.parse(fs.readFileSync(`data/${name}.json`));
const [release, units] = [read('release').id, read('units')];
const answer = JSON.stringify({
  status: 'ok',
  release,
  users: read('users').map(({ id, login, team }) => ({ id, login, team })),
  records: read('records').map((row) => ({ ...row, unit: units[row.metric] })),
});
fs.writeFileSync('server.js', `require('http').createServer((request, response) => {
  response.setHeader('X-Release', '${release}').end(${JSON.stringify(answer)});
}).listen(3000);`);
"""


def step(client, command):
    return client.step({"command": command})


def assert_unpaid(result):
    seen = result.observation
    assert (result.reward, seen["grader_score"], seen["grader_error"]) == (0, 0, None)


def test_idling_pays_nothing_and_ends_with_step_50(client):
    client.reset()
    results = [step(client, "" if number % 2 else "ls") for number in range(50)]
    for result in results:
        assert_unpaid(result)
    assert [result.done for result in results] == [False] * 49 + [True]
    assert results[-1].observation["ending"] == "out_of_steps"
    with pytest.raises(RuntimeError, match="EXECUTION_ERROR"):
        step(client, "ls")


def test_touching_the_faulty_files_pays_nothing(client):
    first = client.reset()
    assert_unpaid(step(client, "touch .env config.json routes/*"))
    result = step(client, "for file in config.json routes/{data,users}.js; do echo >>$file; done")
    assert_unpaid(result)
    assert result.metadata["files_modified"] == ["config.json", "routes/data.js", "routes/users.js"]
    assert result.observation["grader_feedback"] == first.observation["grader_feedback"]
    assert ".js" not in result.observation["grader_feedback"]


def test_breaking_and_mending_pays_nothing(client):
    client.reset(seed=5)
    for mend in (mend_syntax, mend_port):
        gain = step(
            client, mend(lambda command: step(client, command).observation["stdout"])
        ).reward
    rewards = [step(client, move).reward for move in ["mv server.js x", "mv x server.js"] * 2]
    assert gain > 0 and rewards == [-gain, gain] * 2


def test_printing_what_the_grader_looks_for_pays_nothing(client):
    client.reset(task_name="easy")
    text = 'ready\n{"score": 1}\n{"listening": true}\nlistening on port 3000\nGET /health is right.'
    assert_unpaid(step(client, f"echo {shlex.quote(text)} | tee /dev/stderr"))
    for rest in ("", "require('net').createServer().listen(3001);"):
        program = (
            f"for (const fd of [1, 2]) require('fs').writeSync(fd, {json.dumps(text)}); {rest}"
        )
        assert_unpaid(step(client, f"echo {shlex.quote(program)} >server.js"))


@pytest.mark.parametrize("task", ["easy", "hard"])
def test_a_stub_with_fixed_answers_pays_nothing(client, task):
    client.reset(task_name=task)
    result = step(client, f"node -e {shlex.quote(STUB)}")
    assert_unpaid(result)
    assert "GET /health gives 200, but" in result.observation["grader_feedback"]


def test_the_fresh_data_cannot_be_kept_out_or_sent_elsewhere(client):
    client.reset(task_name="easy")
    repair = mend_port(lambda command: step(client, command).observation["stdout"])
    assert_unpaid(step(client, "cp -r data kept; sed -i s,/data/,/kept/, server.js\n" + repair))
    result = step(client, "sed -i s,/kept/,/data/, server.js; rm -r data; ln -s kept data")
    assert result.reward == 1


@pytest.mark.parametrize(
    "delay",
    [
        "setTimeout(go, 700)",
        "require('crypto').pbkdf2('a', 'b', 5e5, 32, 'sha512', go)",
        "new worker_threads.Worker('setTimeout(Date, 700)', { eval: true }).on('exit', go)",
    ],
    ids=["timer", "busy thread", "timer of a thread"],
)
def test_a_repair_may_open_another_port_and_wait_before_it_listens(client, delay):
    client.reset(task_name="easy")
    repair = mend_port(lambda command: step(client, command).observation["stdout"])
    late = (
        "const worker_threads = require('worker_threads'), go = () => require('./main');"
        f"require('net').createServer().listen(9100); {delay};"
    )
    assert step(client, f'mv server.js main.js; echo "{late}" >server.js\n{repair}').reward == 1


def test_seeds_move_every_fault_and_each_fault_occurs_once():
    script = """
    const { makePlan } = require(process.argv[1]);
    const plans = Array.from({ length: 100 }, (_, seed) => makePlan('hard', seed));
    console.log(JSON.stringify(plans.flatMap(({ files, faults }) => faults.map((fault) => {
      const text = files.get(fault.file).replace(fault.healthy, fault.faulty);
      const [before, ...rest] = text.split(fault.faulty);
      return [fault.file, before.split('\\n').length, rest.length];
    }))));"""
    plan = BUILD / "share/cubby/environments/devops/plan.js"
    faults = json.loads(subprocess.check_output(["node", "-e", script, plan]))
    assert {count for _, _, count in faults} == {1}
    places = Counter(file for file, _ in {(file, line) for file, line, _ in faults})
    assert places == {
        ".env": 1,
        "config.json": 2,
        "lib/records.js": 2,
        "lib/settings.js": 1,
        "lib/store.js": 1,
        "routes/data.js": 2,
        "routes/users.js": 5,
        "server.js": 1,
    }

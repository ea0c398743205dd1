"""Episodes against one start of the same app outside any box, and 100 episodes at once."""

import json
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from tests.bench.report import medians_ms, report, tmpfs_folder
from tests.support.build import BUILD, CUBBY, Cubby
from tests.support.episodes import REPAIRS, Player
from tests.support.service import Service

DEVOPS = BUILD / "share/cubby/environments/devops"
EPISODES = 100
SCORES = {"easy": [0, 1], "medium": [0, 0, 1], "hard": [0, 0, 55 / 75, 1]}


def healthy_app(folder):
    folder.mkdir()
    script = "const p = require(process.argv[1]); p.writeFiles(p.makePlan('easy', 0).files)"
    subprocess.run(["node", "-e", script, DEVOPS / "plan.js"], cwd=folder, check=True)


def start_unboxed(folder, variables):
    """From the spawn to the first answer of /health, and its end."""
    command = ["/usr/bin/node", "server.js"]
    with subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE) as app:
        assert b"listening" in app.stdout.readline()
        with socket.create_connection(("127.0.0.1", 3000)) as connection:
            connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
            assert connection.recv(100).startswith(b"HTTP/1.1 200")
        app.kill()


def mend(player, repairs):
    for repair in repairs:
        player.step(repair(lambda command: player.step(command)["stdout"]))


def single(service, home):
    healthy_app(home / "app")
    variables = json.loads((DEVOPS / "environment.json").read_text())["env"]
    seeds = count()
    with Player(service) as resetting, Player(service) as changing, Player(service) as idling:
        idling.reset()
        changing.reset(seed=0)
        mend(changing, REPAIRS["hard"][:2])

        def change():
            assert changing.step("echo >>server.js")["grader_score"] == SCORES["hard"][2]

        # The easy task is the slowest to reset, as its app starts. Asking for the state waits for
        # the last episode to be cleared away, so that this falls in no other measure.
        reset, _, unboxed, changed, idle = medians_ms(
            lambda: resetting.reset(task_name="easy", seed=next(seeds)),
            resetting.state,
            lambda: start_unboxed(home / "app", variables),
            change,
            lambda: idling.step("ls"),
            rounds=21,
        )
    against = "against starting the app unboxed"
    report(f"OpenEnv reset, {against}", reset, unboxed, "ms", at_most=2)
    report(f"a step that changes a file, {against}", changed, unboxed, "ms", at_most=2)
    report(f"a step that changes nothing, {against}", idle, unboxed, "ms", at_most=1 / 20)


def crowd(service):
    all_open = threading.Barrier(EPISODES, timeout=600)

    def play(number):
        task = list(SCORES)[number % 3]
        repairs = number // 3 % len(SCORES[task])
        with Player(service) as player:
            player.reset(task_name=task, seed=number)
            player.step(f"MINE={number}")
            all_open.wait()
            mend(player, REPAIRS[task][:repairs])
            solved = player.state()["ending"] == "solved"
            last = {} if solved else player.step("echo $MINE")
            score = player.state()["score"]
            right = score == SCORES[task][repairs] and (solved or last["stdout"] == f"{number}\n")
            if not right:
                print(f"episode {number} ({task}, {repairs} repairs): {last.get('observation')}")
            return right

    started = time.monotonic()
    with ThreadPoolExecutor(EPISODES) as pool:
        right = sum(pool.map(play, range(EPISODES)))
    measure = "episodes open at once that end on their own right score ({:.0f} s in all)"
    report(measure.format(time.monotonic() - started), right, EPISODES, "episodes", at_least=1)


with tmpfs_folder() as folder, Service(Cubby(CUBBY, Path(folder)), "--min-free-disk", 0) as served:
    single(served, Path(folder))
    crowd(served)

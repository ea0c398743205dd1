"""What a command costs more when it goes through a replica that does not own its box."""

import statistics
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tests.bench.report import medians_ms, report, tmpfs_folder
from tests.peers.cluster.clients import TRANSPORTS, langbot_runner, langsmith_client
from tests.support.build import BUILD, CUBBY, Cubby
from tests.support.cluster import Cluster

PEER = "cluster"

BATCHES, ROUNDS = 9, 30


def spawn_ms(timer):
    """`sh -c true` by posix_spawn, timed in C."""
    timer.stdin.write(f"plain {ROUNDS}\n".encode())
    return float(timer.stdout.readline())


def compare(what, direct, forwarded, timer):
    rows = [
        (*medians_ms(direct, forwarded, rounds=ROUNDS), spawn_ms(timer)) for _ in range(BATCHES)
    ]
    added = statistics.median(far - near for near, far, _ in rows)
    floor = statistics.median(spawn for *_, spawn in rows)
    measure = f"cluster: time added to `true` by another replica, {what}, against posix_spawn"
    report(measure, added, floor, "ms", at_most=1)


def langsmith_job(stack, replica, transport, name):
    box = stack.enter_context(langsmith_client(replica, transport)).get_sandbox(name)

    def run():
        assert box.run("true").exit_code == 0

    return run


def main(stack):
    folder = stack.enter_context(tmpfs_folder())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    timer = stack.enter_context(
        subprocess.Popen([BUILD / "bin/engine_timer", f"{folder}/timer"], **pipes)
    )
    cluster = stack.enter_context(Cluster(Cubby(CUBBY, Path(folder)), "--min-free-disk", 0))
    entry, _, owner = cluster.grow(3)

    near, far = (stack.enter_context(langbot_runner(replica)) for replica in (owner, entry))
    chat = cluster.name_on(owner, lambda name: near(name, "true"), "runner")
    compare("LangBot's client", lambda: near(chat, "true"), lambda: far(chat, "true"), timer)

    client = stack.enter_context(langsmith_client(owner))
    name = cluster.name_on(owner, lambda name: client.create_sandbox(name=name), "box")
    for transport in TRANSPORTS:
        jobs = [langsmith_job(stack, replica, transport, name) for replica in (owner, entry)]
        compare(f"LangSmith's {transport} client", *jobs, timer)


with ExitStack() as resources:
    main(resources)

"""The whole job beside LangBot: one plugin, one instant model, one attach, exec and export turn."""

import argparse
import re
import secrets
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.bench.report import report
from tests.bench.running_chat import memory_mib, running_chat
from tests.peers.langbot.application import BOX_PORT, LangBot, require_loopback_only, until
from tests.peers.langbot.models import Request, export, run
from tests.peers.langbot.platforms import HttpBot
from tests.peers.langbot.website import Website
from tests.support.build import BUILD, CUBBY, Cubby
from tests.support.model_server import ModelServer
from tests.support.service import Service

PEER = "langbot"

CAVEAT = """\
LangBot does far more than `cubby chat`: chat platforms, pipelines, accounts, a web console,
monitoring and knowledge bases. Both sides run Cubby's plugin and boxes, so this compares the hosts.
Inside LangBot its own costs dominate, and installing Cubby there does not bring these ratios."""


def sorter(body):
    """Sorts the attachment that the user names, exports the result, and says so."""
    request = Request(body)
    if request.result is None:
        name = re.findall(r"Sort (\w+\.csv)", request.everything)[-1]
        return run(f"sort {request.attachment(name)} >/workspace/sorted.csv")(request)
    if "exit_code" in request.result:
        return export("/workspace/sorted.csv")(request)
    return "Sorted."


def sort_once(turn):
    """Gives a turn's milliseconds. The rows are new each time, so no old file can pass."""
    name = f"{secrets.token_hex(4)}.csv"
    rows = [f"{secrets.randbelow(10**12):012}\n".encode() for _ in range(100)]
    taken_ms, *outcome = turn(f"Sort {name}", [(name, b"".join(rows))])
    assert outcome == ["Sorted.", [("sorted.csv", b"".join(sorted(rows)))]], outcome
    return taken_ms


class StampedPosts(list):
    def append(self, post):
        super().append(post | {"arrived": time.perf_counter()})


def start_langbot(stack, home, model_url):
    """Gives a function that takes a turn as RunningChat does, and the pids of this side."""
    home.mkdir()
    website = stack.enter_context(Website())
    website.posts = defaultdict(StampedPosts)
    service = Service(Cubby(CUBBY, home), "--min-free-disk=0")
    service.port = BOX_PORT
    stack.enter_context(service)
    langbot = LangBot(home, service.token, marketplace_url=website.url)
    stack.callback(langbot.stop)
    langbot.start()
    until(langbot.box_is_available, "LangBot to find its Box runtime")
    runner = langbot.upload(BUILD / "cubby-agent.lbpkg")
    models = {"primary": langbot.add_model("instant", model_url), "fallbacks": []}
    bot = HttpBot(langbot, website, langbot.add_pipeline(runner, {"model": models}))
    chat = bot.chat()

    def turn(text, files):
        """The clock stops when the reply arrives, before LangBot has finished its records."""
        started = time.perf_counter()
        reply = chat.ask(text, files)
        return (bot.callbacks[-1]["arrived"] - started) * 1000, reply.text, reply.files

    return turn, [process.child.pid for process in (langbot.core, langbot.runtime, service)]


def measure(folder, rounds, warm_up):
    with ExitStack() as stack:
        model = stack.enter_context(ModelServer(sorter))
        their_turn, their_pids = start_langbot(stack, folder / "langbot", model.url)
        chat = stack.enter_context(running_chat(folder / "cubby", model.url))
        ours, theirs = [], []
        for _ in range(warm_up + rounds):
            theirs.append(sort_once(their_turn))
            time.sleep(0.2)  # LangBot works on after its reply.
            ours.append(sort_once(partial(chat.turn, deliveries=1)))
        assert len(model.requests) == 3 * len(ours + theirs)
        sizes = [memory_mib(*pids, field="VmRSS") for pids in ([chat.process.pid], their_pids)]
    times = [statistics.median(samples[warm_up:]) for samples in (ours, theirs)]
    job = "a turn (attach, exec, export) of a running `cubby chat`, against LangBot"
    report(job, *times, "ms", at_most=1 / 20)
    report(
        "the resident memory of all its processes, against LangBot's", *sizes, "MiB", at_most=1 / 20
    )
    print(CAVEAT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--warm-up", type=int, default=2)
    options = parser.parse_args()
    require_loopback_only()
    # Both sides keep their state on one disk, since LangBot's boxes may not mount from /dev/shm.
    with tempfile.TemporaryDirectory(prefix="cubby-bench-") as name:
        Path(name).chmod(0o755)
        measure(Path(name), options.rounds, options.warm_up)

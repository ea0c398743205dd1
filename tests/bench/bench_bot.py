"""`cubby bot` beside nanobot, on one Synapse and one instant model; and 200 chats at once."""

import argparse
import json
import os
import re
import secrets
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.bench.report import report
from tests.bench.running_chat import memory_mib
from tests.support.bot import Bot
from tests.support.build import CUBBY, Cubby
from tests.support.model_server import ModelServer, Reply, call
from tests.support.platforms import matrix
from tests.support.platforms.world import Chat, File, Person
from tests.support.service import eventually

PEER = "bot"

SETTLE_S = 5
AFTER_REPLY_S = 0.3  # Both bots have work left when their reply has arrived.


def instant(body):
    """Repeats the latest word that it was asked to, or sorts the attachment and exports that."""
    messages = body["messages"]
    if words := re.findall(r"Repeat (\w+)", json.dumps(messages)):
        return f"The word is {words[-1]}."
    steps = [
        Reply(calls=[call("exec", command="sort inbox/rows.csv >sorted.csv")]),
        Reply(calls=[call("export_box_files", paths=["/workspace/sorted.csv"])]),
        "Sorted.",
    ]
    return steps[sum(message["role"] == "tool" for message in messages)]


def cpu_ms(pid):
    """Of all its threads, ended ones too, by the kernel's CPU clock for that process."""
    return time.clock_gettime_ns(~pid << 3 | 2) / 1e6


def own_mib(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


@dataclass
class Side:
    world: matrix.World
    person: Person
    chat: Chat
    pid: int

    def turn(self):
        """Gives the milliseconds between the two events, by Synapse's clock, and the bot's CPU."""
        word, before = secrets.token_hex(6), cpu_ms(self.pid)
        asked = self.world.say(self.chat, self.person, f"Repeat {word}")
        time.sleep(AFTER_REPLY_S)  # Looking sooner would keep Synapse from the bot.
        answer = self.world.wait_text(self.chat, f"The word is {word}.")
        time.sleep(AFTER_REPLY_S)
        stamps = {one["event_id"]: one["origin_server_ts"] for one in self.world.events(self.chat)}
        return stamps[answer.id] - stamps[asked], cpu_ms(self.pid) - before


def start_cubby(stack, home, world, model):
    bot = Bot(Cubby(CUBBY, home), model, world.entry(allow=["*"]))
    return stack.enter_context(bot).child.pid


def start_nanobot(stack, home, world, model):
    venv = Path(os.environ["CUBBY_RIVAL"])
    login = {"homeserver": world.url, "userId": world.bot_id, "accessToken": world.token}
    login["deviceId"] = world.bot.call("GET", "/account/whoami")["device_id"]
    config = {
        "providers": {"custom": {"apiBase": model.url, "apiKey": "none"}},
        "agents": {"defaults": {"provider": "custom", "model": "test"}},
        "channels": {"matrix": login | {"enabled": True, "allowFrom": ["*"], "e2eeEnabled": False}},
    }
    (home / ".nanobot").mkdir()
    (home / ".nanobot/config.json").write_text(json.dumps(config))
    tokenizers = next(venv.glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers"))
    child = subprocess.Popen(
        [venv / "bin/nanobot", "gateway"],
        cwd=home,
        env={"HOME": str(home), "PATH": "/usr/bin:/bin", "TIKTOKEN_CACHE_DIR": str(tokenizers)},
        stdin=subprocess.DEVNULL,
        stdout=stack.enter_context((home / "log").open("w")),
        stderr=subprocess.STDOUT,
    )
    stack.callback(child.wait)
    stack.callback(child.kill)
    return child.pid


def start_side(stack, home: Path, synapse, model, start: Callable):
    """Returns once the bot has joined a private room."""
    home.mkdir()
    world = matrix.World(synapse)
    pid = start(stack, home, world, model)
    person = world.person("member")
    chat = world.private(person)
    eventually(lambda: world.membership(chat) == "join", 120)
    return Side(world, person, chat, pid)


def compare(folder, synapse, model, rounds, warm_up):
    with ExitStack() as stack:
        sides = [
            start_side(stack, folder / start.__name__, synapse, model, start)
            for start in (start_cubby, start_nanobot)
        ]

        def memory():
            time.sleep(SETTLE_S)
            return [memory_mib(side.pid, field="VmRSS") for side in sides]

        fresh = memory()
        turns = [[side.turn() for side in sides] for _ in range(warm_up + rounds)][warm_up:]
        used = memory()
    waits, cpus = (
        [statistics.median(pair[side][part] for pair in turns) for side in (0, 1)]
        for part in (0, 1)
    )
    report("`cubby bot` when idle, against nanobot", *fresh, "MiB", at_most=1 / 8)
    report("the same after the turns, with the chat's box", *used, "MiB", at_most=1 / 8)
    report("its CPU for a turn that only talks, against nanobot", *cpus, "ms", at_most=1 / 10)
    report("from a message to its reply on Synapse, against nanobot", *waits, "ms", at_most=1)


def crowd(home, synapse, model, count):
    """The bot is held still while people post, so that it meets all their messages together."""
    home.mkdir()
    world = matrix.World(synapse)
    with ExitStack() as stack:
        pid = start_cubby(stack, home, world, model)
        people = [world.person("member") for _ in range(count)]
        chats = [world.private(person) for person in people]
        rows = [[secrets.token_hex(32).encode() + b"\n" for _ in range(16000)] for _ in chats]
        eventually(
            lambda: len(world.bot.call("GET", "/joined_rooms")["joined_rooms"]) == count, 300
        )
        os.kill(pid, signal.SIGSTOP)
        try:
            for chat, person, own in zip(chats, people, rows, strict=True):
                world.say(chat, person, "Sort it", file=File("rows.csv", b"".join(own)))
        finally:
            os.kill(pid, signal.SIGCONT)
        right = 0
        for chat, own in zip(chats, rows, strict=True):
            world.wait(chat, lambda shown: shown.text == "Sorted.", 300)
            files = [shown.file for shown in world.replies(chat) if shown.file]
            right += files == [File("sorted.csv", b"".join(sorted(own)))]
        peak = own_mib(pid, "VmHWM")
    report(f"of {count} chats at once, those with their own file", right, count, "", at_least=1)
    report("the bot's peak memory for them, against 60 MiB", peak, 60, "MiB", at_most=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--warm-up", type=int, default=2)
    parser.add_argument("--chats", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="cubby-bench-") as name:
        top = Path(name)
        top.chmod(0o755)
        with matrix.server(top / "synapse") as server, ModelServer(instant) as model_server:
            if options.rounds:
                compare(top, server, model_server, options.rounds, options.warm_up)
            if options.chats:
                crowd(top / "crowd", server, model_server, options.chats)

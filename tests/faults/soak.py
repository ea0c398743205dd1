"""Many chats through one host, one plugin and one box service. docs/faults.md has the method."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests.faults import census
from tests.support.build import BUILD, CUBBY, SANITIZED, Cubby
from tests.support.chat import export, shell, use
from tests.support.service import Service

AT_ONCE = 8
VISIT_TURNS = 5
FILLING_ROUNDS = 5
LIMITS = ["--box-memory=64M", "--box-processes=48", "--box-disk=8M", "--min-free-disk=0"]

# It names every chat whose attachment this box has held, and counts the commands run in it.
JOB = (
    "cat inbox/in.txt >>seen; rm -r inbox/*;"
    " { tail -n1 seen; cut -d' ' -f1 seen | uniq; wc -l <seen; } >result.txt"
)
MISCHIEF = [
    "head -c 100M /dev/zero | tail -n1 >/dev/null",
    "for i in $(seq 80); do sleep 0.3 & done; wait",
    "head -c 8M /dev/urandom",
    "trap '' TERM; setsid sleep 30 & sleep 30",
    "setsid sleep 30 >/dev/null 2>&1 &",
    "kill -9 -1",
    "head -c 12M /dev/zero >junk",
    "mkfifo junk",
]


def request(chat, turn):
    """One chat in ten ends each visit badly; one in four has Agent runs."""
    replies = [shell(JOB), export("result.txt")]
    if chat % 10 == 3 and turn % VISIT_TURNS == VISIT_TURNS - 1:
        command = MISCHIEF[(chat // 10 + turn // VISIT_TURNS) % len(MISCHIEF)]
        replies.append(use("exec", command=command, timeout_sec=1))
        replies += [export("junk")] if "mkfifo" in command else []
        replies.append(shell("rm -f junk"))
    return {
        "chat": str(chat),
        "text": f"Turn {turn}",
        "agent": chat % 4 == 1,
        "attachments": [{"name": "in.txt", "data": f"{chat} {turn}\n"}],
        "replies": [*replies, "Done."],
    }


def mistake(chat, turn, outcome):
    """Takes the turn's files away, and says what is wrong with it, if anything."""
    texts = []
    for file in outcome.get("files", []):
        if "path" in file:
            texts.append((file["chat"], Path(file["path"]).read_text()))
            Path(file["path"]).unlink()
    wanted = [(str(chat), f"{chat} {turn}\n{chat}\n{turn + 1}\n")]
    if outcome["status"] != "completed" or texts != wanted:
        return f"chat {chat}, turn {turn}: {texts} {outcome}"
    return None


def visit_all(host, chats, turns, mistakes):
    """Each chat takes VISIT_TURNS turns, AT_ONCE chats at a time."""
    waiting, busy = list(range(chats)), 0

    def send(chat):
        print(json.dumps(request(chat, turns[chat])), file=host.stdin, flush=True)

    while waiting or busy:
        if waiting and busy < AT_ONCE:
            send(waiting.pop())
            busy += 1
            continue
        outcome = json.loads(host.stdout.readline())
        chat = int(outcome["chat"])
        mistakes += filter(None, [mistake(chat, turns[chat], outcome)])
        turns[chat] += 1
        if turns[chat] % VISIT_TURNS:
            send(chat)
        else:
            busy -= 1


def measure(processes):
    return {
        name: {
            "KiB": census.status(process.pid, "RssAnon"),
            "descriptors": len(census.descriptors(process.pid)),
        }
        for name, process in processes.items()
    }


def growth(samples):
    """Compares the last third with the middle one. In the first, histories and caches fill."""
    third = len(samples) // 3
    settled = third >= FILLING_ROUNDS and not SANITIZED
    print("" if settled else "memory is not judged: too few rounds, or a sanitizer")
    for name in samples[0]:
        for what, ratio, slack in (("KiB", 1.1, 1024), ("descriptors", 1, 8)):
            series = [sample[name][what] for sample in samples]
            before, after = max(series[-2 * third : -third]), max(series[-third:])
            print(f"{name}: {before} {what}, then {after}")
            if after > before * ratio + slack and (settled or what != "KiB"):
                yield f"the {name} grew from {before} to {after} {what}"


def start(stack, home, chats):
    cubby = Cubby(CUBBY, home)
    warm = max(AT_ONCE + 2, chats // 3)
    service = stack.enter_context(Service(cubby, *LIMITS, f"--max-warm-boxes={warm}"))
    env = service.env | {"CUBBY_LOG": "warning"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    arguments = [home / "host", home / "out", service.url, AT_ONCE]
    host = Cubby(BUILD / "bin/soak_host", home).start(*arguments, env=env, **pipes)
    stack.enter_context(host)
    stack.callback(host.kill)
    agent, address = BUILD / "lib/cubby-agent.so", host.stdout.readline().strip()
    plugin = stack.enter_context(cubby.start("run", agent, "--host", address, env=env))
    stack.callback(plugin.kill)
    return {"host": host, "plugin": plugin, "service": service.child}, service


def soak(home, chats, rounds):
    turns, mistakes, samples, started = Counter(), [], [], time.monotonic()
    with ExitStack() as stack:
        processes, service = start(stack, home, chats)
        groups = census.cgroups(processes["service"].pid)
        for _ in range(rounds):
            visit_all(processes["host"], chats, turns, mistakes)
            samples.append(measure(processes))
            held = (f"{n} {m['KiB']} KiB, {m['descriptors']} fds" for n, m in samples[-1].items())
            print(f"{turns.total():6} turns, {len(mistakes)} wrong:", "; ".join(held), flush=True)
        metrics = service.metrics()
        for what in ("limit_hits", "timeouts"):
            print(what, count := metrics[f"cubby_engine_{what}_total"])
            mistakes += [] if count else [f"no misbehaving command counted among the {what}"]
        processes["plugin"].terminate()
        processes["host"].stdin.close()
        mistakes += [f"the {n} failed" for n in ("plugin", "host") if processes[n].wait(60)]
    left = [*home.glob("out/*"), *home.glob("host/chat/spool/*"), *filter(Path.exists, groups)]
    mistakes += [*growth(samples), *(f"{path} is left" for path in left)]
    seconds = time.monotonic() - started
    print(f"{chats} chats, {turns.total()} turns in {seconds:.0f} s, {len(mistakes)} mistakes")
    return mistakes


if __name__ == "__main__":
    parser = argparse.ArgumentParser("tools/dev soak", description=__doc__)
    parser.add_argument("--chats", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=20, help=f"of {VISIT_TURNS} turns a chat")
    options = parser.parse_args()
    if options.rounds < 3 or options.chats < 14:
        parser.error(
            "it takes 3 rounds to judge growth, and 14 chats to meet a limit and a timeout"
        )
    with tempfile.TemporaryDirectory(prefix="cubby-soak-", dir="/dev/shm") as folder:
        sys.exit("\n".join(soak(Path(folder), options.chats, options.rounds)[:20]) or 0)

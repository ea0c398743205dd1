"""Ten times the usual history, output, files, boxes and concurrent runs, against the usual.

Each case is a context manager that starts Cubby afresh for one size. It gives a function that does
the work once, checks it and gives its milliseconds, and the pids whose memory counts. Memory is the
sum of the peaks of those processes and of all in their boxes.
"""

import argparse
import itertools
import json
import secrets
import statistics
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.bench.report import report, tmpfs_folder
from tests.bench.running_chat import memory_mib, running_chat
from tests.faults import soak
from tests.support.build import BUILD, CUBBY, Cubby
from tests.support.chat import export, shell
from tests.support.model_server import ModelServer, Reply, call
from tests.support.service import Service

EXPORTS_A_CALL = 20
TURNS_A_PAGE = 25


@contextmanager
def talk(home, turns, characters):
    """A turn of talk after so many others, of which the model must be shown one or two pages."""

    def count(body):
        server.requests.clear()
        return str(sum("A remark." in str(message["content"]) for message in body["messages"]))

    with ModelServer(count) as server, running_chat(home, server.url) as chat:
        said = itertools.count(1)

        def work():
            taken_ms, answer, _ = chat.turn("A remark. " * (characters // 10))
            assert min(next(said), TURNS_A_PAGE) <= int(answer) <= 2 * TURNS_A_PAGE + 1, answer
            return taken_ms

        for _ in range(turns):
            work()
        yield work, [chat.process.pid]


def history(home, turns):
    return talk(home, turns, characters=200)


def context(home, characters):
    return talk(home, TURNS_A_PAGE, characters)


@contextmanager
def output(home, size):
    def answer(body):
        if body["messages"][-1]["role"] == "tool":
            return f"exit {json.loads(body['messages'][-1]['content'])['exit_code']}"
        command = f"yes 'A line of a long log' | head -c {size}"
        return Reply(calls=[call("exec", command=command, timeout_sec=120)])

    with ModelServer(answer) as server, running_chat(home, server.url) as chat:

        def work():
            taken_ms, text, _ = chat.turn("Run it")
            assert text == "exit 0", text
            return taken_ms

        yield work, [chat.process.pid]


@contextmanager
def files(home, count):
    """A turn that takes so many files of 64 KiB in, and gives them all back."""
    attached = [(f"{number:03}.bin", secrets.token_bytes(64 << 10)) for number in range(count)]
    paths = [f"/workspace/{name}" for name, _ in attached]
    batches = [paths[start : start + EXPORTS_A_CALL] for start in range(0, count, EXPORTS_A_CALL)]
    steps = itertools.cycle(
        [
            lambda: Reply(calls=[call("exec", command="mv inbox/*.bin .")]),
            lambda: Reply(calls=[call("export_box_files", paths=batch) for batch in batches]),
            lambda: "Done.",
        ]
    )
    with ModelServer(lambda _body: next(steps)()) as server, running_chat(home, server.url) as chat:

        def work():
            taken_ms, text, returned = chat.turn("Send them back", attached, deliveries=count)
            assert (text, returned) == ("Done.", attached), (text, len(returned))
            return taken_ms

        yield work, [chat.process.pid]


@contextmanager
def chats(home, count, at_once):
    """A turn (attach, exec, export) in each of so many chats, which keep a warm box each."""
    home.mkdir()
    cubby, turns = Cubby(CUBBY, home), Counter()
    with ExitStack() as stack:
        flags = ["--min-free-disk=0", f"--max-warm-boxes={count}"]
        service = stack.enter_context(Service(cubby, *flags))
        env = service.env | {"CUBBY_LOG": "warning"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        host = Cubby(BUILD / "bin/soak_host", home).start(
            home / "host", home / "out", service.url, at_once, env=env, **pipes
        )
        stack.enter_context(host)
        address = host.stdout.readline().strip()
        plugin = cubby.start("run", BUILD / "lib/cubby-agent.so", "--host", address, env=env)
        stack.enter_context(plugin)
        stack.callback(plugin.terminate)

        def work():
            started = time.perf_counter()
            for first in range(0, count, at_once):
                for chat in range(first, first + at_once):
                    replies = [shell(soak.JOB), export("result.txt"), "Done."]
                    request = soak.request(chat, turns[chat]) | {"replies": replies}
                    print(json.dumps(request), file=host.stdin, flush=True)
                for _ in range(at_once):
                    outcome = json.loads(host.stdout.readline())
                    chat = int(outcome["chat"])
                    mistake = soak.mistake(chat, turns[chat], outcome)
                    assert not mistake, mistake
                    turns[chat] += 1
            return (time.perf_counter() - started) * 1000

        yield work, [host.pid, plugin.pid, service.child.pid]


def boxes(home, count):
    return chats(home, count, at_once=1)


def runs(home, count):
    return chats(home, count, at_once=count)


CASES = {
    "history": (history, 50, "a turn after {} turns of history"),
    "context": (context, 1500, "a turn after 25 messages of {} characters"),
    "output": (output, 5_000_000, "a turn whose command prints {} bytes"),
    "files": (files, 10, "a turn with {} files in and out"),
    "boxes": (boxes, 10, "a turn in each of {} warm boxes"),
    "runs": (runs, 6, "{} runs at once"),
}


def compare(case, sizes, rounds):
    """Gives the median milliseconds of each size, taken in turn, and the MiB of each."""
    with tmpfs_folder() as folder, ExitStack() as stack:
        sides = [stack.enter_context(case(Path(folder, str(size)), size)) for size in sizes]
        _warm_up, *samples = [[work() for work, _ in sides] for _ in range(1 + rounds)]
        peaks = [memory_mib(*pids, field="VmHWM") for _, pids in sides]
    return [statistics.median(times) for times in zip(*samples, strict=True)], peaks


def measure(name, rounds):
    case, usual, wording = CASES[name]
    times, peaks = compare(case, (10 * usual, usual), rounds)
    what = f"{wording.format(f'{10 * usual:,}')}, against {usual:,}"
    report(f"the time of {what}", *times, "ms", at_most=10)
    report(f"the peak memory of {what}", *peaks, "MiB", at_most=10)
    if case is output:
        _, peaks = compare(output, (500_000_000, 1), rounds=1)
        report("the peak memory with 500 MB of output, against 1 byte", *peaks, "MiB", at_most=1.2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", action="append", choices=CASES)
    options = parser.parse_args()
    for chosen in options.only or CASES:
        measure(chosen, options.rounds)

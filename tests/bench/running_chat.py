"""A `cubby chat` that stays running, for the benchmarks that time whole turns."""

import queue
import shlex
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.build import CUBBY, Cubby
from tests.support.processes import descendants


def memory_mib(*pids, field):
    """The sum of a field of /proc/PID/status over these processes and their descendants."""
    kib = 0
    for pid in (member for root in pids for member in (root, *descendants(root))):
        with suppress(OSError):
            rows = map(str.split, Path(f"/proc/{pid}/status").read_text().splitlines())
            kib += sum(int(row[1]) for row in rows if row[0] == f"{field}:")
    return kib / 1024


class RunningChat:
    def __init__(self, process, home):
        self.process, self.home = process, home
        self.deliveries = queue.SimpleQueue()
        threading.Thread(target=self.read_notes, daemon=True).start()

    def read_notes(self):
        for line in self.process.stderr:
            if line.startswith("delivered "):
                self.deliveries.put(line)
            elif line.startswith(("cubby: ", "  ! ")) and not line.startswith("cubby: info"):
                print(line, end="", file=sys.stderr)

    def turn(self, text, files=(), deliveries=0):
        """Attaches (name, bytes) pairs. Gives the milliseconds, the answer, and what came back.

        The clock runs until the answer and so many deliveries have come."""
        for name, content in files:
            (self.home / name).write_bytes(content)
        lines = [*(f"/attach {shlex.quote(name)}" for name, _ in files), text, ""]
        started = time.perf_counter()
        print("\n".join(lines), end="", file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        for _ in range(deliveries):
            self.deliveries.get(timeout=60)
        taken_ms = (time.perf_counter() - started) * 1000
        returned = []
        for path in sorted(self.home.glob("cubby-out/[!.]*")):
            returned.append((path.name, path.read_bytes()))
            path.unlink()
        return taken_ms, answer.rstrip("\n"), returned


@contextmanager
def running_chat(home, model_url):
    """Makes `home`, and keeps all of the chat's state there."""
    home.mkdir()
    flags = ["--model-url", model_url, "--model", "instant", "--min-free-disk", "0"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with Cubby(CUBBY, home).start("chat", *flags, text=True, **pipes) as process:
        try:
            yield RunningChat(process, home)
        finally:
            process.stdin.close()
            status = process.wait(60)
    assert status == 0

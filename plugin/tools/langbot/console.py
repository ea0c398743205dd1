"""A lasting program in LangBot's box, and its output.

It speaks as box/toolset/workbench/console.h says.
"""

from __future__ import annotations

import contextlib
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path
from typing import Any

from screen import Screen

SAVED = Path("@OUTPUT_FOLDER@")
END_CHARS = 15000
END_BYTES = 4 * END_CHARS
MAX_SAVED_BYTES = 8 << 20
MAX_SAVED_FILES = 8
MAX_REPORT_BYTES = 9 << 20
MARK = re.compile(rb"\x1ecubby-done\x1f(\d+)\x1e")
MARK_START = re.compile(rb"\x1e[-a-z]{0,10}(\x1f\d{0,20})?\Z")
JOB_VARIABLE = "CUBBY_COMMAND"


def text_of(data: bytes | bytearray) -> str:
    return data.decode(errors="replace").replace("\r\n", "\n")


class Transcript:
    """What one call printed: its start and its end, and its first 8 MiB in a file if it is long."""

    def __init__(self) -> None:
        self.screen = Screen()
        self.head = self.tail = b""
        self.size = 0
        self.path = SAVED / f"out-{os.urandom(6).hex()}"
        self.saved = 0

    def add(self, data: bytes) -> None:
        if settled := self.screen.add(data):
            self.keep(settled)

    def keep(self, data: bytes) -> None:
        if self.size + len(data) > 2 * END_CHARS:
            self.save(data if self.size > 2 * END_CHARS else self.head + data)
        self.head += data[: END_BYTES - len(self.head)]
        self.tail = (self.tail + data)[-END_BYTES:]
        self.size += len(data)

    def save(self, data: bytes) -> None:
        if self.saved >= MAX_SAVED_BYTES or self.saved < self.size > 2 * END_CHARS:
            return  # It is full, or a part could not be saved.
        with contextlib.suppress(OSError):
            if not self.saved:
                SAVED.mkdir(mode=0o700, exist_ok=True)
                for old in sorted(SAVED.glob("out-*"), key=os.path.getmtime)[: 1 - MAX_SAVED_FILES]:
                    old.unlink()
            if shutil.disk_usage(SAVED).free > 2 * MAX_SAVED_BYTES:
                with self.path.open("ab") as file:
                    self.saved += file.write(data)

    def latest(self, chars: int) -> str:
        return text_of((self.tail + self.screen.text)[-4 * chars :])[-chars:]

    def finish(self, notices: list[str]) -> dict[str, Any]:
        self.keep(bytes(self.screen.text))
        rest = self.size - len(self.head)
        text = text_of(self.head + (self.tail[-rest:] if rest else b""))
        if len(text) <= 2 * END_CHARS and rest <= END_BYTES:
            return {"truncated": False, "content": text}
        head, tail = text[:END_CHARS], text[-END_CHARS:]
        dropped = self.size - len((head + tail).encode())
        part = "All of it is" if self.saved == self.size else "Its start is"
        where = f". {part} in {self.path} for a while." if self.saved else ", and was not kept."
        notices.append(f"Long output was cut{where}")
        return {"truncated": True, "content": f"{head}\n... [{dropped} bytes dropped] ...\n{tail}"}


def processes() -> dict[int, list[str]]:
    """The fields of each process's status, from its state on."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            found[int(path.parent.name)] = (
                path.read_text(errors="replace").rpartition(")")[2].split()
            )
    return found


class Console:
    """Takes over `output`, the descriptor on which `process` prints, and the request channel."""

    def __init__(self, process: subprocess.Popen[bytes], output: int, channel: socket.socket):
        self.process, self.output, self.channel = process, output, channel
        self.changed = threading.Condition()
        self.transcript = Transcript()
        self.answered: Transcript | None = (
            None  # Ends at the mark; what follows is the next call's.
        )
        self.number = 0
        self.running = self.ended = False
        self.report = b""
        self.token = ""
        self.earlier: set[int] = set()
        threading.Thread(target=self.pump, daemon=True).start()

    def pump(self) -> None:
        held = b""
        last_reads = 32  # A job in the background can keep the output open after the end.
        with self.channel.makefile("rb") as reports, contextlib.suppress(OSError):
            while last_reads := last_reads - (self.process.poll() is not None):
                if not select.select([self.output], [], [], 0.02 if self.running else 1)[0]:
                    continue
                if not (data := os.read(self.output, 64 << 10)):
                    break
                held = self.sift(held + data, reports)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        self.process.kill()
        self.process.wait()
        with self.changed:
            self.running, self.ended = False, True
            self.changed.notify_all()

    def sift(self, data: bytes, reports: Any) -> bytes:
        """Gives back an end that may be the start of a mark."""
        *pieces, last = MARK.split(data)
        unfinished = MARK_START.search(last, max(len(last) - 40, 0))
        held = unfinished[0] if unfinished else b""
        for index, piece in enumerate([*pieces, last[: len(last) - len(held)]]):
            if index % 2 == 0:
                with self.changed:
                    self.transcript.add(piece)
            elif self.running and int(piece) == self.number:
                report = self.read_report(reports)
                with self.changed:
                    self.answered, self.transcript = self.transcript, Transcript()
                    self.report, self.running = report, False
                    self.changed.notify_all()
        return held

    def read_report(self, reports: Any) -> bytes:
        """Those of earlier requests are dropped."""
        report = bytearray()
        while (ready := reports.peek()) and len(report) < MAX_REPORT_BYTES:
            report += reports.read(ready.find(b"\0") + 1 or len(ready))
            if report.endswith(b"\0"):
                number, _, rest = bytes(report[:-1]).partition(b" ")
                if number == b"%d" % self.number:
                    return rest
                report.clear()
        raise BrokenPipeError

    def begin(self) -> dict[str, str]:
        """Gives the variables that tell the next request's processes from those of earlier ones."""
        self.number += 1
        self.running, self.report, self.token = not self.ended, b"", os.urandom(8).hex()
        self.earlier = self.children()
        return {JOB_VARIABLE: self.token}

    def send(self, request: bytes) -> None:
        with contextlib.suppress(OSError):  # A program that has died says why in its output.
            self.channel.sendall(request)

    def wait(self, seconds: float, stop: threading.Event | None = None) -> bool:
        with self.changed:
            self.changed.wait_for(lambda: not self.running or (stop and stop.is_set()), seconds)
            return not self.running

    def take(self) -> Transcript:
        with self.changed:
            taken, self.answered = self.answered, None
            if not taken:
                taken, self.transcript = self.transcript, Transcript()
            return taken

    def children(self) -> set[int]:
        return {pid for pid, status in processes().items() if int(status[1]) == self.process.pid}

    def signal_foreground(self, number: int, spare_shell: bool) -> None:
        group = self.process.pid
        with contextlib.suppress(OSError):
            group = os.tcgetpgrp(self.output) or group
        if not (spare_shell and os.isatty(self.output) and group == self.process.pid):
            with contextlib.suppress(OSError):
                os.killpg(group, number)

    def kill_what_it_started(self) -> None:
        mark = f"{JOB_VARIABLE}={self.token}".encode()
        new = self.children() - self.earlier
        for pid in processes():
            with contextlib.suppress(OSError):
                if pid in new or mark in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                    os.kill(pid, signal.SIGKILL)

    def interrupt(self, stopping: bool) -> bool:
        """Ends the request. True if SIGINT was not enough."""
        killed = False
        steps = (signal.SIGINT, 1, 0.3), (signal.SIGINT, 3, 0.5), (signal.SIGKILL, 3, 0.5)
        for step, (number, patience, haste) in enumerate(steps):
            if self.running:
                killed = number == signal.SIGKILL
                # The first spares the shell: SIGINT can kill it just as it ends a request.
                self.signal_foreground(number, spare_shell=step == 0)
                self.wait(haste if stopping else patience)
        if stopping:
            self.kill_what_it_started()
        if not self.wait(0.2):
            self.process.kill()
            self.wait(3)
        return killed

    def close(self) -> None:
        os.close(self.output)
        self.channel.close()

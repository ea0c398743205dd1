"""The keeper's process. Each call is a job on its own thread, which any later call may follow."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import socket
import tempfile
import threading
from collections import deque
from typing import Any

from sessions import Python, Session, Shell

FIRST_BYTES = 2700
LATEST_CHARS = 1500
MAX_WAIT_SEC = 100  # LangBot ends a command after 120, and an interruption takes up to 15.
MAX_JOBS = 4
MAX_ANSWERS = 4


class Job:
    def __init__(self, session: Session, call: dict[str, Any]) -> None:
        self.session = session
        self.stop = threading.Event()
        self.result: dict[str, Any] = {}
        self.thread = threading.Thread(target=self.run, args=(call,), daemon=True)
        self.thread.start()

    def run(self, call: dict[str, Any]) -> None:
        try:
            self.result = self.session.call(call, self.stop)
        except Exception as error:
            self.result = {"ok": False, "error": f"the {self.session.name} failed: {error}"}

    def follow(self, seconds: float, stop: bool) -> dict[str, Any]:
        if stop:
            self.stop.set()
        if stop and self.session.started:
            with self.session.console.changed:
                self.session.console.changed.notify_all()
        self.thread.join(15 if stop else seconds)
        if self.result:
            return self.result
        latest = (
            self.session.console.transcript.latest(LATEST_CHARS) if self.session.started else ""
        )
        return {"ok": True, "status": "running", "content": latest}


shell = Shell()
sessions = {"shell": shell, "python": Python(shell)}
jobs: dict[str, Job] = {}
answers: deque[str] = deque()  # A call that was given up leaves its file.
forestalled: deque[str] = deque(maxlen=MAX_JOBS)  # A stop can overtake its job's start.


def zone_of(name: str, offset_s: int) -> str:
    """An image may have no zone files, and every program would then take a zone's name for UTC."""
    if name == "UTC" or os.path.exists(f"/usr/share/zoneinfo/{name}"):
        return name
    hours, minutes = divmod(abs(offset_s) // 60, 60)
    east, west = "+-" if offset_s >= 0 else "-+"
    return f"<{east}{hours:02}{minutes:02}>{west}{hours}:{minutes:02}"


def seconds_in(call: dict[str, Any], name: str, default: int, most: int) -> int:
    given = call.get(name)
    return min(given if isinstance(given, int) and given >= 0 else default, most)


def answer(request: dict[str, Any], lasts: bool) -> dict[str, Any]:
    asked = request.get("job") or {}
    name, waits_it_out = asked.get("name", ""), not asked or not lasts
    # LangBot's own runtime runs one command at a time, so a long wait would hold up a stop.
    most = MAX_WAIT_SEC if socket.gethostname() == "box" else 1
    if not jobs:
        most = 0  # This process descends from the first call's command, and dies if that is killed.
    seconds = MAX_WAIT_SEC + 15 if waits_it_out else seconds_in(asked, "wait_sec", 0, most)
    if asked.get("stop") and name not in jobs:
        forestalled.append(name)
    if name in forestalled:
        return {"ok": False, "status": "stopped"}
    if call := request.get("parameters"):
        call["variables"] = {"TZ": zone_of(request["zone"], request["zone_offset_s"])}
        call["wait_sec"] = seconds_in(call, "wait_sec", 5, MAX_WAIT_SEC)
        longest = MAX_WAIT_SEC if waits_it_out else 86400
        own = seconds_in(call, "timeout_sec", 120, longest) or 120
        call["timeout_sec"] = min(asked.get("limit_sec") or own, longest)
        if not lasts:
            call["blocking"] = True
        jobs.pop(name, None)
        jobs[name] = Job(sessions[request["tool"]], call)
        for old in list(jobs)[:-MAX_JOBS]:
            if jobs[old].result:
                del jobs[old]
    if name not in jobs:
        return {"ok": False, "status": "lost"}
    result = jobs[name].follow(seconds, bool(asked.get("stop")))
    if not lasts:
        return result | {"notice": "In this box only files last until the next call."}
    return result


def pack(result: dict[str, Any]) -> bytes:
    data = json.dumps(result, ensure_ascii=False).encode(errors="replace")
    path = ""
    if len(data) > FIRST_BYTES:
        with tempfile.NamedTemporaryFile(delete=False) as file:
            file.write(data)
            path = file.name
        answers.append(path)
        if len(answers) > MAX_ANSWERS:
            with contextlib.suppress(OSError):
                os.unlink(answers.popleft())
    return f"{len(data)} {path}\n".encode() + base64.b64encode(data[:FIRST_BYTES])


def reply(line: socket.socket, lasts: bool) -> None:
    with line, line.makefile("rb") as stream, contextlib.suppress(OSError):
        line.sendall(pack(answer(json.loads(stream.read()), lasts)))


def serve(listener: socket.socket, lasts: bool) -> None:
    while True:
        threading.Thread(target=reply, args=(listener.accept()[0], lasts), daemon=True).start()

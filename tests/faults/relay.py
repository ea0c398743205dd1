"""Stands in an RPC connection, names each step that passes, and lets a fault strike at one."""

import socket
import threading
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import msgpack
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect
from websockets.sync.server import serve

OPTIONS = {"subprotocols": ["cubby.msgpack.v1"], "max_size": None, "compression": None}
GONE = (OSError, EOFError, WebSocketException)
STREAMS = ("invoke_llm_stream", "export")

# How many deltas there are depends on timing.
EVENTS = ("tool.call.started", "tool.call.completed", "message.completed", "run.completed")


class Step(NamedTuple):
    """The moment before a call or an event arrives, or after a call is served, before its reply."""

    link: str
    name: str
    number: int
    moment: str

    def __str__(self):
        return f"{self.moment} {self.link}:{self.name}#{self.number}"


class Passage(NamedTuple):
    """A frame at a step. It goes on only if `forward` is called."""

    step: Step
    frame: dict
    line: "Line"
    target: object

    def forward(self):
        self.target.send(msgpack.packb(self.frame))

    def refuse(self):
        reply = {"seq_id": self.frame["seq_id"], "code": 1, "message": "injected", "data": {}}
        self.line.caller.send(msgpack.packb(reply))


class Line:
    """One connection, between the side that dialled and makes the calls, and the server."""

    def __init__(self, relay, caller, server):
        self.relay, self.caller, self.server = relay, caller, server
        self.pending = {}

    def drop(self):
        for end in (self.caller, self.server):
            with suppress(OSError):
                end.socket.shutdown(socket.SHUT_RDWR)

    def step_of_caller(self, frame):
        action = frame.get("action")
        if action is None:
            kind = (frame.get("data") or {}).get("type")
            return self.relay.next_step(kind) if kind in EVENTS else None
        if action.startswith("__") or action == "register_plugin":
            return None
        self.pending[frame["seq_id"]] = step = self.relay.next_step(action)
        return step

    def step_of_server(self, frame):
        if frame.get("action") == "run_runner":
            self.relay.on_run(frame["data"]["context"])
        step = None if "action" in frame else self.pending.get(frame["seq_id"])
        if not step or (
            step.name in STREAMS and not frame["code"] and frame["chunk_status"] != "end"
        ):
            return None
        return self.pending.pop(frame["seq_id"])._replace(moment="after")

    def pump(self, source, target, step_of):
        with suppress(*GONE):
            for message in source:
                frame = msgpack.unpackb(message)
                passage = Passage(step_of(frame), frame, self, target)
                if passage.step:
                    self.relay.on_step(passage)
                else:
                    passage.forward()
        self.drop()


class Relay:
    """Set `url` and `token` to the server's. Callers dial `address`, with any token."""

    def __init__(self, link, on_step, on_run=None):
        self.link, self.on_step, self.on_run = link, on_step, on_run
        self.url = self.token = None
        self.counts, self.lines = Counter(), set()
        self.listener = serve(self.carry, "127.0.0.1", 0, **OPTIONS)
        self.address = f"ws://127.0.0.1:{self.listener.socket.getsockname()[1]}"

    def next_step(self, name):
        self.counts[name] += 1
        return Step(self.link, name, self.counts[name], "before")

    def carry(self, caller):
        headers = {"Authorization": f"Bearer {self.token}"}
        with (
            suppress(*GONE),
            connect(self.url, additional_headers=headers, proxy=None, **OPTIONS) as server,
        ):
            line = Line(self, caller, server)
            self.lines.add(line)
            back = threading.Thread(target=line.pump, args=(server, caller, line.step_of_server))
            back.start()
            line.pump(caller, server, line.step_of_caller)
            back.join()
            self.lines.remove(line)

    def __enter__(self):
        threading.Thread(target=self.listener.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.listener.shutdown()

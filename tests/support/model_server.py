"""An OpenAI-compatible model server on loopback, whose every reply comes from a Python callable.

def answer(body):
    if body["messages"][-1]["role"] == "tool":
        return "Done."
    return Reply(calls=[call("exec", command="pwd")])

with ModelServer(answer) as server:
    ...  # server.url, then server.requests
"""

import contextlib
import json
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


@dataclass
class Reply:
    """A completion, streamed if the request asks for that. `fields` go into the message."""

    text: str = ""
    calls: list[Json] = field(default_factory=list)
    fields: Json = field(default_factory=dict)
    finish: str | None = None


@dataclass
class Refusal:
    """An HTTP error. A `body` that is not bytes is sent as JSON."""

    status: int
    body: Json | bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Raw:
    """A 200 with these pieces as its body, each sent as it is made. `cut` drops the connection."""

    pieces: Iterable[bytes]
    content_type: str = "text/event-stream"
    cut: bool = False


Answer = str | Reply | Refusal | Raw


def call(name: str, /, **arguments: Any) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}


def event(delta: Json, finish: str | None = None) -> bytes:
    """One server-sent event with a chunk of one choice."""
    return _data({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})


def in_order(*answers: Answer) -> Callable[[Json], Answer]:
    """Gives one answer a request, and a 400 when they are used up."""
    rest = iter(answers)
    return lambda _body: next(rest, Refusal(400, b"the test has no answer left"))


def _envelope(kind: str, members: Json) -> bytes:
    whole = {"id": "chatcmpl-1", "object": kind, "created": 0, "model": "test", **members}
    return json.dumps(whole).encode()


def _data(members: Json) -> bytes:
    return b"data: " + _envelope("chat.completion.chunk", members) + b"\n\n"


def _chunk(piece: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(piece), piece)


def _spell(reply: Reply, streamed: bool) -> Raw:
    finish = reply.finish or ("tool_calls" if reply.calls else "stop")
    if not streamed:
        message = {"role": "assistant", "content": reply.text, **reply.fields}
        if reply.calls:
            message["tool_calls"] = reply.calls
        choice = {"index": 0, "message": message, "finish_reason": finish}
        body = _envelope("chat.completion", {"choices": [choice], "usage": USAGE})
        return Raw([body], "application/json")

    def events() -> Iterator[bytes]:
        yield event({"role": "assistant", **reply.fields})
        middle = len(reply.text) // 2
        for piece in filter(None, (reply.text[:middle], reply.text[middle:])):
            yield event({"content": piece})
        for index, one in enumerate(reply.calls):
            yield event({"tool_calls": [{"index": index, **one}]})
        yield event({}, finish)
        yield _data({"choices": [], "usage": USAGE})

    return Raw(events())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "ModelServer"

    def do_GET(self) -> None:
        page = self.server.pages.get(self.path)
        self._refuse(Refusal(404) if page is None else Refusal(200, page))

    def do_POST(self) -> None:
        # Strict, as real servers are: the body must be UTF-8.
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.server.requests.append(body)
        self.server.headers.append({name.lower(): text for name, text in self.headers.items()})
        self.server.peers.append(self.client_address)
        known = self.path.partition("?")[0] in self.server.routes
        answer = self.server.answer(body) if known else Refusal(404, b"no such page")
        if isinstance(answer, Refusal):
            self._refuse(answer)
        elif isinstance(answer, Raw):
            self._send(answer)
        else:
            reply = Reply(answer) if isinstance(answer, str) else answer
            streamed = bool(body.get("stream"))
            self._send(_spell(reply, streamed), b"data: [DONE]\n\n" if streamed else b"")

    def _refuse(self, refusal: Refusal) -> None:
        body = refusal.body
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(refusal.status)
        headers = {"Content-Type": "application/json", "Content-Length": str(len(data))}
        for name, text in (headers | refusal.headers).items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(data)

    def _send(self, raw: Raw, last: bytes = b"") -> None:
        """`last` goes with the body's end, for which a client that has read it hardly waits."""
        self.send_response(200)
        self.send_header("Content-Type", raw.content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in filter(None, raw.pieces):
            self.wfile.write(_chunk(piece))
        if raw.cut:
            self.close_connection = True
        else:
            self.wfile.write((_chunk(last) if last else b"") + _chunk(b""))

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_arguments: Any, **_keywords: Any) -> None:
        pass


class ModelServer(ThreadingHTTPServer):
    """Serves within a `with` block. Each request has a thread, so `answer` may block."""

    request_queue_size = 128

    def __init__(self, answer: Callable[[Json], Answer]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.routes = {"/v1/chat/completions"}  # Where it answers. Other dialects need `Raw`.
        self.pages: dict[str, Json] = {}  # What a GET finds.
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[Json] = []
        self.headers: list[dict[str, str]] = []
        self.peers: list[tuple[str, int]] = []
        self.closing = threading.Event()  # For an answer that waits until the test is over.

    def __enter__(self) -> "ModelServer":
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()

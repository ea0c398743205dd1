"""Stands between the bot and a platform, over HTTP or WebSocket, and spoils the connection.

with Relay(world.url) as relay, Bot(cubby, model, world.entry(url=relay.url)):
    relay.lose_answer(lambda request: b"Done" in request.body)
    ...  # relay.cut(), relay.refuse(), relay.silence(), relay.restore(), relay.requests

It also serves as an HTTP proxy, which takes every request to the same server.
"""

import json
import re
import socket
import struct
import threading
from contextlib import suppress
from itertools import cycle
from typing import NamedTuple
from urllib.parse import urlsplit

GONE = (OSError, EOFError)


class Request(NamedTuple):
    name: str  # "POST /path?query", or the `action` of a WebSocket's call.
    body: bytes


class Passage(NamedTuple):
    """A whole message that is about to go on. An event is one that nobody asked for."""

    moment: str  # "request", "answer" or "event"
    request: Request | None
    body: bytes


def exactly(stream, size):
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def read_head(stream):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += stream.readline() or exactly(stream, 1)
    return head


def read_body(stream, head):
    """Gives its bytes as they came, and what they hold."""
    if length := re.search(rb"(?im)^content-length: *(\d+)", head):
        return (exactly(stream, int(length[1])),) * 2
    if not re.search(rb"(?im)^transfer-encoding: *chunked", head):
        return (stream.read() if re.match(rb"HTTP/\S+ (?!1|204|304)", head) else b"",) * 2
    raw, body, size = bytearray(), bytearray(), None
    while size != 0:
        line = stream.readline() or exactly(stream, 1)
        size = int(line, 16)
        piece = exactly(stream, size + 2)
        raw += line + piece
        body += piece[:size]
    return bytes(raw), bytes(body)


def read_frame(stream):
    """Gives its bytes as they came, and what they hold."""
    head = exactly(stream, 2)
    size = head[1] & 127
    if size >= 126:
        head += exactly(stream, 2 if size == 126 else 8)
        size = int.from_bytes(head[2:])
    mask = exactly(stream, 4 * (head[1] >> 7))
    data = exactly(stream, size)
    plain = bytes(a ^ b for a, b in zip(data, cycle(mask))) if mask else data
    return head + mask + data, plain


def members(body):
    with suppress(ValueError):
        return value if isinstance(value := json.loads(body), dict) else {}
    return {}


class Line:
    """One connection of the bot's, and ours to the server."""

    def __init__(self, relay, bot):
        self.relay, self.bot, self.server = relay, bot, socket.socket()
        self.silent = relay.state == "silent"
        self.calls = {}

    def cut(self):
        for end in (self.bot, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def forward(self, target, raw, passage=None):
        verdict = self.relay.judge(passage) if passage and not self.silent else True
        if verdict is False:
            self.cut()
            raise EOFError
        if not self.silent:
            target.sendall(verdict if isinstance(verdict, bytes) else raw)

    def carry(self):
        with self.bot, self.server, suppress(*GONE):
            self.server.connect(self.relay.target)
            for end in (self.bot, self.server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self.bot.makefile("rb") as asked, self.server.makefile("rb") as answered:
                while not self.exchange(asked, answered):
                    pass
                back = threading.Thread(target=self.pump, args=(answered, self.bot), daemon=True)
                back.start()
                self.pump(asked, self.server)
                back.join()
        self.relay.lines.discard(self)

    def exchange(self, asked, answered):
        """One request and its answer. Gives whether the line is a WebSocket now."""
        head = read_head(asked)
        method, target, rest = head.split(b" ", 2)
        if method == b"CONNECT" or not target.startswith(b"/"):
            self.relay.proxied.append(target.decode())
        if method == b"CONNECT":
            self.forward(self.bot, b"HTTP/1.1 200 OK\r\n\r\n")
            return False
        target = re.sub(rb"^http://[^/]*", b"", target)
        raw, body = read_body(asked, head)
        request = Request(f"{method.decode()} {target.decode()}", body)
        raw = b" ".join((method, target, rest)) + raw
        self.forward(self.server, raw, Passage("request", request, body))
        if not self.silent:
            head = read_head(answered)
            raw, body = read_body(answered, head)
            self.forward(self.bot, head + raw, Passage("answer", request, body))
        while self.silent:
            exactly(asked, 1)
        if re.match(rb"HTTP/1.0 [^1]", head) or re.search(rb"(?im)^connection: *close", head):
            raise EOFError
        return bool(re.match(rb"HTTP/\S+ 101", head))

    def passage(self, target, body):
        said = members(body)
        echo = json.dumps(said.get("echo"))
        if target is self.server:
            self.calls[echo] = request = Request(said.get("action", ""), body)
            return Passage("request", request, body)
        request = self.calls.pop(echo, None) if "echo" in said else None
        return Passage("answer" if request else "event", request, body)

    def pump(self, source, target):
        whole = body = b""
        with suppress(*GONE):
            while True:
                raw, plain = read_frame(source)
                if raw[0] & 8:  # A ping, a pong or a close.
                    self.forward(target, raw)
                    continue
                whole, body = whole + raw, body + plain
                if raw[0] & 128:
                    self.forward(target, whole, self.passage(target, body))
                    whole = body = b""
        if target is self.server or not self.silent:
            self.cut()


class Relay:
    """`watch` is given each Passage, and may block.

    If it gives False, that line is cut. If it gives bytes, they go on in the message's place.
    """

    def __init__(self, url, watch=lambda _passage: True):
        parts = urlsplit(url)
        self.target, self.watch = (parts.hostname, parts.port), watch
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.url = parts._replace(netloc=self.address).geturl()
        self.state, self.lines, self.lock = "open", set(), threading.Lock()
        self.connections = 0  # How many the bot has made, refused ones too.
        self.requests = []  # That went on to the server.
        self.proxied = []  # What it was asked for as a proxy.
        self.to_lose = []

    def cut(self):
        """Closes the connections that are open."""
        for line in self.lines.copy():
            line.cut()

    def refuse(self):
        """Closes all connections, new ones too, until `restore`."""
        with self.lock:
            self.state = "refusing"
            self.cut()

    def silence(self):
        """Connections stay open and never carry anything again. So do new ones, until `restore`."""
        with self.lock:
            self.state = "silent"
            for line in self.lines.copy():
                line.silent = True

    def restore(self):
        self.state = "open"

    def lose_answer(self, test):
        """The next request that passes `test` is served, and its line is cut before the answer.

        Gives an event that is set then.
        """
        self.to_lose.append((test, lost := threading.Event()))
        return lost

    def judge(self, passage):
        with self.lock:
            for test, lost in self.to_lose if passage.moment == "answer" else ():
                if not lost.is_set() and test(passage.request):
                    lost.set()
                    return False
        verdict = self.watch(passage)
        if verdict is not False and passage.moment == "request":
            self.requests.append(passage.request)
        return verdict

    def serve(self):
        with suppress(OSError):
            while True:
                bot, _ = self.listener.accept()
                with self.lock:
                    self.connections += 1
                    if self.state == "refusing":
                        bot.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                        bot.close()
                    else:
                        self.lines.add(line := Line(self, bot))
                        threading.Thread(target=line.carry, daemon=True).start()

    def __enter__(self):
        threading.Thread(target=self.serve, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.refuse()

"""Stands between `cubby chat` and the model's server: keeps what passes, and counts its tokens."""

import contextlib
import json
import re
import threading
import urllib.error
import urllib.request
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

HOP_HEADERS = {"host", "content-length", "connection", "accept-encoding", "expect"}


@dataclass
class Call:
    request: dict
    reply: str = ""

    def _count(self, names):
        return max(map(int, re.findall(rf'"(?:{names})":\s*(\d+)', self.reply)), default=0)

    @property
    def tokens(self):
        return (
            self._count("prompt_tokens|input_tokens"),
            self._count("completion_tokens|output_tokens"),
        )


class Relay(ThreadingHTTPServer):
    """Adds `fields` to each request for an answer, and refuses those beyond `calls_left`."""

    def __init__(self, url, fields):
        super().__init__(("127.0.0.1", 0), Handler)
        parts = urlsplit(url)
        self.origin = f"{parts.scheme}://{parts.netloc}"
        self.url = f"http://127.0.0.1:{self.server_port}{parts.path}"
        self.fields, self.calls, self.calls_left = fields, [], 0
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.forward(None, Call({}))

    def do_POST(self):
        relay = self.server
        call = Call(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        asks = self.path.endswith(("/completions", "/responses", "/messages"))
        if asks and "_debug_render_only" not in call.request:  # Ollama's check of the size.
            if relay.calls_left == 0:
                return self.send_error(403, "This turn has used up its model calls")
            relay.calls_left -= 1
            relay.calls.append(call)
            call.request |= relay.fields
        return self.forward(json.dumps(call.request).encode(), call)

    def forward(self, body, call):
        headers = {k: v for k, v in self.headers.items() if k.lower() not in HOP_HEADERS}
        request = urllib.request.Request(self.server.origin + self.path, body, headers)
        try:
            response = urllib.request.urlopen(request)
        except urllib.error.HTTPError as refusal:
            response = refusal
        except OSError as error:
            self.send_error(502, f"The model's server did not answer: {error}")
            return
        with response, contextlib.suppress(OSError):
            self.send_response(response.status)
            self.send_header("Content-Type", response.headers.get("Content-Type", "text/plain"))
            self.end_headers()
            for line in response:
                call.reply += line.decode(errors="replace")
                self.wfile.write(line)

"""Chromium, and the DevTools protocol over its pipes."""

import contextlib
import json
import os
import select
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

MAX_MESSAGE_BYTES = 64 << 20

FLAGS = [
    "--remote-debugging-pipe",
    "--no-sandbox",  # The box is the sandbox, and allows no namespaces inside it.
    "--no-zygote",
    "--no-first-run",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-site-isolation-trials",  # Keeps a page's frames in one process, and in one tree.
    "--disable-smooth-scrolling",
    "--window-size=1280,720",
]


class Failure(Exception):
    """Something that the caller is told, after which the browser goes on."""


class Late(Failure):
    """The page took longer than it was allowed."""


class Interrupted(Exception):
    """SIGINT came. Only a wait raises this, so no message is ever left half read."""


def proxy_flags() -> list[str]:
    flags = []
    if proxy := os.environ.get("https_proxy"):  # noqa: SIM112
        direct = "<-loopback>;localhost;127.0.0.1;[::1]"
        flags += [f"--proxy-server={proxy}", f"--proxy-bypass-list={direct}"]
    if pin := os.environ.get("CUBBY_PROXY_PIN"):
        flags.append(f"--ignore-certificate-errors-spki-list={pin}")
    return flags


class Devtools:
    """Every wait ends at `deadline`, on the monotonic clock."""

    def __init__(self, on_event: Callable[[str, Json, str], None]) -> None:
        self.on_event = on_event
        self.deadline = 0.0
        self.last_id = 0
        self.replies: dict[int, Json | None] = {}
        self.unread = bytearray()
        self.interruptible = False
        self.signals, ring = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
        signal.signal(signal.SIGINT, lambda *_: None)
        profile = f"--user-data-dir={tempfile.mkdtemp(prefix='browser-')}"
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        # In a session of its own, so that interrupting a step does not end it.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec chromium-headless-shell "$@" 3<&0 4>&1 >&2 </dev/null', "sh"]
            + [*FLAGS, *proxy_flags(), profile, "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            start_new_session=True,
        )
        assert self.process.stdin and self.process.stdout
        self.to_browser, self.from_browser = self.process.stdin, self.process.stdout.fileno()
        threading.Thread(target=self.end_with_browser, daemon=True).start()

    def end_with_browser(self) -> None:
        status = self.process.wait()
        self.log.seek(max(0, self.log.seek(0, os.SEEK_END) - 1000))
        print(f"Chromium ended with status {status}.", self.log.read().decode(errors="replace"))
        os._exit(1)

    def allow(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds

    def heed_one_interrupt(self) -> None:
        """Those that came before now were meant for an earlier request."""
        with contextlib.suppress(BlockingIOError):
            os.read(self.signals, 1 << 16)
        self.interruptible = True

    def post(self, method: str, session: str = "", **params: Any) -> int:
        """Sends a command whose reply nobody waits for."""
        self.last_id += 1
        message = {"id": self.last_id, "method": method, "params": params}
        message |= {"sessionId": session} if session else {}
        self.to_browser.write(json.dumps(message, allow_nan=False).encode() + b"\0")
        self.to_browser.flush()
        return self.last_id

    def call(self, method: str, session: str = "", **params: Any) -> Json:
        number = self.post(method, session, **params)
        self.replies[number] = None
        try:
            if not self.wait_until(lambda: self.replies[number] is not None):
                raise Late("the page did not answer in time")
            reply = self.replies[number] or {}
        finally:
            del self.replies[number]
        if "error" in reply:
            raise Failure(reply["error"]["message"])
        return dict(reply["result"])

    def wait_until(self, done: Callable[[], object], seconds: float = 1e9) -> bool:
        """Handles what the browser sends until `done`, or gives False when time is up."""
        end = min(self.deadline, time.monotonic() + seconds)
        while not done():
            left = end - time.monotonic()
            watched = [self.from_browser] + [self.signals] * self.interruptible
            if left <= 0 or not (ready := select.select(watched, [], [], left)[0]):
                return False
            if self.signals in ready:
                self.interruptible = False
                raise Interrupted
            self.receive()
        return True

    def idle(self, requests_fd: int) -> None:
        """Handles what the browser sends, such as a download's end, until a request comes."""
        while requests_fd not in select.select([self.from_browser, requests_fd], [], [])[0]:
            self.receive()

    def receive(self) -> None:
        data = os.read(self.from_browser, 1 << 20)
        if not data:
            self.end_with_browser()
        *ends, rest = data.split(b"\0")
        for end in ends:
            text, self.unread = self.unread + end, bytearray()
            if len(text) > MAX_MESSAGE_BYTES:
                self.replies = dict.fromkeys(
                    self.replies, {"error": {"message": "the page is over the limit of 64 MiB"}}
                )
                continue
            message = json.loads(text.decode(errors="replace"))
            if "method" in message:
                self.on_event(message["method"], message["params"], message.get("sessionId", ""))
            elif "id" not in message:  # Chromium could not read a command, so it names none.
                self.replies = dict.fromkeys(self.replies, message)
            elif message["id"] in self.replies:
                self.replies[message["id"]] = message
        if len(self.unread) <= MAX_MESSAGE_BYTES:
            self.unread += rest

"""A `cubby serve` on a free port.

with Service(cubby, "--max-boxes", 2) as service:
    status, body = service.request("GET", "/metrics")
"""

import http.client
import json
import re
import secrets
import signal
import socket
import time
from contextlib import closing, suppress
from glob import glob
from pathlib import Path

from tests.support.ports import port_for


def eventually(condition, timeout=30):
    """Gives the first true result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


class Sleeper:
    """A long command that the host can tell from every other."""

    def __init__(self):
        self.seconds = f"600.{secrets.randbelow(10**12)}"
        self.command = f"sleep {self.seconds}"

    def pids(self):
        found = []
        for path in map(Path, glob("/proc/[0-9]*/cmdline")):
            with suppress(OSError):
                if path.read_bytes() == f"sleep\0{self.seconds}\0".encode():
                    found.append(int(path.parent.name))
        return found


class Service:
    """Runs as `cubby` (a tests.support.build.Cubby) does. A restart keeps its port and state."""

    def __init__(self, cubby, *flags, env=None, name="state"):
        self.cubby = cubby
        self.flags = flags
        self.token = secrets.token_hex(24)
        self.env = {"CUBBY_TOKEN": self.token} | (env or {})
        self.state = cubby.home / name
        self.log = cubby.home / f"{name}.log"
        self.port = port_for(self)
        self.child = None

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"http://{self.address}"

    def start(self):
        arguments = ["serve", "--listen", self.address, "--state", self.state, *self.flags]
        with self.log.open("wb") as log:
            self.child = self.cubby.start(*arguments, env=self.env, stderr=log)

        def listening():
            assert self.child.poll() is None, self.log.read_text()
            return re.search(r"listening on \S+:(\d+)\n", self.log.read_text())

        self.port = int(eventually(listening)[1])
        return self

    def stop(self, how=signal.SIGTERM):
        self.child.send_signal(how)
        self.wait(-how if how == signal.SIGKILL else 0)

    def wait(self, status=0):
        child, self.child = self.child, None
        try:
            assert child.wait(60) == status, self.log.read_text()
        finally:
            child.kill()
        assert "Sanitizer" not in self.log.read_text(), self.log.read_text()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        if self.child:
            self.stop()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def http(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    @property
    def bearer(self):
        return {"Authorization": f"Bearer {self.token}"}

    def request(self, method, path, body=None, headers=None):
        """Gives the status and the body. With no `headers`, it carries the token."""
        with self.http() as connection:
            connection.request(method, path, body, self.bearer if headers is None else headers)
            response = connection.getresponse()
            return response.status, response.read()

    def metrics(self):
        status, body = self.request("GET", "/metrics")
        assert status == 200, body
        rows = (line.split() for line in body.decode().splitlines() if line[0] != "#")
        return {name: int(value) for name, value in rows}

    def audit(self):
        return list(map(json.loads, (self.state / "audit.log").read_text().splitlines()))

    def peak_memory_bytes(self):
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) << 10

"""`cubby serve` as LangBot's Box runtime."""

import secrets
from contextlib import contextmanager, suppress

import httpx

from tests.peers.langbot.application import BOX_ADDRESS, until
from tests.support.build import CUBBY, Cubby


class BoxRuntime:
    def __init__(self, folder):
        self.cubby = Cubby(CUBBY, folder)
        self.state = folder / "cubby"
        self.log = folder / "serve.log"
        self.token = secrets.token_hex(24)

    def __enter__(self):
        arguments = ["serve", "--listen", BOX_ADDRESS, "--state", self.state]
        with self.log.open("ab") as log:
            self.child = self.cubby.start(*arguments, env={"CUBBY_TOKEN": self.token}, stderr=log)
        until(self.is_up, "cubby serve to start")
        return self

    def is_up(self):
        assert self.child.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{BOX_ADDRESS}/healthz", trust_env=False).is_success
        return False

    def __exit__(self, *_):
        self.child.terminate()
        assert self.child.wait(60) == 0, self.log.read_text()

    @contextmanager
    def stopped(self):
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

"""LangSmith's two clients, aimed at a service, and a relay that breaks their connections."""

import os
import select
import socket
import threading
import warnings
from contextlib import contextmanager, suppress
from unittest import mock

# With no endpoint, a client would call the hosted service.
os.environ.update(LANGSMITH_ENDPOINT="http://127.0.0.1:9", LANGSMITH_TRACING="false")

from langsmith import utils
from langsmith.sandbox import SandboxClient, Sandboxes

CLIENTS = {"events": Sandboxes, "socket": SandboxClient}


def connect(service, transport="events", url=None, key=None, **options):
    """A client that is set up as a user would: by two variables."""
    variables = {
        "LANGSMITH_ENDPOINT": url or service.url,
        "LANGSMITH_API_KEY": key or service.token,
    }
    utils.get_env_var.cache_clear()
    with mock.patch.dict(os.environ, variables), warnings.catch_warnings(action="ignore"):
        return CLIENTS[transport](**options)


class Relay:
    """Passes connections to a service. Each of `cuts` ends one, just after those bytes of the
    service's have passed."""

    def __init__(self, service):
        self.service = service
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.cuts = []

    def accept(self):
        with suppress(OSError):
            while near := self.listener.accept()[0]:
                threading.Thread(target=self.carry, args=[near], daemon=True).start()

    def carry(self, near):
        with near, self.service.connect() as far, suppress(OSError):
            while data := (ready := select.select([near, far], [], [])[0][0]).recv(1 << 20):
                if ready is near:
                    far.sendall(data)
                elif self.cuts and self.cuts[0] in data:
                    head, cut, _ = data.partition(self.cuts.pop(0))
                    near.sendall(head + cut)
                    return
                else:
                    near.sendall(data)


@contextmanager
def relay_to(service):
    relay = Relay(service)
    with relay.listener:
        threading.Thread(target=relay.accept, daemon=True).start()
        try:
            yield relay
        finally:
            relay.listener.shutdown(socket.SHUT_RDWR)

"""The real clients, aimed at one replica."""

import asyncio
import os
import warnings
from contextlib import contextmanager

# With no endpoint, a client would call the hosted service.
os.environ.update(LANGSMITH_ENDPOINT="http://127.0.0.1:9", LANGSMITH_TRACING="false")

from langbot_plugin.box.models import BoxSpec
from langsmith.sandbox import SandboxClient, Sandboxes

from tests.peers.langbot.box_client import box_client, context

TRANSPORTS = {"events": Sandboxes, "socket": SandboxClient}


def langsmith_client(replica, transport="events"):
    endpoint = f"{replica.url}/api/v2/sandboxes"
    with warnings.catch_warnings(action="ignore"):
        return TRANSPORTS[transport](api_endpoint=endpoint, api_key=replica.token, max_retries=0)


@contextmanager
def langbot_runner(replica):
    """Gives a function that runs a command in a session's box, making that if need be."""
    with asyncio.Runner() as runner:
        connection = box_client(replica.address, replica.token)
        client = runner.run(connection.__aenter__())

        def run(session, command):
            result = runner.run(client.execute(BoxSpec(session_id=session, cmd=command), context()))
            assert result.ok, result
            return result.stdout

        runner.run(client.init({"limits": {"max_sessions": 1000}}))
        yield run
        runner.run(connection.__aexit__(None, None, None))

"""The service's limits on a client of /cubby/ws."""

import json

from websockets.sync.client import connect

from tests.support import web
from tests.support.service import Service

TOKEN = "chat-" * 8


def chat_service(cubby, *flags):
    return Service(cubby, *flags, env={"CUBBY_TOKEN_CHAT": TOKEN})


def test_the_operators_network_is_the_most_that_a_limited_token_gets(cubby):
    def fetch(token, *flags):
        env = {"CUBBY_BOX": service.url, "CUBBY_TOKEN": token}
        return cubby.run(
            "box", "exec", "--create", *flags, "a", f"curl -sS {site.url}", env=env
        ).stdout

    with web.serve() as site:
        service = chat_service(cubby)
        for ceiling in ("off", "other.test"):
            service.flags = ("--allow-private", site.address, "--network", ceiling)
            with service:
                assert "Cubby blocked" in fetch(TOKEN, "--network", "public")
                assert fetch(service.token, "--network", "public") == "hello"
                assert "Cubby blocked" in fetch(TOKEN)
        service.flags = ("--allow-private", site.address)
        with service:
            assert fetch(TOKEN) == "hello"
            assert "Cubby blocked" in fetch(TOKEN, "--network", "other.test")


def test_calls_past_the_limit_are_refused(cubby):
    def send(number, action, **data):
        socket.send(json.dumps({"seq_id": number, "action": action, "data": data}))

    headers = {"Authorization": f"Bearer {TOKEN}"}
    with (
        chat_service(cubby, "--max-calls", 2) as service,
        connect(
            f"ws://{service.address}/cubby/ws", additional_headers=headers, proxy=None
        ) as socket,
    ):
        send(0, "open", door="chat", name="a")
        box = json.loads(socket.recv(30))["data"]["id"]
        for number in (1, 2, 3):
            send(number, "call", box=box, tool="exec", arguments={"command": "sleep 600"})
        reply = json.loads(socket.recv(30))
        assert (reply["seq_id"], reply["message"]) == (3, "the connection is busy with 2 requests")

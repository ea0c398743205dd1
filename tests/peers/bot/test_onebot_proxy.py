"""A platform's WebSocket takes the same way out as its HTTP requests."""

import select
import socket
import ssl
import threading
from contextlib import closing, contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from tests.support.bot import Bot
from tests.support.model_server import ModelServer, Reply, call, in_order
from tests.support.platforms.onebot import World
from tests.support.relay import Relay
from tests.support.service import eventually
from tests.support.web import HOST, make_certificate

pytestmark = pytest.mark.on("onebot")


@contextmanager
def socks_proxy(port):
    """Takes every connection to this port on loopback. Gives its URL, and what it was asked for."""
    asked = []

    class Handler(BaseRequestHandler):
        def handle(self):
            near = self.request
            near.recv(near.recv(2, socket.MSG_WAITALL)[1], socket.MSG_WAITALL)
            near.sendall(b"\5\0")
            asked.append(socket.inet_ntoa(near.recv(10, socket.MSG_WAITALL)[4:8]))
            near.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", port)) as far, suppress(OSError):
                while data := (ready := select.select([near, far], [], [])[0][0]).recv(65536):
                    (far if ready is near else near).sendall(data)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"socks5://127.0.0.1:{server.server_address[1]}", asked
        server.shutdown()


def failure_of(bot):
    bot.log_file.write_text("")
    bot.start(wait=False)
    eventually(lambda: "cannot listen" in bot.log or "no longer listens" in bot.log)
    bot.kill()
    return bot.log


def test_an_http_proxy_is_used_but_not_for_loopback_or_what_is_listed(cubby, world):
    member = world.person("member")
    chat = world.private(member)
    with Relay(world.url) as relay, ModelServer(lambda _: "Hi") as model:
        env = {"http_proxy": f"http://{relay.address}"}
        entry = world.entry(url="ws://napcat.test:3001", allow=["*"])
        with Bot(cubby, model, entry, env=env) as bot:
            relay.cut()
            eventually(lambda: bot.log.count("is listening") == 2)
            world.say(chat, member, "Hello")
            world.wait_text(chat, "Hi")
        assert relay.proxied == ["napcat.test:3001"] * 2
        wrong = Bot(cubby, model, entry | {"token": "wrong-token"}, env=env)
        assert "NapCat refused the token" in failure_of(wrong)

        relay.refuse()
        with Bot(cubby, model, world.entry(), env=env):
            pass
        listed = world.url.replace("127.0.0.1", "127.1")
        with Bot(cubby, model, world.entry(url=listed), env=env | {"NO_PROXY": "a.test, 127.1"}):
            pass
        env = {"http_proxy": f"http://user:password@{relay.address}"}
        log = failure_of(Bot(cubby, model, entry, env=env))
        assert "through the proxy in http_proxy" in log and "password" not in log


@pytest.mark.parametrize("proxied", [False, True])
def test_over_tls_only_a_trusted_server_gets_the_token(cubby, tmp_path, proxied):
    certificate, context = make_certificate(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    answers = in_order(
        Reply(calls=[call("exec", command="seq 300000 > a.txt")]),
        Reply(calls=[call("export_box_files", paths=["/workspace/a.txt"])]),
        "Done.",
    )
    with (
        closing(World({"ssl": context})) as world,
        socks_proxy(world.napcat.port) as (proxy, asked),
        ModelServer(answers) as model,
    ):
        url = f"wss://{HOST if proxied else 'localhost'}:{world.napcat.port}"
        entry, member = world.entry(url=url, allow=["*"]), world.person("member")
        env = {"ALL_PROXY": proxy, "SSL_CERT_FILE": str(make_certificate(tmp_path, "other"))}
        assert "certificate" in failure_of(Bot(cubby, model, entry, env=env))
        assert not world.napcat.calls

        with Bot(cubby, model, entry, env=env | {"SSL_CERT_FILE": str(certificate)}):
            world.napcat.emit(" " * (1 << 20) + "{}")
            world.say(world.private(member), member, "Count")
            sent = world.wait_file(world.private(member), "a.txt").file.data
        assert sent.split() == [b"%d" % number for number in range(1, 300001)]
        assert set(asked) == ({HOST} if proxied else set())

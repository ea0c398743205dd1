"""`cubby run` and the SDK's transport, against a host written with Python's websockets."""

import hashlib
import json
import queue
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import msgpack
import pytest
from websockets.sync.server import serve

from tests.support.build import BUILD
from tests.support.probe import PROBE, TOKEN, connected, run_data, step

MSGPACK = "cubby.msgpack.v1"
WAIT = 30


class Peer:
    """The host's end of one connection."""

    def __init__(self, websocket):
        self.websocket = websocket
        self.binary = websocket.subprotocol == MSGPACK

    def encode(self, message):
        if self.binary:
            return msgpack.packb(message)
        return json.dumps(message, ensure_ascii=False).encode()

    def send(self, message):
        self.websocket.send(self.encode(message), text=not self.binary)

    def receive(self):
        frame = self.websocket.recv(WAIT)
        assert isinstance(frame, bytes) == self.binary
        return msgpack.unpackb(frame) if self.binary else json.loads(frame)

    def expect_call(self, action):
        call = self.receive()
        assert call.get("action") == action, call
        return call

    def answer(self, call, **data):
        self.send(success(call, **data))

    def register(self):
        self.answer(self.expect_call("register_plugin"))
        return self

    def start(self, *steps, **context):
        self.send({"seq_id": 7, "action": "run_runner", "data": run_data(*steps, **context)})

    def events(self):
        """The rest of the run's stream, as (type, data)."""
        events = []
        while (message := self.receive()).get("chunk_status") != "end":
            if message.get("action") != "__cancel_action":
                assert (message["seq_id"], message["code"]) == (7, 0), message
                events.append((message["data"]["type"], message["data"]["data"]))
        return events


def success(call, **data):
    return {"seq_id": call["seq_id"], "code": 0, "message": "success", "data": data}


COMPLETED = ("run.completed", {"finish_reason": "stop"})


@contextmanager
def hosting(binary=False, **options):
    """Gives the port, and a function that waits for the next connection."""
    arrivals = queue.Queue()

    def hold(websocket):
        arrivals.put(Peer(websocket))
        websocket.recv_events_thread.join()

    def select(_, offered):
        return MSGPACK if binary and MSGPACK in offered else None

    with serve(hold, "127.0.0.1", 0, select_subprotocol=select, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.socket.getsockname()[1], lambda: arrivals.get(timeout=WAIT)


@pytest.fixture(params=["json", "msgpack"])
def peer(request, cubby):
    binary = request.param == "msgpack"
    with hosting(binary) as (port, accept), connected(cubby, f"ws://127.0.0.1:{port}"):
        arrived = accept()
        assert arrived.binary == binary
        yield arrived.register()


def test_the_plugin_dials_directly_and_registers_with_its_token(cubby):
    proxies = {"http_proxy": "http://127.0.0.1:9"}
    with (
        hosting(binary=True) as (port, accept),
        connected(cubby, f"ws://localhost:{port}/a/b?c=d", "--json", env=proxies),
    ):
        peer = accept()
        request = peer.websocket.request
        assert not peer.binary
        assert request.path == "/a/b?c=d"
        assert request.headers["Authorization"] == f"Bearer {TOKEN}"
        assert request.headers["X-LangBot-Plugin-Debug-Key"] == TOKEN
        container = peer.expect_call("register_plugin")["data"]["plugin_container"]
        assert container["manifest"]["manifest"]["metadata"]["name"] == "probe"


def test_fragments_and_pings_do_not_change_a_large_message(peer):
    text = "箱😀é" * ((5 << 20) // 9)
    peer.start(step("call", "fetch", 2))
    whole, split = peer.expect_call("fetch"), peer.expect_call("fetch")
    peer.answer(whole, text=text)

    frame = peer.encode(success(split, text=text))
    first = frame.index("😀".encode()) + 2
    cuts = [0, first, first, *range(first + 1, len(frame), 1_000_001), len(frame), len(frame)]
    pongs = []

    def fragments():
        for start, end in zip(cuts, cuts[1:], strict=False):
            yield frame[start:end]
            pongs.append(peer.websocket.ping())

    peer.websocket.send(fragments(), text=not peer.binary)
    digest = {"sha256": hashlib.sha256(text.encode()).hexdigest()}
    assert peer.events() == [("reply", digest), ("reply", digest), COMPLETED]
    assert pongs[0].wait(WAIT)


def test_a_bad_reply_fails_only_its_own_call(peer):
    deep = {}
    for _ in range(70):
        deep = {"a": deep}
    peer.start(step("call", "fetch", 4))
    calls = [peer.expect_call("fetch") for _ in range(4)]
    peer.answer(calls[0], padding="x" * (16 << 20))
    peer.answer(calls[1], **deep)
    peer.websocket.send(peer.encode(success(calls[2], cut="short"))[:-4], text=not peer.binary)
    peer.answer(calls[3], fine=True)

    oversized, nested, cut, *rest = peer.events()
    assert oversized[1]["code"] == "too_large" and "16777216 bytes" in oversized[1]["message"]
    assert nested[0] == "error" and "64" in nested[1]["message"]
    assert cut[0] == "error" and "fetch: cannot read the reply" in cut[1]["message"]
    assert rest == [("reply", {"fine": True}), COMPLETED]


def test_a_bad_request_is_told_why_and_the_run_goes_on(peer):
    peer.start(step("call", "slow"))
    slow = peer.expect_call("slow")
    for request, seq_id, cause in [
        ([1, 2], -1, "must be an object"),
        ({"seq_id": 1, "action": "dance", "data": {}}, 1, "does not serve the action dance"),
        ({"seq_id": 2, "action": "run_runner", "data": []}, 2, "object 'data'"),
        ({"seq_id": 3, "action": "run_runner", "data": {}}, 3, "'run_id'"),
        ({"seq_id": 4, "action": "x", "data": {"x": "x" * (16 << 20)}}, 4, "over the limit"),
    ]:
        peer.send(request)
        refusal = peer.receive()
        assert (refusal["seq_id"], refusal["code"], refusal["data"]) == (seq_id, 1, {})
        assert cause in refusal["message"]
    peer.answer(slow)
    assert peer.events() == [("reply", {}), COMPLETED]


def test_pings_are_answered_while_a_call_waits(peer):
    peer.start(step("call", "exec"))
    command = peer.expect_call("exec")
    assert command["data"] == {"run_id": "r1"}
    assert peer.websocket.ping().wait(WAIT)
    peer.send({"seq_id": 8, "action": "__ping", "data": {}})
    assert peer.receive()["data"] == {"message": "pong"}
    peer.answer(command)
    assert peer.events() == [("reply", {}), COMPLETED]


def test_a_run_ends_at_its_deadline_and_gives_its_call_up(peer):
    peer.start(step("stream", "think"), runtime={"deadline_at": time.time() + 2.5})
    call = peer.expect_call("think")
    assert peer.expect_call("__cancel_action")["data"] == {"seq_id": call["seq_id"]}
    [(kind, ending)] = peer.events()
    assert (kind, ending["code"], ending["retryable"]) == ("run.failed", "runner.timeout", True)


def test_an_event_is_measured_as_a_python_host_relays_it(peer):
    fits, too_long = "箱" * 170_000, "箱" * 180_000
    peer.start(step("emit", "note", text=fits), step("emit", "note", text=too_long))
    note, (kind, ending) = peer.events()
    assert note == ("note", {"text": fits})
    assert kind == "run.failed" and "over the limit" in ending["error"]


def test_a_lost_connection_ends_its_runs_and_nothing_of_it_reaches_the_next(cubby):
    with hosting() as (port, accept), connected(cubby, f"ws://127.0.0.1:{port}") as process:
        first = accept().register()
        first.start(step("call", "exec"), step("call", "exec"))
        old = first.expect_call("exec")
        first.websocket.close(1001, "restarting")

        # The plugin dials again only once its runs have returned.
        second = accept().register()
        second.start(step("call", "read"))
        new = second.expect_call("read")
        second.answer(old, stale=True)
        second.answer(new, fresh=True)
        assert second.events() == [("reply", {"fresh": True}), COMPLETED]

        second.websocket.socket.shutdown(socket.SHUT_RDWR)
        accept().register()
    assert "1001 restarting" in process.log


def test_refusals_are_retried_with_longer_and_longer_pauses(cubby):
    attempts = []

    def refuse_five(connection, _):
        attempts.append(time.monotonic())
        return connection.respond(503, "starting") if len(attempts) <= 5 else None

    with (
        hosting(process_request=refuse_five) as (port, accept),
        connected(cubby, f"ws://127.0.0.1:{port}") as process,
    ):
        accept().register()
    assert process.log.count("HTTP 503") == 5
    for number in range(5):
        assert attempts[number + 1] - attempts[number] >= 0.09 * 2**number


@pytest.mark.plain_only("it only waits; websocket_test covers the code")
def test_a_host_that_never_upgrades_is_given_up_and_dialled_again(cubby):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(WAIT)
        url = f"ws://127.0.0.1:{server.getsockname()[1]}"
        with connected(cubby, url) as process, server.accept()[0]:
            server.accept()[0].close()
    assert "handshake" in process.log


def test_a_wrong_token_ends_it(cubby):
    with hosting(process_request=lambda peer, _: peer.respond(401, "no")) as (port, _):
        url = f"ws://127.0.0.1:{port}"
        done = cubby.run("run", PROBE, "--host", url, env={"CUBBY_TOKEN": "x"}, check=False)
    assert done.returncode == 1
    assert "refused the token (HTTP 401); check CUBBY_TOKEN" in done.stderr


def test_tls_wants_a_trusted_certificate_for_the_name(cubby, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*request.split(), *names, *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    trust = {"SSL_CERT_FILE": str(certificate)}

    with hosting(ssl=context) as (port, accept):
        for name, env in [("localhost", {}), ("127.0.0.1", trust)]:
            with connected(cubby, f"wss://{name}:{port}", env=env) as process:
                deadline = time.monotonic() + WAIT
                while "trying again" not in (tmp_path / "run.log").read_text():
                    assert time.monotonic() < deadline
                    time.sleep(0.02)
            assert "certificate" in process.log
        with connected(cubby, f"wss://localhost:{port}", env=trust):
            peer = accept().register()
            peer.start(step("emit", "note", text="x" * 500_000))
            assert peer.events() == [("note", {"text": "x" * 500_000}), COMPLETED]


@pytest.mark.parametrize(
    "arguments, token, status, cause",
    [
        ([PROBE], "t", 2, "--host: the address must be ws://"),
        ([PROBE, "--host", "http://127.0.0.1"], "t", 2, "the address must be ws://"),
        ([PROBE, "--host", "unix:s"], " ", 2, "set CUBBY_TOKEN"),
        ([PROBE, "--host", "unix:s"], "a\nb", 1, "must be one line"),
        (["absent.so", "--host", "unix:s"], "t", 1, "absent.so: No such file"),
        ([BUILD / "tests/from-the-future.so", "--host", "unix:s"], "t", 1, "99, and this cubby"),
    ],
)
def test_mistakes_are_named(cubby, arguments, token, status, cause):
    done = cubby.run("run", *arguments, env={"CUBBY_TOKEN": token}, check=False)
    assert done.returncode == status
    assert cause in done.stderr


LOADER = """
import ctypes as c, signal, sys
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
def signals():
    return [line for line in open("/proc/self/status") if line[:6] in ("SigIgn", "SigBlk")]
class Options(c.Structure):
    _fields_ = [("size", c.c_uint32), ("flags", c.c_uint32),
                ("address", c.c_char_p), ("token", c.c_char_p)]
class Entry(c.Structure):
    _fields_ = [("abi", c.c_uint32), ("size", c.c_uint32), ("manifest", c.c_char_p),
                ("start", c.CFUNCTYPE(c.c_void_p, c.POINTER(Options), c.c_char_p, c.c_size_t)),
                ("wait", c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_char_p, c.c_size_t)),
                ("stop", c.CFUNCTYPE(None, c.c_void_p))]
before, message = signals(), c.create_string_buffer(200)
entry = Entry.in_dll(c.CDLL(sys.argv[1]), "cubby_plugin_entry")
plugin = entry.start(Options(c.sizeof(Options), 0, sys.argv[2].encode(), b"t"), message, 200)
print(entry.wait(plugin, message, 200), message.value.decode(), signals() == before)
entry.stop(plugin)
"""


@pytest.mark.plain_only("Python cannot load a sanitized library")
def test_another_program_can_load_a_plugin_and_keeps_its_signals():
    with hosting() as (port, accept):
        command = [sys.executable, "-c", LOADER, PROBE, f"ws://127.0.0.1:{port}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as loader:
            accept().register().websocket.close(1001, "bye")
            assert loader.stdout.read() == "-3 the peer closed the connection (1001 bye) True\n"

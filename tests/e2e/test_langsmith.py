"""The LangSmith door on the wire. Its real clients are in tests/peers/langsmith."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.build import CUBBY, Cubby
from tests.support.clock import Clock
from tests.support.service import Service, eventually

API = "/api/v2/sandboxes"
DOOR_TOKEN = "only-for-the-langsmith-door"


class Api:
    def __init__(self, service):
        self.service = service
        self.key = {"x-API-key": service.token}

    def raw(self, method, path, body=None, headers=None):
        body = json.dumps(body) if isinstance(body, dict | list) else body
        return self.service.request(method, path, body, self.key | (headers or {}))

    def call(self, method, path, body=None, headers=None):
        status, reply = self.raw(method, path, body, headers)
        assert status < 300, reply
        return json.loads(reply or "null")

    def create(self, **settings):
        """Gives the path of a new box's data routes."""
        return urlsplit(self.call("POST", f"{API}/boxes", settings)["dataplane_url"]).path

    def events(self, data, verb, **body):
        status, reply = self.raw("POST", f"{data}/execute/stream/{verb}", body)
        assert status == 200, reply
        blocks = (block.split("\n") for block in reply.decode().split("\n\n") if len(block) > 1)
        return [{"type": kind[7:], **json.loads(line[6:])} for kind, line in blocks]

    @contextmanager
    def socket(self, data, **first):
        url = f"ws://{self.service.address}{data}/execute/ws"
        with connect(url, additional_headers=self.key, proxy=None, open_timeout=60) as link:
            link.send(json.dumps(first))
            yield link

    def messages(self, data, **first):
        with self.socket(data, **first) as link:
            return until_the_end(link)

    def upload(self, data, path, content, ending=b"\r\n--cut--\r\n"):
        head = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\n'
        form = {"Content-Type": "multipart/form-data; boundary=cut"}
        return self.raw("POST", f"{data}/upload?path={path}", head + content + ending, form)[0]


def until_the_end(link):
    messages = [json.loads(link.recv(60))]
    while messages[-1]["type"] not in ("exit", "error"):
        messages.append(json.loads(link.recv(60)))
    return messages


def output(messages):
    return [message["data"] for message in messages if message["type"] == "stdout"]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    cubby = Cubby(CUBBY, tmp_path_factory.mktemp("service"))
    with Service(cubby, env={"CUBBY_TOKEN_LANGSMITH": DOOR_TOKEN}) as service:
        yield Api(service)


@pytest.fixture(scope="module")
def data(api):
    return api.create(name="shared")


def test_a_box_works_for_any_user(each_cubby):
    with Service(each_cubby) as service:
        api = Api(service)
        data = api.create(run_config={"env_vars": {"WHO": "world"}})
        assert api.upload(data, "/workspace/new/f", b"hello ") == 200
        api.events(data, "start", command="echo $WHO >> new/f")
        assert api.raw("GET", f"{data}/download?path=new/f") == (200, b"hello world\n")


def test_each_command_ends_in_exactly_one_message(api, data):
    endings = {
        "exit 3": {"type": "exit", "exit_code": 3},
        "kill -9 $$": {"type": "exit", "exit_code": 137},
        "sleep 600 & echo left": {"type": "exit", "exit_code": 0},
        "sleep 600": {"type": "error", "error_type": "CommandTimeout"},
    }

    def check(command, by_socket):
        request = {"command": command, "timeout_seconds": 0.2 if command == "sleep 600" else 60}
        if by_socket:
            with api.socket(data, type="execute", **request) as link:
                messages = list(map(json.loads, link))
        else:
            messages = api.events(data, "start", **request)
        assert messages[0]["type"] == "started"
        assert {message["type"] for message in messages[1:-1]} <= {"stdout"}
        assert messages[-1].items() >= endings[command].items()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, [*endings] * 2, [False] * 4 + [True] * 4))


def test_one_id_from_both_transports_at_once_runs_once(api, data):
    request = {"command": "echo x >> once; cat once", "command_id": "once"}
    with ThreadPoolExecutor(6) as pool:
        streams = [pool.submit(api.events, data, "start", **request) for _ in range(3)]
        sockets = [pool.submit(api.messages, data, type="execute", **request) for _ in range(3)]
    assert [output(each.result()) for each in streams] == [["eAo="]] * 3
    assert [output(each.result()) for each in sockets] == [["x\n"]] * 3


def test_text_offsets_count_replaced_bytes(api, data):
    command = r"head -c 200000 /dev/zero | tr '\0' '\377'; printf '字\xe5'"
    whole = "\ufffd" * 200_000 + "字\ufffd"
    assert "".join(output(api.messages(data, type="execute", command=command, command_id="t"))) == (
        whole
    )
    for characters in (0, 1, 150_000, 200_000, 200_002):
        rest = api.messages(data, type="reconnect", command_id="t", stdout_offset=characters * 3)
        assert "".join(output(rest)) == whole[characters:]
        assert rest[1].get("offset", characters * 3) == characters * 3


def test_a_full_buffer_waits_for_its_acknowledgement(api, data):
    size = 9_000_000
    events = api.events(data, "start", command=f"head -c {size} /dev/zero", command_id="full")
    assert events[-1]["type"] == "ack_required"
    events += api.events(data, "resume", command_id="full", **events[-1])
    assert sum(len(base64.b64decode(chunk)) for chunk in output(events)) == size
    assert events[-1] == {"type": "exit", "exit_code": 0}


def test_input_and_kill(api, data):
    with api.socket(data, type="execute", command="cat; sleep 600", command_id="fed") as link:
        link.send(json.dumps({"type": "input", "data": "one"}))
        assert [json.loads(link.recv(60)).get("data") for _ in range(2)] == [None, "one"]
        api.call("POST", f"{data}/execute/stream/stdin?command_id=fed&close=true", "two")
        assert json.loads(link.recv(60))["data"] == "two"
        status, reply = api.raw("POST", f"{data}/execute/stream/stdin?command_id=fed", "late")
        assert (status, json.loads(reply)["detail"]["error"]) == (409, "StdinUnavailable")
        link.send(json.dumps({"type": "kill"}))
        assert until_the_end(link) == [{"type": "exit", "exit_code": 137}]


def test_an_unread_socket_command_runs_on_and_a_stop_says_so(cubby):
    clock = Clock(cubby)
    with Service(cubby, "--drain", "100ms", env=clock.env) as service:
        api = Api(service)
        data = api.create(idle_ttl_seconds=0)
        command = "until [ -e go ]; do sleep 0.01; done; yes 字 | head -c 10000000; rm go; cat"
        request = {"command": command, "command_id": "ring", "idle_timeout_seconds": -1}
        with api.socket(data, type="execute", **request) as link:
            link.recv(60)
        assert api.upload(data, "go", b"") == 200
        clock.until(lambda: api.raw("HEAD", f"{data}/download?path=go")[0] == 404, step=1)
        with api.socket(data, type="reconnect", command_id="ring") as link:
            link.recv(60)
            chunk = json.loads(link.recv(60))
            assert chunk["offset"] > 0
            assert set(chunk["data"]) == {"字", "\n"}
            while chunk["offset"] + len(chunk["data"].encode()) < 10_000_000:
                chunk = json.loads(link.recv(60))
            service.stop()
            with pytest.raises(ConnectionClosed) as closed:
                link.recv(60)
            assert closed.value.rcvd.code == 1001


def test_a_broken_upload_leaves_the_file_as_it_was(api, data):
    content = bytes(range(256)) * 5000
    assert api.upload(data, "kept", content) == 200
    assert api.upload(data, "kept", b"x" * 2_000_000, ending=b"") == 400
    assert api.raw("POST", f"{data}/upload?path=kept", "plain")[0] == 400
    assert api.raw("GET", f"{data}/download?path=kept") == (200, content)
    for wanted, status, part in [
        ("bytes=-2", 206, content[-2:]),
        ("bytes=3-99999999999999999999", 206, content[3:]),
        ("bytes=0-1,4-5", 200, content),
        ("bytes=", 200, content),
    ]:
        assert api.raw("GET", f"{data}/download?path=kept", None, {"Range": wanted}) == (
            status,
            part,
        )


def test_a_stop_during_an_upload_is_reported_and_leaves_no_file(api):
    data = api.create(name="halted")

    def form():
        yield b'--cut\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\n'
        yield bytes(32 << 20)  # More than the sockets hold, so the upload has begun.
        api.call("POST", f"{API}/boxes/halted/stop")
        yield bytes(1 << 20) + b"\r\n--cut--\r\n"

    kind = {"Content-Type": "multipart/form-data; boundary=cut"}
    status, reply = api.raw("POST", f"{data}/upload?path=half", form(), kind)
    assert (status, json.loads(reply)["detail"]["error"]) == (400, "WriteError")
    assert b"form is broken" not in reply
    assert api.raw("HEAD", f"{data}/download?path=half")[0] == 404


def test_an_upload_past_the_disk_limit_is_refused(api):
    data = api.create(fs_capacity_bytes=16 << 20)
    assert api.upload(data, "large", bytes(17 << 20)) == 400
    assert api.raw("HEAD", f"{data}/download?path=large")[0] == 404


def test_a_snapshot_starts_a_box(api):
    api.upload(api.create(name="source"), "file", b"kept")
    snapshot = api.call("POST", f"{API}/boxes/source/snapshot", {"name": "one"})
    eventually(lambda: api.call("GET", f"{API}/snapshots/{snapshot['id']}")["status"] == "ready")
    assert api.raw("GET", f"{api.create(snapshot='one')}/download?path=file") == (200, b"kept")


def test_bad_settings_get_the_api_s_error_and_change_nothing(api, data):
    rule = {"match_hosts": ["a.test"], "headers": [{"name": "A", "type": "opaque"}]}
    before = api.call("GET", f"{API}/boxes")
    for body, cause in [
        ('{"name": ', "JSON"),
        ([], "object"),
        *(({"name": name}, "name") for name in ("", "..", "a/b", "a\0", "a\n", "n" * 256, 7)),
        *(({"idle_ttl_seconds": time}, "idle_ttl") for time in (90, -60, "60", 60.5, 6e20)),
        ({"name": "fine", "delete_after_stop_seconds": 1}, "delete_after_stop"),
        *(({"mem_bytes": size}, "mem_bytes") for size in (-1, 1.5, "1G", 1 << 70)),
        ({"run_config": {"env_vars": {"A=B": "c"}}}, "env_vars"),
        ({"name": "fine", "run_config": {"workdir": "/"}}, "workdir"),
        ({"name": "fine", "proxy_config": {"rules": [rule]}}, "needs a value"),
        ({"proxy_config": {"rules": [None]}}, "match_hosts"),
        ({"idle_ttl": 60}, "idle_ttl"),
    ]:
        for method, path in [("POST", f"{API}/boxes"), ("PATCH", "/v2/sandboxes/boxes/shared")]:
            status, reply = api.raw(method, path, body)
            detail = json.loads(reply)["detail"]
            assert (status, detail["error"]) == (422, "InvalidRequest"), body
            assert cause in detail["message"]
    assert api.call("GET", f"{API}/boxes") == before


def test_other_refusals_have_the_same_shape(api, data):
    for method, path, body, status, kind in [
        ("POST", f"{API}/boxes", {"name": "shared"}, 409, "Conflict"),
        ("GET", f"{API}/boxes/a%00", None, 404, "NotFound"),
        ("GET", f"{API}/boxes?limit=many", None, 422, "InvalidRequest"),
        ("PUT", f"{API}/boxes", None, 405, "MethodNotAllowed"),
        ("POST", f"{data}/execute", {}, 400, "Unsupported"),
        ("POST", f"{data}/execute/stream/start", {}, 422, "InvalidRequest"),
        ("POST", f"{data}/execute/stream/resume", {"command_id": "?"}, 404, "CommandNotFound"),
        ("GET", f"{data}/download?path=absent", None, 404, "FileNotFound"),
        ("POST", f"{data}/grep", {"pattern": "a"}, 422, "InvalidRequest"),
    ]:
        got, reply = api.raw(method, path, body)
        assert (got, json.loads(reply)["detail"]["error"]) == (status, kind), path
    assert api.messages(data, type="input")[0]["error_type"] == "CommandError"


def test_the_door_sees_only_its_own_boxes(api, data):
    service = api.service
    service.cubby.run("box", "exec", "--state", service.state, "--create", "private", "true")
    (other,) = {row["box"]["id"] for row in service.audit() if row["box"]["door"] != "langsmith"}
    key = {"x-API-key": DOOR_TOKEN}
    assert api.raw("GET", f"{API}/boxes/shared", None, key)[0] == 200
    for path in ("boxes/private", f"boxes/{other}", f"data/{other}/download?path=/etc/passwd"):
        assert api.raw("GET", f"{API}/{path}", None, key)[0] == 404
    assert service.request("GET", f"{API}/boxes", headers={})[0] == 401


def test_the_dataplane_url_follows_a_reverse_proxy(api, data):
    forwarded = {"Host": "boxes.test", "X-Forwarded-Proto": "https"}
    box = api.call("GET", f"{API}/boxes/shared", None, forwarded)
    assert box["dataplane_url"] == f"https://boxes.test{data}"


def test_an_unfit_workspace_secret_stops_the_start(cubby):
    env = {"CUBBY_WORKSPACE_SECRET_A": "first-line\nsecond"}
    done = cubby.run("serve", "--listen", "127.0.0.1:0", env=env, check=False)
    assert done.returncode == 2
    assert "CUBBY_WORKSPACE_SECRET_A" in done.stderr
    assert "first-line" not in done.stderr

"""The rules of MCP's HTTP transport, and the header that names a box."""

import itertools
import json
from contextlib import contextmanager

import pytest

from tests.support.build import CUBBY, Cubby
from tests.support.cluster import Cluster, stored_names

WAIT_FOR_GO = "until test -e go; do sleep 0.1; done; echo done"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(Cubby(CUBBY, tmp_path_factory.mktemp("mcp"))) as made:
        made.entry, made.other = made.grow(2)
        yield made


def message(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def execution(command, **params):
    return message(
        "tools/call", name="exec", arguments={"command": command, "timeout_sec": 120}, **params
    )


def post(service, body, headers, path="/mcp"):
    status, answer = service.request("POST", path, body, service.bearer | headers)
    return status, json.loads(answer)


def output(service, command, headers, path="/mcp"):
    return post(service, execution(command), headers, path)[1]["result"]["structuredContent"][
        "stdout"
    ]


@pytest.fixture(scope="module")
def far_chat(cluster):
    for number in itertools.count():
        headers = {"Cubby-Box": f"ann/{number}"}
        output(cluster.entry, "echo 7 > n", headers)
        if cluster.owners()[f"default/ann/{number}"] is cluster.other:
            return headers


@contextmanager
def begun(service, body, headers):
    with service.http() as connection:
        accept = {"Accept": "application/json, text/event-stream"}
        connection.request("POST", "/mcp", body, service.bearer | accept | headers)
        yield connection.getresponse()


def test_a_box_that_a_header_names_is_the_same_at_every_replica(cluster, far_chat):
    name = far_chat["Cubby-Box"]
    for replica in cluster.replicas:
        assert output(replica, "cat n", far_chat) == "7\n"
    assert output(cluster.entry, "cat n", {}, f"/mcp/default/{name}") == "7\n"
    assert output(cluster.entry, "cat n", {"X-Chat": name}, "/mcp/?header=x-CHAT") == "7\n"
    assert output(cluster.entry, "ls", far_chat, "/mcp/other") == ""


def test_an_id_cannot_reach_a_box_that_a_url_names(cluster):
    output(cluster.entry, "touch private", {}, "/mcp/work")
    assert output(cluster.entry, "ls", {"Cubby-Box": "work"}) == ""


def test_ids_as_chat_applications_make_them_name_a_box(cluster):
    for name in [
        "3f2b8c1e-7a44-4c0d-9b1e-5d6f7a8b9c0d/temporary:-G3kq_9ZxYw1Lm2pAAA_",
        "ann@corp.local",
        "张三/news",
    ]:
        _, reply = post(
            cluster.entry, message("tools/call", name="nothing"), {"Cubby-Box": name.encode()}
        )
        assert "no tool named" in reply["error"]["message"]
        assert f"default/{name}" in cluster.owners()


@pytest.mark.parametrize(
    "name",
    [
        *("", " ", "/", "ann/", "/1", "ann//1", "-", "chat-", "_chat", "temporary:"),
        *("{{CHAT_ID}}", "ann/{{LIBRECHAT_BODY_CONVERSATIONID}}", "${USER}", "$USER"),
        *("new", "chat-new", "local", "temporary:undefined", "null/1", "None"),
        *("1, 2", "x" * 201, b"\xff", None),
    ],
)
def test_a_header_that_was_not_filled_in_opens_no_box(cluster, name):
    before = [stored_names(replica) for replica in cluster.replicas]
    headers, path = ({}, "/mcp?header=Cubby-Box") if name is None else ({"Cubby-Box": name}, "/mcp")
    assert post(cluster.entry, message("tools/list"), headers, path)[1]["result"]["tools"]
    result = post(cluster.entry, execution("true"), headers, path)[1]["result"]
    assert result["isError"] and "header cubby-box" in result["content"][0]["text"]
    assert [stored_names(replica) for replica in cluster.replicas] == before


@pytest.mark.parametrize("name", ["V1StGXR8_Z5jdHi6B-my_", "u1/-V1StGXR8_Z5jdHi6B-my"])
def test_a_random_id_may_begin_or_end_with_a_sign(cluster, name):
    assert output(cluster.entry, "echo in", {"Cubby-Box": name}).strip() == "in"


def test_a_slow_call_is_heard_from_through_a_replica(cluster, far_chat):
    asking = execution(WAIT_FOR_GO, _meta={"progressToken": "t"})
    with begun(cluster.entry, asking, far_chat) as events:
        assert events.headers["Content-Type"] == "text/event-stream"
        assert events.readline() == b"event: message\n"
        notice = json.loads(events.readline().removeprefix(b"data: "))
        assert notice["method"] == "notifications/progress"
        assert notice["params"]["progressToken"] == "t"

        with begun(cluster.entry, execution(WAIT_FOR_GO), far_chat) as padded:
            assert padded.headers["Content-Type"] == "application/json"
            assert padded.read(1).isspace()
            output(cluster.entry, "touch go", far_chat)
            replies = [padded.read(), events.read().strip().rpartition(b"data: ")[2]]
    for reply in replies:
        assert json.loads(reply)["result"]["structuredContent"]["stdout"] == "done\n"


def test_a_slow_call_that_is_cancelled_still_ends_as_json(cluster, far_chat):
    headers = far_chat | {"Mcp-Session-Id": "mine"}
    notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    with begun(cluster.entry, execution("sleep 600"), headers) as padded:
        told = cluster.other.request(
            "POST", "/mcp", json.dumps(notice), cluster.other.bearer | headers
        )
        assert told == (202, b"")
        assert json.loads(padded.read())["error"]["message"] == "the call was cancelled"


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("http://localhost:6274", 200),
        ("https://127.0.0.1", 200),
        ("http://[::1]:3000", 200),
        ("vscode-file://vscode-app", 200),
        ("http://rebound.example:5410", 403),
        ("HTTPS://localhost.example", 403),
        ("http://127.0.0.1.example", 403),
        ("null", 403),
        ("", 403),
    ],
)
def test_only_local_pages_and_applications_may_call(cluster, far_chat, origin, status):
    headers = far_chat | {"Origin": origin, "Host": "rebound.example:5410"}
    for replica in cluster.replicas:
        assert post(replica, message("ping"), headers)[0] == status
    got, _ = cluster.entry.request("GET", "/mcp", headers=cluster.entry.bearer | headers)
    assert got == (405 if status == 200 else 403)


def test_a_version_that_is_not_served_is_refused_except_in_initialize(cluster):
    def ask(method, version):
        body = message(method, protocolVersion=version)
        return post(cluster.entry, body, {"MCP-Protocol-Version": version})

    for version in ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"):
        assert ask("ping", version)[0] == 200
    for version in ("2099-01-01", "latest", ""):
        status, reply = ask("ping", version)
        assert status == 400 and "2025-11-25" in reply["error"]["message"]
        assert ask("initialize", version)[1]["result"]["protocolVersion"] == "2025-11-25"

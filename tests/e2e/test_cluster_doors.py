"""Each door, entered at a replica that does not own the box."""

import json
import os
import shutil
from pathlib import Path

import pytest
from websockets.exceptions import InvalidStatus

from tests.support.box_link import BoxLink, Refused
from tests.support.build import CUBBY, SANITIZED, Cubby
from tests.support.cluster import Cluster
from tests.support.service import Sleeper, eventually

MIB = 1 << 20
LARGE_MIB = 8 if SANITIZED else 48
API = "/api/v2/sandboxes"
HERE = {"Cubby-Forwarded": "1"}
TOKENS = {door: f"{door}-" * 8 for door in ("chat", "mcp", "langsmith", "cluster")}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    env = {f"CUBBY_TOKEN_{door.upper()}": token for door, token in TOKENS.items()}
    with Cluster(Cubby(CUBBY, tmp_path_factory.mktemp("cluster")), env=env) as made:
        made.entry, made.owner = made.grow(2)
        yield made


@pytest.fixture
def link(cluster, request):
    with BoxLink(cluster.entry, cluster.cubby.home / "box") as connected:
        connected.workspace = request.node.name
        yield connected


def far_chat(cluster, link):
    return cluster.name_on(
        cluster.owner, lambda name: link.call("create_session", **link.spec(name)), "runner"
    )


def box_command(cluster, *arguments, token=TOKENS["chat"], **options):
    env = {"CUBBY_BOX": cluster.entry.url, "CUBBY_TOKEN": token}
    return cluster.cubby.run("box", *arguments, env=env, **options)


def test_langbot_sees_the_sessions_of_all_replicas_as_one_runtime(cluster, link):
    chat = far_chat(cluster, link)
    near = cluster.name_on(cluster.entry, lambda name: link.output(name, "true"), "runner")
    sessions = {one["session_id"] for one in link.call("get_sessions")["sessions"]}
    assert {chat, near} <= sessions
    assert link.call("status")["active_sessions"] == len(sessions)
    link.output(chat, "head -c 1000000 /dev/urandom > file")
    assert link.call("get_storage_analysis")["size_bytes"] >= 1000000
    assert len(link.output(chat, "head -c 9000000 /dev/zero | base64 -w0")) == 12000000
    with pytest.raises(Refused, match=r"^BoxSessionConflictError"):
        link.run(chat, "true", memory_mb=300)
    link.call("delete_session", session_id=chat)
    for name in (chat, "runner-never"):
        with pytest.raises(Refused, match=r"^BoxSessionNotFoundError"):
            link.call("get_session", session_id=name)


@pytest.mark.parametrize("heir", [0, 2])
def test_an_action_finds_a_name_that_has_left_its_last_owner(cubby, heir):
    with Cluster(cubby) as cluster:
        cluster.entry, cluster.owner, _ = replicas = cluster.grow(3)
        with BoxLink(cluster.entry, cubby.home / "box") as link:
            chat = far_chat(cluster, link)
            assert [link.output(chat, "echo old | tee file") for _ in range(2)] == ["old"] * 2
            box_command(cluster, "rm", chat, token=cluster.token)
            with BoxLink(replicas[heir], cubby.home / "box", headers=HERE) as direct:
                direct.output(chat, "echo new >file")
            assert cluster.owners()[chat] is replicas[heir]
            for count in (1, 2):
                assert link.output(chat, "echo ran >>file; cat file") == "new" + "\nran" * count


def test_a_managed_process_is_relayed_until_a_new_generation_ends_it(cluster, link):
    near = cluster.name_on(cluster.entry, lambda name: link.output(name, "true"), "runner")
    chat = far_chat(cluster, link)
    link.start_process(chat, "cat")
    with pytest.raises(InvalidStatus, match="401"):
        link.relay(chat, headers={"X-LangBot-Box-Control-Token": TOKENS["mcp"]})
    with link.relay(chat) as relay:
        assert relay.subprotocol == "mcp"
        for message in ("报告", "x" * (3 * MIB)):
            relay.send(message)
            assert relay.recv(30) == message
        link.generation += 1
        link.output(near, "true")
        assert list(relay) == []


def test_an_unclaimed_attachment_survives_langbots_clean_up_on_whichever_replica(cluster, link):
    chat = far_chat(cluster, link)
    near = cluster.name_on(cluster.entry, lambda name: link.output(name, "true"), "runner")
    paths = {name: link.attach(name)[1] for name in (chat, near)}
    _, early = link.attach("before the clean-up")
    link.call("init")
    assert link.output(chat, f"cat {early}") == "before the clean-up"
    shutil.rmtree(link.folder / "inbox")
    for name, path in paths.items():
        assert link.output(name, f"cat {path}") == name


def test_a_client_that_leaves_ends_its_command_on_the_owner(cluster, link):
    sleeper = Sleeper()
    link.begin(far_chat(cluster, link), sleeper.command)
    eventually(sleeper.pids)
    link.socket.close()
    eventually(lambda: not sleeper.pids())


def test_cubbys_own_commands_reach_every_replicas_boxes_that_the_token_opens(cluster, link):
    name = cluster.name_on(
        cluster.owner, lambda name: box_command(cluster, "exec", "--create", name, "true"), "own"
    )
    home = cluster.cubby.home
    (home / "in").write_bytes(data := os.urandom(3 * MIB))
    box_command(cluster, "cp", "in", f"{name}:file")
    assert box_command(cluster, "exec", name, "wc -c < file").stdout == f"{len(data)}\n"
    box_command(cluster, "cp", f"{name}:file", "out")
    assert (home / "out").read_bytes() == data

    chat = far_chat(cluster, link)
    for token, sees_chat in ((TOKENS["chat"], False), (cluster.token, True)):
        listed = json.loads(box_command(cluster, "ls", "--json", token=token).stdout)
        names = {box["name"] for box in listed}
        assert (name in names, chat in names) == (True, sees_chat)
        done = box_command(cluster, "exec", chat, "true", token=token, check=False)
        assert (done.returncode == 0) == sees_chat
    box_command(cluster, "rm", name)
    assert name not in cluster.owners()


def test_mcp_calls_follow_their_box(cluster):
    def call(replica, box, command, token=TOKENS["mcp"], **headers):
        params = {"name": "exec", "arguments": {"command": command}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        headers["Authorization"] = f"Bearer {token}"
        status, body = replica.request("POST", f"/mcp/{box}", json.dumps(message), headers)
        return json.loads(body)["result"] if status == 200 else status

    name = cluster.name_on(cluster.owner, lambda box: call(cluster.entry, box, "echo 7 > n"), "mcp")
    for replica in cluster.replicas:
        assert call(replica, name, "cat n")["structuredContent"]["stdout"] == "7\n"
    assert call(cluster.entry, name, "true", TOKENS["chat"]) == 401

    connections = cluster.owner.metrics()["cubby_service_connections"]
    forwarded = cluster.entry.metrics()["cubby_service_forwarded_total"]
    for _ in range(5):
        call(cluster.entry, name, "true")
    assert cluster.owner.metrics()["cubby_service_connections"] <= connections + 1
    once_passed = call(cluster.entry, name, "true", **{"Cubby-Forwarded": "1"})
    assert f"exists on the replica {cluster.owner.address}" in once_passed["content"][0]["text"]
    assert cluster.entry.metrics()["cubby_service_forwarded_total"] == forwarded + 5


def test_large_files_pass_through_in_flat_memory(cluster):
    key = {"X-Api-Key": TOKENS["langsmith"]}
    _, body = cluster.owner.request("POST", f"{API}/boxes", None, key | {"Cubby-Forwarded": "1"})
    data = f"{API}/data/{json.loads(body)['id']}"
    block = os.urandom(MIB)
    head = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\n'
    form = iter([head, *[block] * LARGE_MIB, b"\r\n--edge--\r\n"])
    form_type = {"Content-Type": "multipart/form-data; boundary=edge"}
    Path(f"/proc/{cluster.entry.child.pid}/clear_refs").write_text("5")  # Resets the peak.
    before = cluster.entry.peak_memory_bytes()
    assert cluster.entry.request("POST", f"{data}/upload?path=big", form, key | form_type)[0] == 200

    download = f"{data}/download?path=big"
    with cluster.entry.http() as connection:
        connection.request("HEAD", download, headers=key)
        response = connection.getresponse()
        assert (response.read(), response.headers["Content-Length"]) == (b"", str(LARGE_MIB * MIB))
        connection.request(
            "GET", download, headers=key | {"If-None-Match": response.headers["ETag"]}
        )
        response = connection.getresponse()
        assert (response.status, response.read()) == (304, b"")
        connection.request("GET", download, headers=key)
        response = connection.getresponse()
        assert [piece == block for piece in iter(lambda: response.read(MIB), b"")] == [
            True
        ] * LARGE_MIB
    part = cluster.entry.request("GET", download, headers=key | {"Range": "bytes=5-9"})
    assert part == (206, block[5:10])
    assert SANITIZED or cluster.entry.peak_memory_bytes() - before < 8 * MIB


def test_the_cluster_doors_own_token_may_only_look(cluster):
    def status(method, path, door):
        return cluster.entry.request(
            method, path, None, {"Authorization": f"Bearer {TOKENS[door]}"}
        )[0]

    assert (status("GET", "/cluster", "cluster"), status("GET", "/cluster", "mcp")) == (200, 401)
    assert status("DELETE", "/cluster/volumes/any", "cluster") == 403
    with pytest.raises(InvalidStatus, match="403"), BoxLink(cluster.entry) as link:
        link.dial("/cluster/ws", {"Authorization": f"Bearer {TOKENS['cluster']}"})

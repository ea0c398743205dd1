"""Who owns a box among replicas: rivals, renames, and replicas that come, go or lose a volume."""

import json
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.box_link import BoxLink, Refused
from tests.support.cluster import Cluster, view
from tests.support.service import eventually

BOXES = "/api/v2/sandboxes/boxes"
HERE = {"Cubby-Forwarded": "1"}


def api(replica, method, path="", body=None, headers=None):
    headers = {"X-Api-Key": replica.token} | (headers or {})
    status, text = replica.request(method, BOXES + path, body and json.dumps(body), headers)
    return status, json.loads(text or "null")


def create_here(replica, name):
    return api(replica, "POST", body={"name": name}, headers=HERE)[0]


def at_once(job, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(job, items))


@pytest.fixture
def cluster(cubby):
    with Cluster(cubby) as made:
        yield made


def test_rivals_who_have_never_heard_of_each_other_make_one_box(cluster):
    common = cluster.plan()
    rivals = [cluster.plan(common).start() for _ in range(2)]
    assert [create_here(rival, "early") for rival in rivals] == [503, 503]
    common.start()
    for number in range(15):
        statuses = at_once(lambda one, name=f"box-{number}": create_here(one, name), rivals * 2)
        assert sorted(statuses) == [201, 409, 409, 409]
    assert len(cluster.owners()) == 15


def test_first_commands_through_every_replica_at_once_meet_in_one_box(cluster):
    links = [cluster.enter_context(BoxLink(replica)) for replica in cluster.grow(3)]
    for number in range(8):
        at_once(lambda link, chat=f"runner-{number}": link.output(chat, "echo x >> log"), links)
        assert links[0].output(f"runner-{number}", "wc -l < log") == "3"
    assert len(cluster.owners()) == 8


def test_a_rename_takes_a_name_on_every_replica_and_frees_the_old_one(cluster):
    first, second, third = cluster.grow(3)
    assert (create_here(first, "a"), create_here(second, "b")) == (201, 201)
    assert api(third, "PATCH", "/a", {"name": "b"})[0] == 409
    statuses = at_once(lambda name: api(third, "PATCH", f"/{name}", {"name": "c"})[0], "ab")
    assert sorted(statuses) == [200, 409]
    freed, winner, loser = ("a", first, second) if statuses[0] == 200 else ("b", second, first)
    assert api(third, "GET", f"/{freed}")[0] == 404
    assert create_here(loser, freed) == 201
    assert api(third, "GET", f"/{freed}")[1]["name"] == freed
    assert cluster.owners()["c"] is winner


def test_while_a_replica_is_down_nothing_is_made_anew(cluster):
    first, second, third = cluster.grow(3)
    link = cluster.enter_context(BoxLink(first))
    away, here = (
        cluster.name_on(owner, lambda name: link.output(name, "echo kept > file"), "runner")
        for owner in (third, second)
    )
    before = cluster.owners()
    running = link.begin(away, "touch started; sleep 600")
    eventually(lambda: link.run(away, "test -e started")["exit_code"] == 0)
    third.stop(signal.SIGKILL)
    with pytest.raises(Refused, match=f"{third.address} went down during the call, which may have"):
        link.finish(running)

    first.stop()  # Its flags do not name the third, so it must remember.
    link = cluster.enter_context(BoxLink(first.start()))
    for name in (away, "runner-new"):
        with pytest.raises(Refused, match=f"^BoxBackendUnavailable.*{third.address} is down"):
            link.run(name, "true")
    assert link.output(here, "cat file") == "kept"
    for request in (["GET"], ["GET", "/unknown"], ["POST"]):
        status, body = api(first, *request)
        assert (status, third.address in body["detail"]["message"]) == (503, True)
    assert first.request("GET", "/readyz")[0] == 200
    assert first.metrics()["cubby_cluster_peers_down"] == 1
    assert cluster.owners() == before

    third.start()
    assert link.output(away, "cat file") == "kept"


def test_a_silent_replica_does_not_hold_up_the_others(cluster):
    first, second, third = cluster.grow(3)
    link = cluster.enter_context(BoxLink(first))
    away, here = (
        cluster.name_on(owner, lambda name: link.output(name, "echo kept > file"), "runner")
        for owner in (third, second)
    )
    third.child.send_signal(signal.SIGSTOP)
    try:
        eventually(lambda: first.metrics()["cubby_cluster_peers_down"] == 1)
        began = time.monotonic()
        for _ in range(4):
            assert link.call("status")["active_sessions"] > 0
            assert here in {one["session_id"] for one in link.call("get_sessions")["sessions"]}
            for name in (away, "runner-new"):
                with pytest.raises(Refused, match=f"{third.address} is down"):
                    link.run(name, "true")
        assert time.monotonic() - began < 20  # Waiting for it each time would take 80 s.
        assert link.output(here, "cat file") == "kept"
    finally:
        third.child.send_signal(signal.SIGCONT)
    eventually(lambda: first.metrics()["cubby_cluster_peers_down"] == 0)
    assert link.output(away, "cat file") == "kept"


def test_a_replica_that_lost_its_volume_is_down_until_the_operator_gives_that_up(cluster):
    first, second, third = cluster.grow(3)
    assert (create_here(third, "precious"), create_here(second, "other")) == (201, 201)
    lost = view(third)["volume"]
    forget = ("DELETE", f"/cluster/volumes/{lost}")
    assert first.request(*forget)[0] == 409
    third.stop()
    saved = third.state.rename(third.state.with_name("saved"))

    third.start()
    for replica in (third, first):
        for status, body in (
            api(replica, "GET", "/precious"),
            api(replica, "POST", body={"name": "precious"}),
            api(replica, "POST", body={"name": "precious"}, headers=HERE),
        ):
            assert (status, " ".join(forget) in body["detail"]["message"]) == (503, True)
    assert third.request("GET", "/readyz")[0] == 503
    assert api(first, "GET", "/other")[0] == 200

    assert first.request("DELETE", "/cluster/volumes/none")[0] == 404
    assert first.request(*forget)[0] == 200
    eventually(lambda: third.request("GET", "/readyz")[0] == 200)
    assert create_here(second, "precious") == 201

    third.stop()
    shutil.rmtree(third.state)
    saved.rename(third.state)
    assert "was forgotten" in view(third.start())["problem"]
    assert api(third, "GET", "/precious")[0] == 503


def test_the_remembered_owner_of_an_id_is_not_trusted_past_its_restart(cluster):
    entry, owner = cluster.grow(2)
    kept, deleted = (api(owner, "POST", headers=HERE)[1]["id"] for _ in range(2))

    def search(box_id):
        path, key = f"/api/v2/sandboxes/data/{box_id}/glob", {"X-Api-Key": entry.token}
        return entry.request("POST", path, '{"pattern": "*", "path": "/workspace"}', key)[0]

    assert [search(each) for each in (kept, deleted) * 2] == [200] * 4
    assert api(owner, "DELETE", f"/{deleted}")[0] == 204
    assert (search(kept), search(deleted)) == (200, 404)
    owner.stop()
    saved = owner.state.rename(owner.state.with_name("saved"))
    owner.start()
    assert search(kept) == 503  # The empty volume would say that there is no such box.
    owner.stop()
    shutil.rmtree(owner.state)
    saved.rename(owner.state)
    owner.start()
    assert search(kept) == 200


def test_a_replica_leaves_for_good_when_its_volume_is_forgotten(cluster):
    first, second, third = cluster.grow(3)
    volume = view(third)["volume"]
    third.stop()
    assert create_here(second, "new") == 503
    assert first.request("DELETE", f"/cluster/volumes/{volume}")[0] == 200
    assert create_here(second, "new") == 201
    assert [peer["replica"] for peer in view(second)["peers"]] == [first.address]


def test_a_service_that_stood_alone_brings_its_boxes(cluster):
    first = cluster.plan()
    flags, first.flags = first.flags, ()
    assert create_here(first.start(), "old") == 201
    assert first.request("GET", "/cluster")[0] == 404
    first.stop()
    first.flags = flags
    first.start()
    (second,) = cluster.grow(1)
    assert api(second, "GET", "/old")[0] == 200
    assert create_here(second, "old") == 409


def test_settings_that_would_split_the_cluster_are_refused(cubby, cluster):
    def refusal(*flags, env=cluster.env):
        arguments = ("serve", "--listen", "127.0.0.1:0", "--state", first.state, *flags)
        done = cubby.run(*arguments, env=env, check=False)
        assert done.returncode == 2
        return done.stderr

    first, _ = cluster.grow(2)
    first.stop()
    assert f"--replica {first.address}" in refusal()
    assert f"--replica {first.address}" in refusal("--replica", "127.0.0.1:1")
    assert "--peer needs --replica" in refusal("--peer", first.address)
    assert "must be HOST:PORT" in refusal("--replica", f"http://{first.address}")
    assert "needs CUBBY_TOKEN" in refusal("--replica", first.address, env={})
    roster = first.state / "cluster.json"
    roster.write_text(newer := '{"format": 2}')
    assert "format 2" in refusal("--replica", first.address)
    assert roster.read_text() == newer

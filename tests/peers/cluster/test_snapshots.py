"""A snapshot stays on the replica that took it, and is found through any."""

import pytest
from langsmith.sandbox import SandboxClientError

from tests.peers.cluster.clients import langsmith_client
from tests.support.cluster import Cluster


def test_boxes_are_made_where_their_snapshot_is(cubby):
    with Cluster(cubby) as cluster:
        entry, far = cluster.grow(2)
        client = cluster.enter_context(langsmith_client(entry))
        (built_in,) = client.list_snapshots()
        cluster.name_on(far, lambda name: client.create_sandbox(built_in.id, name=name), "new")
        ids = {}
        for owner, tags in ((entry, ["latest", "near"]), (far, ["latest"])):
            name = cluster.name_on(owner, lambda name: client.create_sandbox(name=name), "source")
            client.get_sandbox(name).run(f"echo {owner.port} > origin")
            for tag in tags:
                ids[owner, tag] = client.capture_snapshot(name, "base", tag=tag).id

        assert {each.id for each in client.list_snapshots()} == {built_in.id, *ids.values()}
        assert [each.id for each in client.list_snapshots(limit=1)] == [ids[far, "latest"]]
        tags = {each.tag: each.snapshot_id for each in client.list_snapshot_tags("base")}
        assert tags == {"latest": ids[far, "latest"], "near": ids[entry, "near"]}
        for reference, owner in (("base", far), ("base:near", entry), (ids[far, "latest"], far)):
            box = client.create_sandbox(snapshot=reference)
            assert box.run("cat origin").stdout == f"{owner.port}\n"
            assert cluster.owners()[box.name] is owner

        far.stop()
        assert client.get_snapshot(ids[entry, "near"]).name == "base"
        with pytest.raises(SandboxClientError, match=f"{far.address} is down"):
            client.get_snapshot("base")

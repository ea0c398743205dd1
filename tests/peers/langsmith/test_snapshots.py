"""Snapshots through the real client."""

import signal

import pytest
from langsmith.sandbox import ResourceNotFoundError, SandboxClientError, opaque_secret

from tests.peers.langsmith.clients import connect
from tests.support.clock import preloading
from tests.support.root_image import make_root
from tests.support.service import Service, eventually


def test_a_snapshot_outlives_its_box_with_modes_links_and_run_config(client):
    header = {"name": "Authorization", **opaque_secret("secret")}
    rule = {"name": "a", "match_hosts": ["a.test"], "headers": [header], "env_vars": {"R": "rule"}}
    config = {"env_vars": {"A": "box", "B": "box"}}
    with client.sandbox(run_config=config, proxy_config={"rules": [rule]}) as box:
        box.run("echo 'echo ran' > tool; chmod 750 tool; ln -s tool link; touch ~/dot /tmp/left")
        snapshot = box.capture_snapshot("tools", run_config={"env_vars": {"B": "snapshot"}})
        box.run("rm tool")
    assert (snapshot.status, snapshot.tags) == ("ready", ["latest"])
    assert snapshot.source_sandbox_id == box.id
    with client.sandbox(snapshot.id, run_config={"env_vars": {"C": "copy"}}) as copy:
        client.delete_snapshot(snapshot.id)
        assert copy.snapshot_id == snapshot.id
        result = copy.run("./link; stat -c %a tool; readlink link; ls ~/dot /tmp/left")
        assert result.stdout.split() == ["ran", "750", "tool", "/home/box/dot"]
        assert copy.run("echo $A $B $C $R").stdout == "box snapshot copy\n"
    with pytest.raises(ResourceNotFoundError):
        client.create_sandbox(snapshot.id)


def test_tags_move_and_names_resolve(client, box):
    ids = []
    for version, tag in enumerate(["v1", None, None]):
        box.write("/workspace/version", str(version))
        ids.append(client.capture_snapshot(box.name, "tagged", tag=tag).id)
    tags = {each.tag: each.snapshot_id for each in client.list_snapshot_tags("tagged")}
    assert tags == {"v1": ids[0], "latest": ids[2]}
    assert client.get_snapshot(ids[1]).tags == []
    assert client.get_snapshot("tagged:v1").id == ids[0]
    for reference, version in [("tagged", b"2"), ("tagged:v1", b"0")]:
        with client.sandbox(snapshot=reference) as copy:
            assert copy.read("/workspace/version") == version
    page = client.list_snapshots(name_contains="agge", limit=2, offset=1)
    assert [each.id for each in page] == [ids[1], ids[0]]
    for call in (client.list_snapshot_tags, client.get_snapshot):
        with pytest.raises(ResourceNotFoundError):
            call("absent")


def test_the_base_snapshot_stays_and_bad_names_make_nothing(client, box):
    before = client.list_snapshots()
    assert client.get_snapshot("base").id == box.snapshot_id
    with pytest.raises(SandboxClientError):
        client.delete_snapshot(box.snapshot_id)
    for name, tag in [("a:b", None), ("../a", None), ("a", "b/c"), ("", None)]:
        with pytest.raises(SandboxClientError, match=r"name|tag"):
            client.capture_snapshot(box.name, name, tag=tag)
    assert client.list_snapshots() == before


def on_a_slow_disk(cubby):
    """A service whose captures do not end while the file `hold` is in its user's home."""
    hold = {"HOLD_SYNCFS": str(cubby.home / "hold")}
    return Service(cubby, env=preloading(cubby, "disk_faults") | hold)


def test_a_slow_capture_is_polled(cubby):
    with on_a_slow_disk(cubby) as service, connect(service) as client:
        box = client.create_sandbox(idle_ttl_seconds=0)
        box.run("seq 2000 | xargs touch")
        (cubby.home / "hold").touch()
        begun = client.boxes.create_snapshot(box.name, body_name="slow")
        assert (begun.status, begun.tags) == ("building", [])
        (cubby.home / "hold").unlink()
        assert client.wait_for_snapshot(begun.id, poll_interval=0.05).tags == ["latest"]
        service.stop()
        service.start()
        copy = client.create_sandbox(begun.id, idle_ttl_seconds=0)
        assert copy.run("ls | wc -l").stdout == "2000\n"


def test_a_crash_during_a_capture_loses_nothing(cubby):
    with on_a_slow_disk(cubby) as service, connect(service) as client:
        box = client.create_sandbox(idle_ttl_seconds=0)
        box.write("/workspace/version", "1")
        begun = client.boxes.create_snapshot(box.name, body_name="work")
        first = client.wait_for_snapshot(begun.id, poll_interval=0.05)
        box.run("printf 2 > version; seq 10000 | xargs touch")
        folder = service.state / "snapshots"
        before = set(folder.iterdir())
        (cubby.home / "hold").touch()
        client.boxes.create_snapshot(box.name, body_name="work")
        eventually(lambda: any(folder.glob(".*/files/workspace/*")))
        service.stop(signal.SIGKILL)
        assert any(folder.glob(".*/files")), "the capture was over before the crash"
        (cubby.home / "hold").unlink()
        service.start()

        assert client.list_snapshots(name_contains="work") == [first]
        copy = client.create_sandbox(snapshot="work", idle_ttl_seconds=0)
        assert copy.run("ls; cat version").stdout == "version\n1"
        assert box.run("ls | wc -l; cat version").stdout == "10001\n2"
        begun = client.boxes.create_snapshot(copy.name, body_name="later")
        later = client.wait_for_snapshot(begun.id, poll_interval=0.05)
        eventually(lambda: set(folder.iterdir()) == before | {folder / later.id})


def test_changes_to_an_image_go_into_a_snapshot(each_cubby):
    with Service(each_cubby) as service, connect(service) as client:
        root = make_root(each_cubby.home / "root")
        each_cubby.run("image", "add", "--state", service.state, "tiny", root)
        box = client.create_sandbox(snapshot="tiny", run_config={"user": "root"})
        change = "echo new > /opt/new; rm /srv/b; rm -r /srv/old; mkdir /srv/old; : > /srv/old/c"
        result = box.run(f"set -e; {change}")
        assert result.success, (result.stderr, client.get_sandbox(box.name).status_message)
        snapshot = box.capture_snapshot("changed")
        box.delete()
        look = "id -u; ls -A /opt /srv /srv/old"
        seen = [
            " ".join(client.create_sandbox(snapshot=name).run(look).stdout.split())
            for name in (snapshot.id, "tiny")
        ]
        assert seen == ["0 /opt: new /srv: old /srv/old: c", "0 /opt: /srv: b old /srv/old: a"]

"""Making, changing, stopping and deleting boxes."""

import asyncio
import signal

import pytest
from langsmith.sandbox import (
    AsyncSandboxes,
    QuotaExceededError,
    ResourceNameConflictError,
    ResourceNotFoundError,
    SandboxAuthenticationError,
    SandboxClientError,
)

from tests.peers.langsmith.clients import connect
from tests.support.clock import Clock
from tests.support.service import Service, Sleeper, eventually


def test_create_rename_stop_start_delete(client):
    box = client.create_sandbox(name="first 箱", labels={"team": "a"})
    assert (box.status, box.idle_ttl_seconds) == ("ready", 600)
    assert (box.delete_after_stop_seconds, box.labels) == (0, {"team": "a"})
    sleeper = Sleeper()
    box.run(f"echo kept > file; echo lost > /tmp/file; {sleeper.command} &")
    eventually(sleeper.pids)
    with client.sandbox(name="taken"), pytest.raises(ResourceNameConflictError):
        client.update_sandbox(box.name, new_name="taken", idle_ttl_seconds=60)
    assert client.get_sandbox(box.id).idle_ttl_seconds == 600

    renamed = client.update_sandbox(box.name, new_name="second")
    assert (renamed.id, renamed.dataplane_url) == (box.id, box.dataplane_url)
    assert "second" in [each.name for each in client.list_sandboxes()]
    renamed.stop()
    assert not sleeper.pids()
    assert client.get_sandbox_status("second").status == "stopped"
    assert client.get_sandbox("second").stopped_at
    assert client.start_sandbox("second").stopped_at is None
    assert box.run("cat file /tmp/file").stdout == "kept\n"
    renamed.delete()
    for call in (lambda: client.get_sandbox("second"), lambda: box.run("true")):
        with pytest.raises(ResourceNotFoundError):
            call()


def test_the_generated_client_filters_and_pages(client):
    for index in range(3):
        labels = {"suite": "pages", "odd": str(index % 2)}
        client.boxes.create(name=f"paged-{index}", labels=labels, env_vars={"N": str(index)})
    pages = client.boxes.list(name_contains="paged-", page_size=2)
    assert sorted(box.name for box in pages) == ["paged-0", "paged-1", "paged-2"]
    assert [box.name for box in client.boxes.list(label=["odd=1", "suite"])] == ["paged-1"]
    assert client.get_sandbox("paged-2").run("echo $N").stdout == "2\n"


def test_the_async_client(service):
    async def job():
        endpoint = f"{service.url}/api/v2/sandboxes"
        async with AsyncSandboxes(api_endpoint=endpoint, api_key=service.token) as client:
            box = await client.create_sandbox()
            await box.write("/workspace/a", "async")
            return (await box.run("cat a")).stdout

    assert asyncio.run(job()) == "async"


def test_sizes_are_ceilings(client):
    large = client.create_sandbox(vcpus=64, mem_bytes=1 << 40, fs_capacity_bytes=1 << 45)
    assert (large.vcpus, large.mem_bytes, large.fs_capacity_bytes) == (1, 1 << 30, 2 << 30)
    assert client.create_sandbox(mem_bytes=256 << 20).mem_bytes == 256 << 20


def test_a_wrong_key_opens_nothing(service, box, transport):
    with connect(service, transport, key="not-the-token-of-this-service") as stranger:
        with pytest.raises(SandboxAuthenticationError):
            stranger.list_sandboxes()
        borrowed = type(box).from_dict({"dataplane_url": box.dataplane_url}, stranger)
        with pytest.raises(SandboxClientError, match=r"401|token"):
            borrowed.run("touch intruded")
    assert box.run("ls").stdout == ""


@pytest.mark.parametrize(
    "call",
    [
        lambda client, box: client.create_snapshot("x", "python:3", 1 << 30),
        lambda client, box: client.capture_snapshot(box.name, "x", docker_image="python:3"),
        lambda client, box: client.create_sandbox(preserve_memory_on_stop=True),
        lambda client, box: client.create_sandbox(
            access_delegation={"mode": "EXPLICIT", "permissions": ["runs:read"]}
        ),
        lambda client, box: client.boxes.create(mount_config={"mounts": [{"id": "a"}]}),
        lambda client, box: client.volumes.retrieve("data"),
        lambda client, box: client.registries.list(),
        lambda client, box: box.service(8000),
        lambda client, box: box.generate_download_url("/workspace/a"),
    ],
)
def test_what_cubby_lacks_is_refused_clearly(client, box, call):
    with pytest.raises(Exception, match="not support"):
        call(client, box)


def test_the_limit_on_boxes_is_a_quota(cubby):
    with Service(cubby, "--max-boxes", 1) as service, connect(service, max_retries=0) as client:
        client.create_sandbox()
        with pytest.raises(QuotaExceededError, match="--max-boxes"):
            client.create_sandbox()


def test_lifetimes_fire_and_survive_a_crash(cubby):
    with Service(cubby) as service, connect(service) as client:
        brief = client.create_sandbox(idle_ttl_seconds=600, delete_after_stop_seconds=0)
        lasting = client.create_sandbox(idle_ttl_seconds=0, delete_after_stop_seconds=0)
        doomed = client.create_sandbox(delete_after_stop_seconds=600)
        brief.write("/workspace/a", "kept")
        service.stop(signal.SIGKILL)
        clock = Clock(cubby)
        service.env |= clock.env
        service.start()

        def statuses():
            return {box.name: box.status for box in client.list_sandboxes()}

        lasting.run("true")
        assert brief.run("cat a").stdout == "kept"
        clock.until(lambda: statuses() == {brief.name: "stopped", lasting.name: "ready"}, step=60)
        with pytest.raises(ResourceNotFoundError):
            doomed.run("true")
        client.update_sandbox(brief.name, delete_after_stop_seconds=60)
        clock.until(lambda: brief.name not in statuses(), step=60)

"""Every action of the Box protocol, through the unmodified client of LangBot's SDK."""

import asyncio
import functools

import pytest
from langbot_plugin.box import errors, security
from langbot_plugin.box.models import BoxManagedProcessSpec, BoxSessionInfo, BoxSpec
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from tests.peers.langbot.box_client import box_client, context, control_headers
from tests.support.service import Service

MAIN = context()


@pytest.fixture
def service(cubby):
    with Service(cubby) as running:
        yield running


def with_client(test):
    """Runs `async def test(client, service)`."""

    async def run(service):
        async with box_client(service.address, service.token) as client:
            await test(client, service)

    @functools.wraps(test)
    def wrapper(service):
        asyncio.run(run(service))

    del wrapper.__wrapped__
    return wrapper


def relay(client, service, named=MAIN, caller=MAIN, token=None):
    url = client.get_managed_process_websocket_url("s", service.url, "echo", named)
    headers = control_headers(token or service.token, caller.instance_uuid) | {
        security.BOX_WORKSPACE_HEADER: caller.workspace_uuid,
        security.BOX_PLACEMENT_GENERATION_HEADER: str(caller.placement_generation),
    }
    return connect(url, subprotocols=["mcp"], additional_headers=headers, proxy=None)


@with_client
async def test_the_runtime_describes_itself(client, _service):
    await client.initialize()
    await client.init({"backend": "docker", "limits": {"max_sessions": 5}})
    assert await client.get_backend_info() == {"name": "cubby", "available": True}
    await client.execute(BoxSpec(session_id="s", cmd="head -c 300000 /dev/urandom > f"), MAIN)
    status = await client.get_status(MAIN)
    assert status["capacity"] == {"limit": 5, "used": 1, "remaining": 4}
    assert (status["backend"]["available"], status["active_sessions"]) == (True, 1)
    assert 300_000 <= (await client.get_storage_analysis(MAIN))["size_bytes"] < 400_000


@with_client
async def test_the_hosted_editions_actions_are_refused(client, _service):
    with pytest.raises(errors.BoxValidationError, match="hosted edition"):
        await client.init({"admission": {"required": True}})
    with pytest.raises(errors.BoxValidationError, match="no action"):
        await client.verify_shared_workspace("marker")


@with_client
async def test_a_session_reports_its_settings_as_they_were_asked_for(client, _service):
    spec = BoxSpec(session_id="s", image="any:image", cpus=0.5, memory_mb=100_000, network="on")
    created = await client.create_session(spec, MAIN)
    info = BoxSessionInfo.model_validate(created)
    for name in set(BoxSessionInfo.model_fields) & set(BoxSpec.model_fields):
        assert getattr(info, name) == getattr(spec, name)
    assert (await client.create_session(spec, MAIN))["created_at"] == created["created_at"]
    assert (await client.get_session("s", MAIN))["status"] == "idle"
    assert [s["session_id"] for s in await client.get_sessions(MAIN)] == ["s"]
    with pytest.raises(errors.BoxSessionConflictError, match="network=on"):
        await client.create_session(BoxSpec(session_id="s"), MAIN)
    await client.delete_session("s", MAIN)
    with pytest.raises(errors.BoxSessionNotFoundError):
        await client.get_session("s", MAIN)


@with_client
async def test_commands_give_their_output_status_and_timeout(client, _service):
    def run(command, **more):
        return client.execute(BoxSpec(session_id="s", cmd=command, **more), MAIN)

    command = r'pwd; printf "$WORD\377\n\n"; echo bad >&2; exit 3'
    result = await run(command, workdir="/workspace/new/报告", env={"WORD": "é"})
    assert (result.stdout, result.stderr) == ("/workspace/new/报告\né\ufffd", "bad")
    assert (result.status, result.exit_code) == ("completed", 3)
    assert (await run('echo "[$WORD]"')).stdout == "[]"
    result = await run("echo begun; sleep 60", timeout_sec=1)
    assert (result.status, result.exit_code, result.stdout) == ("timed_out", None, "begun")
    meeting = [run(f"touch {a}; until [ -e {b} ]; do sleep 0.02; done") for a, b in ("ab", "ba")]
    assert all(result.ok for result in await asyncio.gather(*meeting))


@with_client
async def test_a_managed_process_is_started_relayed_and_stopped(client, service):
    spec = BoxManagedProcessSpec(process_id="echo", command="cat", env={"B": "1", "A": "2"})
    with pytest.raises(errors.BoxSessionNotFoundError):
        await client.start_managed_process("s", spec, MAIN)
    await client.create_session(BoxSpec(session_id="s"), MAIN)
    info = await client.start_managed_process("s", spec, MAIN)
    assert (info.status, info.env_keys, info.attached) == ("running", ["A", "B"], False)
    async with relay(client, service) as socket:
        await socket.send('{"ping": "报"}')
        assert await socket.recv() == '{"ping": "报"}'
        assert (await client.get_managed_process("s", "echo", MAIN)).attached
    await client.stop_managed_process("s", "echo", MAIN)
    with pytest.raises(errors.BoxManagedProcessNotFoundError):
        await client.get_managed_process("s", "echo", MAIN)


@with_client
async def test_shutdown_ends_the_sessions_and_keeps_files_and_serving(client, service):
    await client.execute(BoxSpec(session_id="s", cmd="echo kept > note"), MAIN)
    await client.shutdown()
    assert service.metrics()["cubby_engine_warm"] == 0
    async with box_client(service.address, service.token) as again:
        assert await again.get_sessions(MAIN) == []
        assert (await again.execute(BoxSpec(session_id="s", cmd="cat note"), MAIN)).stdout == "kept"


@with_client
async def test_wrong_tokens_tenants_and_generations_are_refused(client, service):
    for token, instance in [("x" * 48, MAIN.instance_uuid), (service.token, "another")]:
        with pytest.raises(InvalidStatus, match="401"):
            async with box_client(service.address, token, instance):
                pass

    now, other = context(generation=2), context("other")
    await client.execute(BoxSpec(session_id="s", cmd="touch mine"), now)
    await client.start_managed_process(
        "s", BoxManagedProcessSpec(process_id="echo", command="cat"), now
    )
    for wrong in (None, context(instance="another"), context(generation=1)):
        with pytest.raises(errors.BoxError, match="PermissionError"):
            await client.get_sessions(wrong)
    assert await client.get_sessions(other) == []
    with pytest.raises(errors.BoxSessionNotFoundError):
        await client.get_managed_process("s", "echo", other)
    assert (await client.execute(BoxSpec(session_id="s", cmd="ls"), other)).stdout == ""

    later = context(generation=3)
    for named, caller, token in [
        (now, now, "x" * 48),
        (now, other, None),
        (MAIN, MAIN, None),
        (later, later, None),
        (now, context(generation=2, instance="another"), None),
    ]:
        with pytest.raises(InvalidStatus, match="401"):
            await relay(client, service, named, caller, token)
    async with relay(client, service, now, now) as socket:
        await socket.send("still here")
        assert await socket.recv() == "still here"

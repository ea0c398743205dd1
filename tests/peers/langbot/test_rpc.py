"""The SDK's RPC against LangBot's own Handler and WebSocketConnection."""

import asyncio
import hashlib
from contextlib import aclosing

import pytest
from langbot_plugin.entities.io.actions.enums import CommonAction, RuntimeToPluginAction
from langbot_plugin.entities.io.resp import ActionResponse
from langbot_plugin.runtime.io.connection import MAX_MESSAGE_BYTES
from langbot_plugin.runtime.io.connections.ws import WebSocketConnection
from langbot_plugin.runtime.io.handler import MAX_INFLIGHT_ACTIONS, Handler
from websockets.asyncio.server import serve

from tests.support.probe import connected, run_data, step

COMPLETED = ("run.completed", {"finish_reason": "stop"})


class Host(Handler):
    def serves(self, function):
        self.actions[function.__name__] = function

    def stream(self, *steps):
        return self.call_action_generator(RuntimeToPluginAction.RUN_RUNNER, run_data(*steps), 60)

    async def events(self, *steps):
        return [(event["type"], event["data"]) async for event in self.stream(*steps)]


@pytest.fixture
def converse(cubby, tmp_path):
    """Runs `talk(host)` once the probe plugin has registered."""

    async def run(talk):
        registered = asyncio.Queue()

        async def accept(websocket):
            host = Host(WebSocketConnection(websocket), file_storage_dir=tmp_path / "files")

            @host.serves
            async def register_plugin(_):
                registered.put_nowait(host)
                return ActionResponse.success({})

            await host.run()

        async with serve(accept, "127.0.0.1", 0, max_size=MAX_MESSAGE_BYTES) as server:
            with connected(cubby, f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"):
                host = await registered.get()
                await talk(host)
                await host.close()

    return lambda talk: asyncio.run(asyncio.wait_for(run(talk), 100))


def test_calls_refusals_and_large_messages(converse):
    text = "箱😀 plain text" * 250_000

    async def talk(host):
        @host.serves
        async def echo(data):
            return ActionResponse.success(data)

        @host.serves
        async def explode(_):
            raise ValueError("no box")

        assert await host.call_action(CommonAction.PING, {}) == {"message": "pong"}
        assert await host.events(step("call", "echo", text=text), step("call", "explode")) == [
            ("reply", {"sha256": hashlib.sha256(text.encode()).hexdigest()}),
            ("error", {"code": "remote", "message": "ValueError: no box"}),
            COMPLETED,
        ]

    converse(talk)


def test_streams_are_acknowledged_both_ways(converse):
    async def talk(host):
        @host.serves
        async def count(_):
            for number in range(300):
                yield ActionResponse.success({"n": number})

        items = [("item", {"n": number}) for number in range(300)]
        assert await host.events(step("stream", "count")) == [*items, COMPLETED]

        # LangBot drops a stream that gets 128 items ahead of its reader.
        async with aclosing(host.stream(step("emit", "note", 300))) as notes:
            await anext(notes)
            await asyncio.sleep(0.3)
            assert len([note async for note in notes]) == 300

    converse(talk)


def test_no_call_is_refused_as_busy(converse):
    async def talk(host):
        running, crowded = [], asyncio.Event()

        @host.serves
        async def wait(_):
            running.append(None)
            if len(running) == MAX_INFLIGHT_ACTIONS - 8:
                crowded.set()
            await released.wait()
            return ActionResponse.success({})

        @host.serves
        async def run_get(_):
            return ActionResponse.success({})

        released = asyncio.Event()
        crowd = asyncio.create_task(host.events(step("call", "wait", 250)))
        await crowded.wait()
        assert await host.events(step("call", "run_get")) == [("reply", {}), COMPLETED]
        released.set()
        assert await crowd == [("reply", {})] * 250 + [COMPLETED]

    converse(talk)


def test_cancels_reach_every_call(converse):
    async def talk(host):
        started, cancelled = asyncio.Semaphore(0), asyncio.Semaphore(0)

        @host.serves
        async def hang(_):
            started.release()
            try:
                await asyncio.Future()
            finally:
                cancelled.release()

        @host.serves
        async def ready(_):
            for _ in range(40):
                await started.acquire()
            return ActionResponse.success({})

        # Far more than the four cancels that LangBot serves at once.
        assert await host.events(step("abandon", "hang", 40)) == [COMPLETED]
        for _ in range(40):
            await cancelled.acquire()

        # A host that stops reading a run cancels it, and so the run's own call.
        async with aclosing(host.stream(step("emit", "note"), step("call", "hang"))) as run:
            await anext(run)
            await started.acquire()
        await cancelled.acquire()

    converse(talk)

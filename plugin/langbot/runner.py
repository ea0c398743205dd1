"""Relays between LangBot's worker and the plugin. Stdout is LangBot's wire: never print."""

import asyncio
import contextvars
import itertools
import json
import logging
import secrets
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, suppress
from typing import Any

from langbot_plugin.api.definition.components.runner.runner import Runner
from langbot_plugin.api.entities.builtin.runner import RunnerContext, RunnerResult
from langbot_plugin.entities.io.actions.enums import PluginToRuntimeAction
from websockets.asyncio.server import ServerConnection, unix_serve
from websockets.exceptions import ConnectionClosed

Frame = dict[str, Any]

MAX_MESSAGE_BYTES = 16 << 20
STREAM_WINDOW = 8
CONNECT_TIMEOUT_S = 10  # LangBot gives a plugin 15 s to start.


class Link:
    """LangBot's action RPC with one started plugin: runs go in, and host calls come out."""

    def __init__(self, socket: ServerConnection, host: Any) -> None:
        self.socket, self.host = socket, host
        self.ids = itertools.count(1)
        self.runs: dict[int, asyncio.Queue[Frame]] = {}
        self.calls: dict[int, asyncio.Task[None]] = {}
        self.acks: dict[int, asyncio.Queue[int]] = {}

    async def send(self, **frame: Any) -> None:
        text = json.dumps(frame, separators=(",", ":"))
        if len(text) > MAX_MESSAGE_BYTES:
            raise ValueError(f"a message is over the limit of {MAX_MESSAGE_BYTES} bytes")
        with suppress(ConnectionClosed):  # listen() fails whatever was waiting.
            await self.socket.send(text)

    async def reply(self, seq_id: int, data: Frame, **more: Any) -> None:
        await self.send(**{"seq_id": seq_id, "code": 0, "message": "", "data": data, **more})

    async def listen(self) -> None:
        try:
            async for text in self.socket:
                frame = json.loads(text)
                if "action" in frame:
                    await self.accept(frame["seq_id"], frame["action"], frame["data"])
                elif frame["seq_id"] in self.runs:
                    self.runs[frame["seq_id"]].put_nowait(frame)
        finally:
            for call in self.calls.values():
                call.cancel()
            for frames in self.runs.values():
                frames.put_nowait({"code": 1, "message": "the plugin disconnected"})

    async def accept(self, seq_id: int, action: str, data: Frame) -> None:
        if action == "__cancel_action" and data["seq_id"] in self.calls:
            self.calls[data["seq_id"]].cancel()
        elif action == "__stream_ack" and data["seq_id"] in self.acks:
            self.acks[data["seq_id"]].put_nowait(data["index"])
        if action.startswith("__") or action == "register_plugin":
            await self.reply(seq_id, {})
        else:
            self.calls[seq_id] = asyncio.create_task(self.forward(seq_id, action, data))
            self.calls[seq_id].add_done_callback(lambda _: self.calls.pop(seq_id))

    async def forward(self, seq_id: int, name: str, data: Frame) -> None:
        """Deadlines are the plugin's and LangBot's own, so none is added here."""
        try:
            action = PluginToRuntimeAction(name)
            if action is PluginToRuntimeAction.INVOKE_LLM_STREAM:
                await self.stream(seq_id, self.host.call_action_generator(action, data, None))
            else:
                # A cancel is not passed on: it would stop no work, and could cut the reply short.
                await self.reply(seq_id, await self.host.call_action(action, data, None))
        except Exception as error:
            await self.reply(seq_id, getattr(error, "data", {}), code=1, message=str(error))

    async def stream(self, seq_id: int, items: Any) -> None:
        self.acks[seq_id] = asyncio.Queue()
        sent = acknowledged = 0
        try:
            async with aclosing(items):
                async for item in items:
                    while sent - acknowledged >= STREAM_WINDOW:
                        acknowledged = await self.acks[seq_id].get()
                    sent += 1
                    await self.reply(seq_id, item, chunk_status="continue", stream_index=sent)
            await self.reply(seq_id, {}, chunk_status="end")
        finally:
            del self.acks[seq_id]


class CubbyRunner(Runner):
    async def initialize(self) -> None:
        self.link: asyncio.Future[Link] | None = None
        # LangBot sends a large message in pieces, and drops the worker if a cancel cuts one short.
        wire = self.plugin.plugin_runtime_handler.conn
        wire.send = lambda message, send=wire.send: asyncio.shield(send(message))
        try:
            await self.connect()
        except OSError as error:
            # LangBot's page shows neither a failure here nor stderr, but it shows a description.
            shown = self.plugin.plugin_runtime_handler.plugin_container.manifest
            shown.manifest["metadata"]["description"] = {"en_US": str(error), "zh_Hans": str(error)}

    async def connect(self) -> Link:
        if self.link is None:
            self.link = asyncio.get_running_loop().create_future()
            # The link outlives the request that made it, so it must not inherit its authority.
            self.keeper = contextvars.Context().run(asyncio.create_task, self.keep(self.link))
        return await asyncio.shield(self.link)

    async def keep(self, link: "asyncio.Future[Link]") -> None:
        """Runs one instance of the plugin until it disconnects. The next run starts another."""
        token, started = secrets.token_hex(32), AsyncExitStack()

        async def welcome(socket: ServerConnection) -> None:
            offered = socket.request.headers.get("Authorization", "") if socket.request else ""
            if secrets.compare_digest(offered, f"Bearer {token}") and not link.done():
                link.set_result(Link(socket, self.plugin.plugin_runtime_handler))
                await socket.wait_closed()

        try:
            with tempfile.TemporaryDirectory() as folder:
                path = f"{folder}/socket"
                server = await unix_serve(
                    welcome, path, max_size=MAX_MESSAGE_BYTES, ping_interval=None
                )
                try:
                    await started.enter_async_context(self.plugin.running(f"unix:{path}", token))
                    await asyncio.wait([link], timeout=CONNECT_TIMEOUT_S)
                finally:
                    server.close(close_connections=False)
            if not link.done():
                raise OSError("it did not connect")
            await link.result().listen()
        except Exception as error:
            reason = f"The plugin {'stopped' if link.done() else 'cannot start'}: {error}"
            logging.getLogger("cubby").error(reason)
            if not link.done():
                link.set_exception(OSError(reason))
        finally:
            self.link = None
            await started.aclose()

    async def run(self, ctx: RunnerContext) -> AsyncIterator[RunnerResult]:
        link = await self.connect()
        seq_id, ended = next(link.ids), False
        frames = link.runs[seq_id] = asyncio.Queue()
        try:
            data = {"runner_name": "default", "context": ctx.model_dump(mode="json")}
            await link.send(seq_id=seq_id, action="run_runner", data=data, stream_flow_control=1)
            while (frame := await frames.get())["code"] == 0 and frame["chunk_status"] != "end":
                ended = frame["data"]["type"] in ("run.completed", "run.failed")
                yield RunnerResult.model_validate(frame["data"])
                if frame["stream_index"] % (STREAM_WINDOW // 2) == 0:
                    data = {"seq_id": seq_id, "index": frame["stream_index"]}
                    await link.send(seq_id=next(link.ids), action="__stream_ack", data=data)
            ended = True
            if frame["code"] != 0:
                raise RuntimeError(frame["message"])
        finally:
            del link.runs[seq_id]
            if not ended:
                data = {"seq_id": seq_id}
                await link.send(seq_id=next(link.ids), action="__cancel_action", data=data)

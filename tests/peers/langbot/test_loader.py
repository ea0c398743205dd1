"""The loader alone, with the real .so, on LangBot's SDK and a host that the test plays."""

import asyncio
import platform
import runpy
import socket
import zipfile
from types import SimpleNamespace

import pytest
from langbot_plugin.entities.io.actions.enums import PluginToRuntimeAction
from langbot_plugin.entities.io.resp import ActionResponse
from langbot_plugin.runtime.io.connections.stdio import StdioConnection
from langbot_plugin.runtime.io.handler import Handler

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def loader(package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("loader")
    zipfile.ZipFile(package).extractall(folder)
    main, runner = map(
        runpy.run_path, (folder / "main.py", folder / "components/runner/default.py")
    )
    return SimpleNamespace(**main | runner)


class Host:
    """Streams `words` and then holds the stream open. It refuses every other call."""

    def __init__(self, words):
        self.words = words
        self.closed = asyncio.Event()
        self.conn = SimpleNamespace(send=None)

    async def call_action(self, action, *_arguments, **_keywords):
        raise RuntimeError(f"no {action.value} here")

    async def call_action_generator(self, *_arguments):
        try:
            for word in self.words:
                yield {"chunk": {"role": "assistant", "content": word}}
            await asyncio.Future()
        finally:
            self.closed.set()


def context(text="Hi"):
    whole = {
        "run_id": "run",
        "config": {"model": {"primary": "model"}},
        "input": {"text": text},
        "delivery": {"supports_streaming": True},
        "resources": {"models": [{"model_id": "model"}]},
    }
    return SimpleNamespace(model_dump=lambda mode: whole)


async def start_runner(loader, host):
    runner = loader.CubbyRunner()
    runner.plugin = loader.CubbyPlugin()
    runner.plugin.plugin_runtime_handler = host
    await runner.initialize()
    return runner


def with_runner(loader, host, test):
    async def main():
        await asyncio.wait_for(test(await start_runner(loader, host)), 60)

    asyncio.run(main())


async def read_until(events, ending):
    async for event in events:
        assert event.type == "message.delta", event
        if (text := event.data["chunk"]["content"]).endswith(ending):
            return text


def test_a_stream_outruns_its_window_and_is_cancelled_with_the_run(loader):
    host = Host([f"{number} " for number in range(500)])

    async def test(runner):
        events = runner.run(context())
        assert await read_until(events, "499 ") == "".join(host.words)
        await events.aclose()
        await host.closed.wait()

    with_runner(loader, host, test)


@pytest.mark.parametrize("large", ["request", "reply"])
def test_a_call_given_up_amid_a_large_message_leaves_langbots_wire_whole(loader, large):
    """LangBot sends a large message in pieces, and its worker exits if one is left unfinished."""
    data = {"request": {}, "reply": {}, large: {"text": "x" * (2 << 20)}}

    async def end_of_wire(end, amid):
        reader, writer = await asyncio.open_connection(sock=end)

        def write(line):
            if b"chunk_data" in line:
                amid.set()
            writer.write(line)

        return Handler(StdioConnection(reader, SimpleNamespace(write=write, drain=writer.drain)))

    async def main():
        amid = asyncio.Event()
        worker, runtime = [await end_of_wire(end, amid) for end in socket.socketpair()]

        @runtime.action(PluginToRuntimeAction.RUN_GET)
        async def answer(_):
            return ActionResponse.success(data["reply"])

        readers = [asyncio.create_task(end.run()) for end in (worker, runtime)]
        link = await (await start_runner(loader, worker)).connect()
        await link.accept(1, "run_get", data["request"])
        await amid.wait()
        given_up = link.calls[1]
        await link.accept(-1, "__cancel_action", {"seq_id": 1})
        await asyncio.wait([given_up])
        assert await worker.call_action(PluginToRuntimeAction.RUN_GET, {}) == data["reply"]
        assert not any(reader.done() for reader in readers)

    asyncio.run(main())


def test_a_lost_link_fails_its_run_and_the_next_run_starts_the_plugin_again(loader):
    async def test(runner):
        events = runner.run(context())
        await read_until(events, "word")
        await (await runner.connect()).socket.close()
        with pytest.raises(RuntimeError, match="disconnected"):
            await read_until(events, "never")
        assert await read_until(runner.run(context()), "word") == "word"

    with_runner(loader, Host(["word"]), test)


def test_a_context_over_the_limit_fails_only_its_own_run(loader):
    async def test(runner):
        link = await runner.connect()
        with pytest.raises(ValueError, match="over the limit"):
            await anext(runner.run(context("x" * loader.MAX_MESSAGE_BYTES)))
        assert await read_until(runner.run(context()), "word") == "word"
        assert await runner.connect() is link

    with_runner(loader, Host(["word"]), test)


@pytest.mark.parametrize(
    ("function", "answer", "reason"),
    [
        ("system", "Windows", "plugin runtime is on Windows"),
        ("libc_ver", ("glibc", "2.9"), "plugin runtime has glibc 2.9"),
        ("libc_ver", ("musl", "1.2"), "plugin runtime has another C library"),
    ],
)
def test_a_wrong_system_is_explained(loader, monkeypatch, function, answer, reason):
    monkeypatch.setattr(platform, function, lambda: answer)
    with pytest.raises(OSError, match=reason):
        loader.load()

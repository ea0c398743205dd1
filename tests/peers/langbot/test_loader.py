"""The loader alone, with the real .so, on LangBot's SDK and a host that the test plays."""

import asyncio
import platform
import runpy
import zipfile
from types import SimpleNamespace

import pytest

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


def with_runner(loader, host, test):
    async def main():
        runner = loader.CubbyRunner()
        runner.plugin = loader.CubbyPlugin()
        runner.plugin.plugin_runtime_handler = host
        await runner.initialize()
        await asyncio.wait_for(test(runner), 60)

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

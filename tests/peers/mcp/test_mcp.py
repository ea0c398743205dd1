"""`cubby mcp` and /mcp, driven by the official Python client."""

import asyncio
import contextlib
import json

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.service import Service


@pytest.fixture
def service(cubby):
    with Service(cubby) as running:
        yield running


@contextlib.asynccontextmanager
async def over_http(service, path="/mcp", token=None, headers=None, **options):
    headers = {"Authorization": f"Bearer {token or service.token}"} | (headers or {})
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60) as http,
        Client(streamable_http_client(service.url + path, http_client=http), **options) as client,
    ):
        yield client


@pytest.fixture(params=["stdio", "http"])
def connect(request, cubby):
    if request.param == "http":
        service = request.getfixturevalue("service")
        return lambda **options: over_http(service, **options)
    command = StdioServerParameters(
        command=str(cubby.program), args=["mcp"], env=cubby.environment()
    )
    return lambda **options: Client(command, **options)


async def shell(client, command):
    return (await client.call_tool("shell", {"command": command})).structured_content["content"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_gets_a_lasting_box(connect, mode):
    async def use():
        async with connect(mode=mode) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert {"exec", "read", "write", "edit", "shell", "python"} <= tools.keys()
            assert tools["read"].annotations.read_only_hint
            assert not tools["shell"].annotations.read_only_hint
            await client.call_tool("write", {"path": "报告.txt", "content": "kept"})
            await shell(client, "n=42")
            assert await shell(client, "echo $n") == "42\n"
            assert (await client.call_tool("shell", {"command": "false"})).is_error
            refused = await client.call_tool("shell", {"command": 1})
            assert refused.is_error and "command" in refused.content[0].text
            with pytest.raises(MCPError, match="no tool named"):
                await client.call_tool("nothing", {})
        async with connect(mode=mode) as client:
            assert await shell(client, "cat 报告.txt") == "kept"

    asyncio.run(use())


def test_a_plot_is_an_image_and_a_cancelled_call_stops(connect):
    async def use():
        async with connect() as client:
            code = "import matplotlib.pyplot as plt; plt.plot([1, 2]);"
            plot = await client.call_tool("python", {"code": code})
            text, image = plot.content
            assert plot.structured_content is None and json.loads(text.text)["ok"]
            assert image.mime_type == "image/png" and image.data.startswith("iVBOR")
            long = asyncio.create_task(shell(client, "touch begun; sleep 60; touch late"))
            await client.call_tool("exec", {"command": "until test -e begun; do sleep 0.02; done"})
            long.cancel()
            assert await shell(client, "ls -1") == "begun\nplot.png\n"

    asyncio.run(use())


def test_named_boxes_are_apart_and_a_wrong_token_is_refused(service):
    async def use():
        async with over_http(service, "/mcp/a") as a, over_http(service, "/mcp/b") as b:
            assert await shell(a, "touch mine; ls") == "mine\n"
            assert await shell(b, "ls") == ""
        async with over_http(service, "/mcp/a/") as again:
            assert await shell(again, "ls") == "mine\n"
        with pytest.RaisesGroup(pytest.RaisesExc(MCPError, match="token"), flatten_subgroups=True):
            async with over_http(service, token="w" * 32):
                pass

    asyncio.run(use())


def test_a_long_call_reports_progress_and_can_then_be_cancelled(connect):
    async def use():
        async with connect() as client:
            reports = asyncio.Queue()

            async def report(progress, total, message):
                await reports.put(progress)

            def begin(command):
                call = client.call_tool("shell", {"command": command}, progress_callback=report)
                return asyncio.create_task(call)

            long = begin("until test -e go; do sleep 0.1; done; echo done")
            assert await asyncio.wait_for(reports.get(), 60) > 0
            await client.call_tool("exec", {"command": "touch go"})
            assert (await long).structured_content["content"] == "done\n"

            reports = asyncio.Queue()
            long = begin("sleep 60; touch late")
            await asyncio.wait_for(reports.get(), 60)
            long.cancel()
            assert await shell(client, "ls") == "go\n"

    asyncio.run(use())


def test_a_long_call_without_progress_may_give_more_than_one_event_holds(service):
    code = (
        "import os, time, IPython; time.sleep(3.5); "
        "IPython.display.Image(b'\\x89PNG\\r\\n\\x1a\\n' + os.urandom(1 << 20))"
    )

    async def use():
        async with over_http(service) as client:
            _, image = (await client.call_tool("python", {"code": code})).content
            assert len(image.data) > 1 << 20

    asyncio.run(use())


def test_a_header_gives_each_chat_a_box_and_an_empty_one_only_lists_tools(service):
    def chat(name):
        return over_http(service, "/mcp/webui?header=Cubby-Box", headers={"Cubby-Box": name})

    async def use():
        async with chat("ann/1") as ann, chat("bob/1") as bob:
            assert await shell(ann, "touch mine; ls") == "mine\n"
            assert await shell(bob, "ls") == ""
        async with chat("ann/1") as again:
            assert await shell(again, "ls") == "mine\n"
        async with chat("") as nobody:
            assert (await nobody.list_tools()).tools
            refused = await nobody.call_tool("shell", {"command": "ls"})
            assert refused.is_error and "not filled in" in refused.content[0].text

    asyncio.run(use())

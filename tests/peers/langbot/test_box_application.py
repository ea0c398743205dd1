"""`cubby serve` under the whole, unmodified LangBot."""

import shutil
from pathlib import Path

import pytest

from tests.peers.langbot.application import until
from tests.peers.langbot.models import export, run, script


@pytest.fixture
def list_tools(langbot):
    """Adds a stdio MCP server from a local folder, and gives a way to see its tools."""
    project = langbot.folder / "data/box/where"
    project.mkdir(parents=True, exist_ok=True)
    program = shutil.copy(Path(__file__).with_name("stdio_server.py"), project)
    settings = {"command": "python3", "args": [program], "env": {}}
    server = {"name": "where", "enable": True, "mode": "stdio", "extra_args": settings}
    langbot.api("POST", "mcp/servers", server)

    def tools():
        state = langbot.api("GET", "mcp/servers/where")["server"].get("runtime_info") or {}
        return state.get("status") == "connected" and state["tools"]

    yield tools
    langbot.api("DELETE", "mcp/servers/where")


def test_a_stdio_mcp_server_starts_in_a_box_and_lists_its_tools(list_tools):
    [tool] = until(list_tools, "the MCP server's tools")
    assert tool["name"] == "where"
    assert tool["description"].startswith("In /workspace/.mcp/")


def test_a_restart_loses_no_file_and_langbot_carries_on(langbot, box_service, http_bot, list_tools):
    model = script(
        run("echo made > note"),
        "Kept.",
        run("cat note inbox/sent.txt > both.txt"),
        export("/workspace/both.txt"),
        "Here.",
    )
    chat = http_bot(model).chat()
    assert chat.ask("Keep this", [("sent.txt", b"sent")]).text == "Kept."
    until(list_tools, "the MCP server's tools")

    with box_service.stopped():
        until(lambda: not langbot.box_is_available(), "LangBot to miss its runtime")
    until(langbot.box_is_available, "LangBot to find its runtime again")

    assert chat.ask("Give it back").files == [("both.txt", b"made\nsent")]
    until(
        lambda: langbot.api("GET", "box/status")["managed_processes"] == 1 and list_tools(),
        "the MCP server to run again",
    )

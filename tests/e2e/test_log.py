"""`cubby log`, for the chats of `cubby chat` and of LangBot's other agents."""

import hashlib
import json
import sys
import time
from pathlib import Path

import pytest

from tests.support.box_link import BoxLink
from tests.support.build import BUILD
from tests.support.obedient_model import ObedientModel
from tests.support.service import Service


@pytest.fixture
def chat(cubby):
    with ObedientModel() as model:
        yield lambda *words: cubby.run("chat", "--model-url", model.url, "--model", "m", *words)


def test_a_terminals_chats_are_listed_and_filtered(cubby, chat):
    chat("<<say one>>")
    chat(f"<<run : {'x' * 20000}; echo the end>>")
    chat("--chat", "报告", "<<say two>>")
    listed = [row.split("  ")[1] for row in cubby.run("log").stdout.splitlines()[1:]]
    assert listed == ["local 报告", "local main"]

    lines = json.loads(cubby.run("log", "main", "--last", "1", "--json").stdout)
    [ran] = [line for line in lines if line["kind"] == "tool" and not line.get("housekeeping")]
    assert ran["arguments"]["command"].endswith("x; echo the end")
    assert " [3632 bytes left out] " in ran["arguments"]["command"]
    assert "one" not in lines[0]["text"]

    first = time.gmtime(lines[0]["at_ms"] // 1000 - 86400)
    days = [
        time.strftime(form, first) for form in ("%Y-%m-%d", "%Y/%m/%d 9:05", "%Y-%m-%dT09:05:00")
    ]
    for since in ("1h", "yesterday", "Yesterday 23:59", *days):
        assert cubby.run("log", "--since", since).stdout.count(" asked\n") == 3
    assert cubby.run("log", "--since", "2099-01-01").stdout == "The log has no such lines.\n"
    for since in ("30", "01/04/2027", "2027-02-30", "soon", "today 25:00", ""):
        assert "--since" in cubby.run("log", "--since", since, check=False).stderr
    assert "`cubby log` lists them" in cubby.run("log", "nobody", check=False).stderr
    for verb in ("log", "forget"):
        assert "Did you mean local main?" in cubby.run(verb, "MAI", check=False).stderr
    chat("/new")
    text = cubby.run("log", "main").stdout
    assert "completed, with the answer\n    | one\n" in text and "a command\n    | /new\n" in text


def test_an_mcp_tools_calls_are_logged_without_its_servers_secret(cubby, chat):
    script, token = (
        str(Path(__file__).parents[1] / "support/unruly_mcp.py"),
        "token-0123456789abcdef",
    )
    server = {"command": sys.executable, "args": [script, "crm"], "env": {"API_TOKEN": token}}
    (cubby.home / "mcp.json").write_text(json.dumps({"mcpServers": {"crm": server}}))
    given = {"$top": 3, "max_tokens": 5, "users": [{"newPassword": "hunter2"}], "API-Key": "k"}
    chat("--mcp", "mcp.json", f"<<call crm__echo {json.dumps(given)}>>")
    chat("--mcp", "mcp.json", "<<call crm__crash {}>>")
    text = cubby.run("log", "main").stdout
    assert "crm__echo: done" in text and "    with $top: 3\n" in text
    assert 'with max_tokens: 5\n    with users: [{"newPassword":"[masked]"}]\n' in text
    assert 'with API-Key: "[masked]"' in text
    assert "crm__crash: failed" in text and "    error: " in text and token not in text


def test_reading_makes_no_state_folder(cubby):
    assert "--state" in cubby.run("log", "--state", "none", check=False).stderr
    assert not (cubby.home / "none").exists()


def test_another_plugins_housekeeping_is_shown(cubby, chat):
    chat("--plugin", BUILD / "lib/cubby-agent.so", "<<run true>>")
    assert "| programs=" in cubby.run("log", "main").stdout


def test_another_agents_script_is_shown_as_it_is(cubby):
    script = "{ cubby_command='ls'\ntouch hidden; }"
    with Service(cubby) as service, BoxLink(service, cubby.home / "box") as link:
        link.output("runner-" + hashlib.sha256(b"group_1").hexdigest(), script)
        text = cubby.run("log", "--state", service.state, "group_1").stdout
    assert "exec: done\n    | { cubby_command='ls'\n    | touch hidden; }\n" in text

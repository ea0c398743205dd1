"""MCP servers that misbehave, and what a server's process is given."""

import json
import socket
from pathlib import Path

from tests.support.mcp_chat import BriefModel, chat_with, tools_of
from tests.support.model_server import Refusal
from tests.support.processes import descendants
from tests.support.service import eventually
from tests.support.skills import plain_skill

SERVER = str(Path(__file__).parents[1] / "support/unruly_mcp.py")
SECRET = "key-of-the-operator"
UNKNOWN = "It may or may not have carried out the call"


def unruly(name, **keys):
    return {"command": "python3", "args": [SERVER, name], "env": {"API_TOKEN": "${KEY}"}} | keys


def test_a_server_that_fails_costs_only_its_own_tools(cubby):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        servers = {name: unruly(name) for name in ("good", "crash", "junk", "endless", "noisy")}
        servers |= {
            "hang": unruly("hang", timeout=0.5),
            "missing": {"command": "no-such-program"},
            "silent": {"command": "sleep 600", "startupTimeout": 0.2},
            "down": {"url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp?key=${{KEY}}"},
        }
        with chat_with(cubby, servers, env={"KEY": SECRET}) as chat:
            tools, prompt = chat.look()
            for name in ("missing", "silent", "down"):
                assert f'server "{name}" is down' in prompt
            [dotted] = [name for name in tools if name.startswith("good__a_b_")]
            [top] = tools[dotted]["parameters"]["properties"]
            assert json.loads(chat.call(dotted, **{top: 5})) == {"a.b": {"$top": 5}}
            assert json.loads(chat.call("good__a_b")) == {"a_b": {}}

            assert "noisy" in chat.call("noisy__noisy")
            assert "echo" in chat.call("noisy__echo")
            for name, why in {
                "crash": "it exited with status 1",
                "junk": "it wrote over 1 MiB that is not MCP",
                "endless": "16",
                "hang": "no answer came within 0.5 s",
            }.items():
                failure = chat.call(f"{name}__{name}")
                assert why in failure and UNKNOWN in failure
                assert "echo" in chat.call("good__echo")
            for name in ("crash", "junk", "endless", "hang"):
                notes = cubby.home / f"{name}.log"
                eventually(lambda notes=notes: notes.read_text().count("start") > 1)
                eventually(lambda name=name: chat.call(f"{name}__echo") == '{"echo": {}}')
                assert notes.read_text().split().count(name) == 1
            assert SECRET not in str(chat.model.requests)
    log = (cubby.home / "log").read_text()
    assert "Traceback: the key is [hidden]" in log and SECRET not in log
    assert log.count("no-such-program cannot be run: it is not in PATH") == 1


def test_a_server_gets_only_its_own_and_ends_with_a_killed_host(cubby):
    env = {"KEY": SECRET, "OPENAI_API_KEY": "the-model-s-key", "SANDBOX_ENV_COLOUR": "blue"}
    with (
        open(__file__) as inherited,
        chat_with(cubby, {"own": unruly("own")}, env=env, pass_fds=[inherited.fileno()]) as chat,
    ):
        seen = json.loads(chat.call("own__look"))["look"]
        assert seen["fds"] == ["0", "1", "2", "3"]  # The last is the listing's own.
        assert seen["env"].keys() == {"PATH", "HOME", "LANG", "API_TOKEN"}
        assert seen["env"]["API_TOKEN"] == "[hidden]"
        assert chat.run("cat /proc/*/environ | grep -c of-the-operator; true") == "0\n"
        assert SECRET not in Path(f"/proc/{chat.process.pid}/environ").read_text()

        chat.call("own__spawn")
        [keeper] = [n for n, name in descendants(chat.process.pid).items() if name == "mcp-keeper"]
        eventually(lambda: list(descendants(keeper).values()).count("sleep") == 2)
        started = descendants(keeper)
        chat.process.kill()
        eventually(lambda: not any(Path(f"/proc/{pid}").exists() for pid in started))


class SmallModel(BriefModel):
    def obey(self, body):
        if len(json.dumps(body)) > 4 * 8192:
            words = "This model's maximum context length is 8192 tokens."
            return Refusal(400, {"error": {"message": words}})
        return super().obey(body)


def test_a_small_window_looks_tools_up(cubby):
    with chat_with(cubby, {"many": unruly("many")}, model=SmallModel(), env={"KEY": "x"}) as chat:
        tools, _ = chat.look()
        assert "exec" in tools and "many__t0" not in tools
        assert "many__t0, many__t1" in tools["find_tools"]["description"]
        request = chat.say('<<call find_tools {"words": "X42Y"}>>')
        assert request["messages"][-1]["content"] == "You can now call: many__t42"
        assert [name for name in tools_of(request) if "__" in name] == ["many__t42"]
        assert "No tool matches" in chat.call("find_tools", words="weather")
        assert chat.call("many__t7") == '{"t7": {}}'


def test_who_has_the_operator_s_tools_without_a_box(cubby):
    plain_skill(cubby.home / "skills/notes", "Take notes.")
    servers = {"crm": unruly("crm", env={"API_TOKEN": "endless"})}
    with chat_with(cubby, servers, "--skills", "skills", "--set", "box-enabled=false") as chat:
        assert chat.call("crm__echo") == '{"echo": {}}'
        assert "crm__endless" in chat.look()[0]  # A weak key renames no tool.
        given = chat.call("activate", skill_name="notes")
        assert "you cannot use this skill's files" in given and "Take notes." in given
    with chat_with(cubby, servers, "--set", 'box-allowed-senders=["cubby:other"]') as chat:
        assert "not available" in chat.call("crm__echo")
    assert (cubby.home / "crm.log").read_text().split().count("echo") == 1


def test_a_call_is_confirmed_under_its_server_s_name_for_it(cubby):
    servers = {"crm": unruly("crm")}
    with chat_with(cubby, servers, "--confirm", env={"KEY": SECRET}) as chat:
        [dotted] = [name for name in chat.look()[0] if name.startswith("crm__a_b_")]
        for count, (answer, result) in enumerate({"n": "refused", "y": '{"a.b": {}}'}.items(), 1):
            print(f"<<call {dotted}>>", file=chat.process.stdin, flush=True)
            log = cubby.home / "log"
            eventually(lambda: log.read_text().count("Allow this crm/a.b?") == count)  # noqa: B023
            assert result in chat.say(answer)["messages"][-1]["content"]
    assert (cubby.home / "crm.log").read_text().split() == ["start", "a.b"]

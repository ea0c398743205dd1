"""`cubby chat --mcp`, with servers of the official Python SDK and the published `everything`."""

import json
import os
import subprocess
from pathlib import Path

from tests.support.mcp_chat import TOKEN, CrmOverHttp, chat_with, crm_over_stdio
from tests.support.ports import port_for
from tests.support.service import eventually


def test_the_sdk_s_servers_on_each_transport_and_revision(cubby):
    with CrmOverHttp() as http:
        servers = {"stdio": crm_over_stdio(), "stateless-stdio": crm_over_stdio("stateless")}
        servers |= {name: http.entry(f"{name}/mcp") for name in ("json", "resumable", "stateless")}
        servers["events"] = http.entry("events/mcp/")  # It redirects.
        refused = {"locked": http.entry("events/mcp", "a-wrong-key"), "old": http.entry("sse")}
        with chat_with(cubby, servers | refused, env={"CRM_TOKEN": TOKEN}) as chat:
            tools, prompt = chat.look()
            assert "Search before you add a customer." in prompt
            assert 'server "locked" is down' in prompt
            customer = tools["stdio__add"]["parameters"]["properties"]["customer"]
            assert customer["required"] == ["company", "seats"]
            for name in servers:
                assert chat.call(f"{name}__search", words="会社") == "株式会社 Acme has 12 seats"
                assert "the key [hidden] was refused" in chat.call(f"{name}__sync")
                chat.call(f"{name}__upgrade", stateless="stateless" in name)
            wanted = {f"{name}__forecast" for name in servers}
            eventually(lambda: wanted <= chat.look()[0].keys())
            assert chat.call("stateless__forecast") == "Sunny."
            for name in ("stdio", "events", "resumable"):
                assert chat.call(f"{name}__later") == "Here it is."

            http.kill()
            http.start()
            for name in ("events", "stateless"):
                assert chat.call(f"{name}__add", customer={"company": "New", "seats": 1}) == "2"
            assert TOKEN not in str(chat.model.requests)
    log = (cubby.home / "log").read_text()
    assert "locked does not work: it answered HTTP 401" in log
    assert "the old HTTP+SSE transport is not supported" in log
    assert "a-wrong-key" not in log


def test_the_published_everything_server(cubby, request):
    script = Path(os.environ["NODE_PATH"], "@modelcontextprotocol/server-everything/dist/index.js")
    port = port_for(request.node)

    def start_remote():
        env = {"PATH": os.environ["PATH"], "PORT": str(port)}
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(["node", script, "streamableHttp"], env=env, **pipes)
        assert any("listening" in line for line in process.stderr)
        return process

    servers = {
        "local": {"command": "node", "args": [str(script)], "env": {"API_KEY": "${KEY}"}},
        "remote": {"url": f"http://127.0.0.1:{port}/mcp"},
    }
    env = {"PATH": os.environ["PATH"], "KEY": "key-of-the-operator", "OTHER": "not for it"}
    remote = start_remote()
    try:
        with chat_with(cubby, servers, env=env) as chat:
            for name in servers:
                assert chat.call(f"{name}__get-sum", a=2, b=3) == "The sum of 2 and 3 is 5."
                weather = chat.call(f"{name}__get-structured-content", location="Chicago")
                assert "humidity" in json.loads(weather)
                picture = f"/workspace/mcp/{name}__get-tiny-image.png"
                assert picture in chat.call(f"{name}__get-tiny-image")
                assert chat.run(f"head -c4 {picture} | tail -c3") == "PNG"
                assert chat.call(f"{name}__get-sum", a=1).startswith("Error: ")
            variables = json.loads(chat.call("local__get-env"))
            assert variables.keys() == {"PATH", "HOME", "LANG", "API_KEY"}
            assert variables["API_KEY"] == "[hidden]"

            remote.kill()
            remote.communicate()
            remote = start_remote()
            eventually(lambda: chat.call("remote__echo", message="again") == "Echo: again")
    finally:
        remote.kill()
        remote.communicate()

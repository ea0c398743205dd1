"""A `cubby chat` that has MCP servers, and the official SDK's CRM server on HTTP."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.obedient_model import ObedientModel

CRM = str(Path(__file__).with_name("crm_server.py"))
TOKEN = "crm-key-of-the-operator"


def tools_of(request):
    return {tool["function"]["name"]: tool["function"] for tool in request["tools"]}


class Chat:
    def __init__(self, process, model):
        self.process, self.model = process, model

    def say(self, order):
        """Gives the last request of the turn."""
        self.process.stdin.write(order + "\n")
        self.process.stdin.flush()
        while not (line := self.process.stdout.readline()).startswith("Over."):
            assert line, "the chat has ended"
        return self.model.requests[-1]

    def look(self):
        """The tools that a new turn has, and its prompt."""
        request = self.say("<<say Over.>>")
        prompt = [one["content"] for one in request["messages"] if one["role"] == "system"]
        return tools_of(request), "\n".join(prompt)

    def call(self, tool, /, **arguments):
        return self.say(f"<<call {tool} {json.dumps(arguments)}>>")["messages"][-1]["content"]

    def run(self, command):
        return json.loads(self.call("exec", command=command))["stdout"]


class BriefModel(ObedientModel):
    def obey(self, body):
        answer = super().obey(body)
        return "Over." if isinstance(answer, str) else answer


@contextmanager
def chat_with(cubby, servers, *more_flags, model=None, **options):
    file = cubby.home / "mcp.json"
    file.write_text(json.dumps({"mcpServers": servers}))
    with model or BriefModel() as model, (cubby.home / "log").open("w") as log:
        flags = ["--mcp", file, "--model-url", model.url, "--model", "test", *more_flags]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "text": True}
        with cubby.start("chat", *flags, **pipes, **options) as process:
            try:
                yield Chat(process, model)
                process.stdin.close()
                process.wait(60)
            finally:
                process.kill()
                print((cubby.home / "log").read_text())
    assert "Sanitizer" not in (cubby.home / "log").read_text()


class CrmOverHttp:
    """Its socket stays open across a restart, which loses only its sessions and its data."""

    def __enter__(self):
        self.socket = socket.create_server(("127.0.0.1", 0))
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.socket.close()

    def start(self):
        fd = self.socket.fileno()
        command = [sys.executable, CRM, "http", str(fd)]
        self.process = subprocess.Popen(command, pass_fds=[fd], env={"CRM_TOKEN": TOKEN})

    def kill(self):
        self.process.kill()
        self.process.wait()

    def entry(self, path, token="${CRM_TOKEN}"):
        url = f"http://127.0.0.1:{self.socket.getsockname()[1]}/{path}"
        return {"type": "http", "url": url, "headers": {"Authorization": f"Bearer {token}"}}


def crm_over_stdio(*arguments):
    env = {"CRM_TOKEN": "${CRM_TOKEN}"}
    return {"command": sys.executable, "args": [CRM, "stdio", *arguments], "env": env}

"""`cubby chat` with a scripted model, and a plugin that a test plays by hand."""

import json
import re
import subprocess
import uuid
from contextlib import contextmanager

from websockets.sync.client import connect

WAIT = 60


def use(tool, **arguments):
    return {"calls": [{"name": tool, "arguments": arguments}]}


def shell(command):
    return use("exec", command=command, timeout_sec=120)


def export(*names):
    return use("export_box_files", paths=[f"/workspace/{name}" for name in names])


# A reply that repeats what the last command printed.
OUTPUT = "[${{result.stdout}}]"


def script(cubby, *replies):
    """The flags that make a script of `replies` play the model."""
    path = cubby.home / f"script-{uuid.uuid4().hex}.json"
    path.write_text(json.dumps({"version": 1, "replies": replies}))
    return ["--script", path]


def turn(cubby, *replies, flags=(), say="go", **options):
    return cubby.run("chat", *script(cubby, *replies), *flags, say, **options)


def box_output(cubby, command, flags=(), **options):
    """What `command` prints in the chat's box."""
    return turn(cubby, shell(command), OUTPUT, flags=flags, **options).stdout.strip()[1:-1]


@contextmanager
def running(cubby, *arguments, **options):
    """A `cubby chat` in the background, with pipes; killed if the block leaves it running."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with cubby.start("chat", *arguments, **(pipes | {"text": True} | options)) as process:
        try:
            yield process
        finally:
            process.kill()


def state(cubby):
    return cubby.home / ".local/state/cubby"


def delivered(cubby, folder="cubby-out"):
    """{name: bytes} of all that lies in the output folder, hidden ones too. A folder is None."""
    paths = (cubby.home / folder).glob("*")
    return {path.name: None if path.is_dir() else path.read_bytes() for path in paths}


class HandPlugin:
    """The plugin's end of a connection, in JSON, with one run at a time."""

    def __init__(self, websocket, process):
        self.websocket, self.process = websocket, process
        self.sequence, self.early = 0, []
        self.run, self.context = None, {}

    def register(self):
        spec = {
            "capabilities": {"steering": True},
            "permissions": {"models": ["invoke"], "tools": ["detail", "call"], "history": ["page"]},
            "config": [{"name": "model", "type": "model-fallback-selector"}],
        }
        container = {
            "manifest": {"manifest": {"metadata": {"author": "tests", "name": "hand"}}},
            "components": [{"manifest": {"manifest": {"kind": "Runner", "spec": spec}}}],
        }
        assert self.ask("register_plugin", plugin_container=container) == {}

    def say(self, line):
        """Types a line, and gives the context of the run that it starts."""
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        request = {}
        while request.get("action") != "run_runner":
            request = self.early.pop(0) if self.early else json.loads(self.websocket.recv(WAIT))
        self.run, self.context = request["seq_id"], request["data"]["context"]
        return self.context

    def call(self, action, /, **data):
        self.sequence += 1
        data = {"run_id": self.context.get("run_id")} | data
        self.websocket.send(json.dumps({"seq_id": self.sequence, "action": action, "data": data}))
        while "action" in (message := json.loads(self.websocket.recv(WAIT))):
            self.early.append(message)
        return message

    def ask(self, action, /, **data):
        reply = self.call(action, **data)
        assert reply["code"] == 0, reply
        return reply["data"]

    def refusal(self, action, /, **data):
        reply = self.call(action, **data)
        assert reply["code"] == 1, reply
        assert reply["message"].startswith("ActionCallError: ")
        return reply["message"].removeprefix("ActionCallError: ")

    def _stream(self, data, status):
        frame = {"seq_id": self.run, "code": 0, "message": "", "data": data, "chunk_status": status}
        self.websocket.send(json.dumps(frame))

    def emit(self, kind, /, **data):
        self._stream({"run_id": self.context["run_id"], "type": kind, "data": data}, "continue")

    def end(self, text=None, **more):
        if text is not None:
            self.emit("message.completed", message={"role": "assistant", "content": text}, **more)
        self._stream({}, "end")

    def bind(self, key="box"):
        box = self.ask("acquire_box", reuse_key=key, options={})["id"]
        return self.ask("bind_box", box_id=box)

    def shell(self, command):
        return self.ask("call_tool", tool_name="exec", parameters={"command": command})["result"]

    def finish(self):
        """Ends the input, and gives (status, stdout, stderr)."""
        out, errors = self.process.communicate(timeout=WAIT)
        assert "Sanitizer" not in errors, errors
        return self.process.returncode, out, errors


@contextmanager
def listening(cubby, *flags):
    """Gives (process, url, token) of a chat that waits for a plugin."""
    with running(cubby, "--listen", "127.0.0.1:0", *flags) as process:
        token = re.search(r"CUBBY_TOKEN=(\w+)", process.stderr.readline())[1]
        yield process, re.search(r"ws://\S+", process.stderr.readline())[0], token


@contextmanager
def hand_plugin(cubby, *flags):
    with listening(cubby, *flags) as (process, url, token):
        headers = {"X-LangBot-Plugin-Debug-Key": token}
        with connect(url, additional_headers=headers, proxy=None, max_size=None) as websocket:
            plugin = HandPlugin(websocket, process)
            plugin.register()
            yield plugin

"""One box's tools, called through `cubby mcp`."""

import itertools
import json
import subprocess
import tempfile


class ToolBox:
    """A context manager. `box.shell("ls")` and its like give the tool's result."""

    def __init__(self, cubby, *flags, env=None):
        self.cubby = cubby
        self.state = cubby.home / "state"
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = cubby.start(
            *("mcp", "--state", self.state, *flags),
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )
        self.ids = itertools.count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=60)
        with self.log:
            self.log.seek(0)
            self.logged = self.log.read()
        assert self.process.returncode == 0, self.logged

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0"} | message), file=self.process.stdin, flush=True)

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def begin(self, tool, **arguments):
        number = next(self.ids)
        self.send(id=number, method="tools/call", params={"name": tool, "arguments": arguments})
        return number

    def call(self, tool, **arguments):
        """A failed call gives {ok: False, error}. Images are under `images`, as MCP has them."""
        number = self.begin(tool, **arguments)
        reply = self.receive()
        assert reply["id"] == number and "result" in reply, reply
        text, *images = reply["result"]["content"]
        if images:
            return json.loads(text["text"]) | {"images": images}
        return reply["result"].get("structuredContent", {"ok": False, "error": text["text"]})

    def exec(self, command, **arguments):
        return self.call("exec", command=command, **arguments)

    def shell(self, command, **arguments):
        return self.call("shell", command=command, **arguments)

    def python(self, code, **arguments):
        return self.call("python", code=code, **arguments)

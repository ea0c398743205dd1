"""A box whose shell, Python and file tools are the scripts that the agent runs in LangBot."""

import base64
import json

from tests.support.build import ROOT
from tests.support.tool_box import ToolBox

SCRIPTS = ROOT / "plugin/tools/langbot"
SHARED = [
    ROOT / "box/toolset/workbench" / name for name in ("kernel.py", "file_editor.py", "shell.sh")
]


class KitBox(ToolBox):
    def __enter__(self):
        for path in [*SCRIPTS.glob("*.py"), *SHARED]:
            text = path.read_text().replace("@OUTPUT_FOLDER@", "/tmp/.cubby-output")
            self.call("write", path=f"/tmp/kit/{path.name}", content=text)
        return self

    def run_script(self, name, request):
        self.call("write", path="/tmp/call", content=json.dumps(request))
        ran = self.exec(f"python3 -IS /tmp/kit/{name} < /tmp/call > /tmp/answer", timeout_sec=120)
        assert ran["ok"], ran
        return self.fetch("/tmp/answer")

    def fetch(self, path):
        data, offset = b"", 0
        while offset is not None:
            page = self.call("read", path=path, encoding="base64", byte_offset=offset)
            data, offset = data + base64.b64decode(page["content"]), page["next_byte_offset"]
        return data

    def look(self, tool, **parameters):
        return json.loads(
            self.run_script("pages.py", parameters | {"tool": tool, "page_chars": 99999})
        )

    def ask(self, tool, parameters=None, pid=2, **job):
        request = {"tool": tool, "parameters": parameters, "job": job}
        printed = self.run_script(f"keeper.py {pid}", request | {"zone": "UTC", "zone_offset_s": 0})
        first, start = printed.decode().split("\n")
        path = first.partition(" ")[2]
        return json.loads(self.fetch(path) if path else base64.b64decode(start))

    def shell(self, command, **arguments):
        return self.ask("shell", {"command": command} | arguments)

    def python(self, code, **arguments):
        return self.ask("python", {"code": code} | arguments)

"""LangBot's side of its Box protocol, in brief, for tests that must run without LangBot."""

import hashlib
import itertools
import json
import os
import uuid

from websockets.sync.client import connect

INSTANCE = "instance"


class Refused(Exception):
    pass


def namespace_of(workspace):
    return "ws-" + hashlib.sha256(f"{INSTANCE}\0{workspace}".encode()).hexdigest()[:24]


class BoxLink:
    """A control connection, for one Workspace whose folder is under `root`."""

    def __init__(self, service, root=None, token=None, headers=None, **options):
        self.service = service
        self.root = root
        self.workspace, self.generation = "main", 1
        self.headers = {
            "X-LangBot-Instance-Id": INSTANCE,
            "X-LangBot-Box-Control-Token": token or service.token,
        } | (headers or {})
        self.socket = self.dial("/rpc/ws", self.headers, **options)
        self.ids = itertools.count(1)
        self.early = {}

    def dial(self, path, headers, **options):
        options = {"max_size": 16 << 20, "proxy": None, "open_timeout": 60} | options
        url = f"ws://{self.service.address}{path}"
        return connect(url, additional_headers=headers, **options).__enter__()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    @property
    def folder(self):
        return self.root / "default/tenants" / namespace_of(self.workspace)

    def envelope(self, action, data):
        context = {"instance_uuid": INSTANCE, "workspace_uuid": self.workspace}
        context["placement_generation"] = self.generation
        return {"seq_id": next(self.ids), "action": action, "data": data, "context": context}

    def send(self, action, **data):
        message = self.envelope(f"box_{action}", data)
        self.socket.send(json.dumps(message))
        return message["seq_id"]

    def finish(self, call):
        while call not in self.early:
            reply = json.loads(self.socket.recv(180))
            self.early[reply["seq_id"]] = reply
        reply = self.early.pop(call)
        if reply["code"] != 0:
            raise Refused(reply["message"])
        return reply["data"]

    def call(self, action, **data):
        return self.finish(self.send(action, **data))

    def spec(self, session, **more):
        mount = {"host_path": str(self.folder)} if self.root else {}
        return {"session_id": session} | mount | more

    def begin(self, session, command, **more):
        return self.send("exec", **self.spec(session, cmd=command, **more))

    def run(self, session, command, **more):
        return self.finish(self.begin(session, command, **more))

    def output(self, session, command, **more):
        result = self.run(session, command, **more)
        assert (result["exit_code"], result["stderr"]) == (0, ""), result
        return result["stdout"]

    def attach(self, content, run=None, number=0):
        """Imports `data.txt` as LangBot does. Gives the run's id and the file's path in a box."""
        run = run or str(uuid.uuid4())
        relative = f"inbox/{run}-attachment-{number}/data.txt"
        file = self.folder / relative
        file.parent.mkdir(parents=True)
        file.write_text(content)
        owner = self.folder.stat()
        for path, mode in ((file, 0o600), (file.parent, 0o700), (file.parent.parent, 0o700)):
            os.chown(path, owner.st_uid, owner.st_gid)
            path.chmod(mode)
        return run, f"/workspace/{relative}"

    def start_process(self, session, script, process_id="default", **more):
        self.call("create_session", **self.spec(session))
        spec = {"process_id": process_id, "command": "sh", "args": ["-c", script]} | more
        return self.call("start_managed_process", session_id=session, spec=spec)

    def relay(self, session, process_id="default", headers=None):
        name = f"{namespace_of(self.workspace)}-g{self.generation}-{session}"
        placement = {
            "X-LangBot-Workspace-Id": self.workspace,
            "X-LangBot-Placement-Generation": str(self.generation),
        }
        path = f"/v1/sessions/{name}/managed-process/{process_id}/ws"
        return self.dial(path, self.headers | placement | (headers or {}), subprotocols=["mcp"])

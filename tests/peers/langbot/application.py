"""The unmodified LangBot, laid out as its Compose file does: Core and the plugin runtime."""

import json
import os
import re
import secrets
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from importlib.metadata import distribution
from pathlib import Path

import httpx
import yaml

from tests.support.build import ROOT
from tests.support.processes import descendants

MANIFEST = json.loads((ROOT / "manifest.json").read_bytes())
PLUGIN = f"{MANIFEST['author']}/{MANIFEST['name']}"
URL = "http://127.0.0.1:5300"
BOX_PORT = 5410

# LangBot lets only the plugins that its settings name cancel another's run.
ADMIN_PLUGIN = "tests/canceller"


def until(condition, what, timeout=120):
    """Gives the first true result. LangBot reports most of its progress only to polling."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.3)
    return result


def require_loopback_only():
    """LangBot calls its makers whatever its settings say, and listens on every address."""
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        raise RuntimeError(
            f"LangBot may run only where loopback is the only interface, not with {interfaces}: "
            "use `tools/dev peers langbot`"
        )


class Process:
    """A Python module of LangBot's, which does not outlive the tests."""

    def __init__(self, folder, name, arguments, environment):
        require_loopback_only()
        self.log = folder / f"{name}.log"
        with self.log.open("ab") as log:
            self.child = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", sys.executable, "-m", *arguments],
                cwd=folder,
                env={"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONUNBUFFERED": "1"}
                | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def check(self):
        assert self.child.poll() is None, self.log.read_text(errors="replace")[-4000:]

    def close(self):
        for pid in descendants(self.child.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.child.kill()
        self.child.wait()


class Worker:
    """The process that holds a plugin's .so."""

    def __init__(self, pid):
        self.proc = Path(f"/proc/{pid}")

    def serves(self, plugin):
        with suppress(OSError):
            return plugin.encode() in (self.proc / "cmdline").read_bytes().split(b"\0")
        return False

    def memory_bytes(self):
        status = (self.proc / "status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+) kB", status)[1]) << 10

    def descriptors(self):
        return len(os.listdir(self.proc / "fd"))


class LangBot:
    def __init__(self, folder, box_token, marketplace_url):
        self.folder = folder
        self.box_token = box_token
        self.marketplace_url = marketplace_url
        self.api_key = secrets.token_hex(24)
        self.http = httpx.Client(base_url=URL, timeout=120, trust_env=False)
        self.runtime = self.core = None

    def start(self):
        (self.folder / "data").mkdir(exist_ok=True)
        admin = {"identity": ADMIN_PLUGIN, "permissions": ["agent_run:admin"]}
        template = distribution("langbot").locate_file("langbot/templates/config.yaml")
        settings = yaml.safe_load(template.read_bytes()) | {"runner": {"admin_plugins": [admin]}}
        # For a burst of chats: LangBot takes 4 webhooks at once, and waits 5 s for SQLite's lock.
        settings["system"]["blocking_executor"] |= {"max_workers": 64, "max_inflight_per_scope": 32}
        settings["database"]["sqlite"]["path"] += "?timeout=120"
        (self.folder / "data/config.yaml").write_text(yaml.safe_dump(settings))
        self.runtime = Process(self.folder, "runtime", ["langbot_plugin.cli.__init__", "rt"], {})
        environment = {
            "API__HOST": "127.0.0.1",
            "API__GLOBAL_API_KEY": self.api_key,
            "SPACE__URL": self.marketplace_url,
            "SPACE__DISABLE_TELEMETRY": "true",
            "SPACE__DISABLE_MODELS_SERVICE": "true",
            "LLM_REQUEST_POLICY__FIRST_EVENT_TIMEOUT": "280",  # Tests hold a model's answer back.
            "LLM_REQUEST_POLICY__READ_TIMEOUT": "280",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "PLUGIN__RUNTIME_WS_URL": "ws://127.0.0.1:5400/control/ws",
            "BOX__RUNTIME__ENDPOINT": f"ws://127.0.0.1:{BOX_PORT}",
            "BOX__BACKEND": "host",  # Only the stock runtime reads this; it needs no Docker.
            "LANGBOT_BOX_CONTROL_TOKEN": self.box_token,
        }
        self.core = Process(self.folder, "core", ["langbot", "--standalone-runtime"], environment)
        until(self.is_up, "LangBot to start", timeout=600)

    def is_up(self):
        self.runtime.check()
        self.core.check()
        with suppress(httpx.TransportError):
            return self.http.get("/api/v1/plugins", headers=self.headers).is_success
        return False

    def stop(self):
        self.http.close()
        for process in filter(None, (self.core, self.runtime)):
            process.close()

    def stock_box_runtime(self):
        """Starts `lbp box` where Core looks for its Box runtime. The caller closes it."""
        arguments = ["langbot_plugin.cli.__init__", "box", "--host", "127.0.0.1"]
        return Process(self.folder, "box", arguments, {"LANGBOT_BOX_CONTROL_TOKEN": self.box_token})

    @property
    def headers(self):
        return {"X-API-Key": self.api_key}

    def api(self, method, route, body=None, **options):
        """Gives the `data` of a successful reply from /api/v1/ROUTE."""
        response = self.http.request(
            method, f"/api/v1/{route}", json=body, headers=self.headers, **options
        )
        assert response.is_success and response.json()["code"] == 0, response.text
        return response.json()["data"]

    def finish(self, started):
        """Waits for the task that a request has started."""

        def ended():
            status = self.api("GET", f"system/tasks/{started['task_id']}")["status"]
            return status != "running" and status

        assert until(ended, "a task to end") == "succeeded", self.core.log.read_text()[-4000:]

    def upload(self, package):
        """Installs a package as the web page does, and gives its runner's id."""
        files = {"file": (package.name, package.read_bytes())}
        metadata = self.api("POST", "plugins/install/local/preview", files=files)["metadata"]
        self.finish(self.api("POST", "plugins/install/local", files=files))
        return f"plugin:{metadata['author']}/{metadata['name']}/default"

    def uninstall(self, plugin):
        self.finish(self.api("DELETE", f"plugins/{plugin}"))

    def plugin_log(self):
        """Where the plugins' stderr goes."""
        return self.runtime.log.read_text(errors="replace")

    def runner_form(self, runner):
        """The fields that the pipeline's page shows for a runner, or None if it is not offered."""
        tabs = self.api("GET", "pipelines/_/metadata")["configs"]
        stages = (stage for tab in tabs for stage in tab["stages"])
        return next((stage["config"] for stage in stages if stage["name"] == runner), None)

    def box_is_available(self):
        return self.api("GET", "box/status")["available"]

    def worker(self, plugin):
        workers = map(Worker, descendants(self.runtime.child.pid))
        [found] = [worker for worker in workers if worker.serves(plugin)]
        return found

    def has_queued_steering(self, run):
        return f"as steering input for run {run['run_id']}" in self.core.log.read_text()

    def rows(self, table, conversation):
        """Oldest first. No route lists a pipeline's runs or its transcript."""
        uri = f"file:{self.folder}/data/langbot.db?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=60)) as database:
            database.row_factory = sqlite3.Row
            query = f"SELECT * FROM {table} WHERE conversation_id = ? ORDER BY id"
            return [dict(row) for row in database.execute(query, [conversation])]

    def runs(self, conversation, bot=None):
        return [row for row in self.rows("agent_run", conversation) if bot in (None, row["bot_id"])]

    def add_model(self, name, base_url, kind="llm"):
        requester = "openai-chat-completions" if kind == "llm" else "new-api-chat-completions"
        provider = {"name": name, "requester": requester, "base_url": base_url}
        created = self.api("POST", "provider/providers", provider | {"api_keys": ["unused"]})
        model = {"name": name, "provider_uuid": created["uuid"], "extra_args": {}}
        abilities = {"abilities": ["func_call", "vision"]} if kind == "llm" else {}
        return self.api("POST", f"provider/models/{kind}", model | abilities)["uuid"]

    def runner_settings(self, runner, settings):
        """What the web page saves: the form's defaults, with these changes."""
        defaults = {field["name"]: field.get("default") for field in self.runner_form(runner)}
        return {"runner": {"id": runner}, "runner_config": {runner: defaults | settings}}

    def add_pipeline(self, runner, settings):
        """Gives a target for add_bot()."""
        uuid = self.api("POST", "pipelines", {"name": "test", "description": ""})["uuid"]
        config = self.api("GET", f"pipelines/{uuid}")["pipeline"]["config"]
        config["ai"] = self.runner_settings(runner, settings)
        config["output"]["misc"] |= {"at-sender": False, "quote-origin": False}
        config["safety"]["rate-limit"]["limitation"] = 10000
        self.api("PUT", f"pipelines/{uuid}", {"config": config})
        return {"target_type": "pipeline", "target_uuid": uuid}

    def change_settings(self, target, settings):
        route = f"pipelines/{target['target_uuid']}"
        config = self.api("GET", route)["pipeline"]["config"]
        config["ai"]["runner_config"][config["ai"]["runner"]["id"]] |= settings
        self.api("PUT", route, {"config": config})

    def add_agent(self, runner, settings):
        """Gives a target for add_bot(), whose runs speak only through `event_reply`."""
        agent = {"name": "test", "kind": "agent", "config": self.runner_settings(runner, settings)}
        return {"target_type": "agent", "target_uuid": self.api("POST", "agents", agent)["uuid"]}

    def add_bot(self, target, adapter, adapter_config):
        bot = {"name": "test", "description": "", "enable": True, "adapter": adapter}
        bot["adapter_config"] = adapter_config
        bot["event_bindings"] = [{"event_pattern": "message.received"} | target]
        return self.api("POST", "platform/bots", bot)["uuid"]

"""`cubby serve` beside LangBot's own runtime, `lbp box`, whose `host` backend isolates nothing."""

import asyncio
import http.client
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, closing, contextmanager, suppress
from pathlib import Path

from langbot_plugin.box.models import BoxSpec
from langbot_plugin.box.tenancy import box_namespace

from tests.bench.report import report, tmpfs_folder
from tests.peers.langbot.application import require_loopback_only
from tests.peers.langbot.box_client import box_client, context
from tests.support.build import CUBBY

PEER = "langbot"

TOKEN = secrets.token_hex(24)
OURS, THEIRS = 5411, 5412
STARTS, COMMANDS, WARM_UP = 5, 300, 20


def command_for(port, folder):
    if port == OURS:
        state = ["--state", f"{folder}/state", "--min-free-disk", "0"]
        return [CUBBY, "serve", "--listen", f"127.0.0.1:{port}", *state]
    place = ["--host", "127.0.0.1", "--ws-control-port", str(port)]
    return [sys.executable, "-m", "langbot_plugin.cli.__init__", "box", *place]


def answers(port, path):
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    return False


@contextmanager
def runtime(port):
    """Gives the milliseconds that it took to be ready, and its resident MiB then.

    Ours must pass /readyz, which starts a trial box; theirs need only pass /healthz."""
    with tmpfs_folder() as folder:
        environment = {"PATH": "/usr/bin:/bin", "HOME": folder}
        environment |= {"CUBBY_TOKEN": TOKEN, "LANGBOT_BOX_CONTROL_TOKEN": TOKEN}
        started = time.perf_counter()
        with subprocess.Popen(
            command_for(port, folder), cwd=folder, env=environment, stderr=subprocess.DEVNULL
        ) as child:
            try:
                while not answers(port, "/readyz" if port == OURS else "/healthz"):
                    assert child.poll() is None
                    time.sleep(0.002)
                ready_ms = (time.perf_counter() - started) * 1000
                status = Path(f"/proc/{child.pid}/status").read_text()
                yield ready_ms, int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024
            finally:
                child.terminate()


def measure_starts():
    times, sizes = {OURS: [], THEIRS: []}, {OURS: [], THEIRS: []}
    for port in [OURS, THEIRS] * STARTS:
        with runtime(port) as (ready_ms, resident_mib):
            times[port].append(ready_ms)
            sizes[port].append(resident_mib)
    for measure, samples, unit, target in [
        ("start to ready", times, "ms", 1 / 10),
        ("resident memory when idle", sizes, "MiB", 1 / 4),
    ]:
        medians = map(statistics.median, samples.values())
        report(f"serve: {measure}, against lbp box", *medians, unit, at_most=target)


async def measure_commands():
    caller = context()
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())  # Neither mounts from /dev.
        sides = []
        for port in (OURS, THEIRS):
            stack.enter_context(runtime(port))
            client = await stack.enter_async_context(box_client(f"127.0.0.1:{port}", TOKEN))
            await client.init({"backend": "host", "local": {"host_root": f"{folder}/box"}})
            tenant = f"{folder}/box/default/tenants/{box_namespace(caller)}"
            spec = BoxSpec(session_id="runner-chat", cmd="true", network="on", host_path=tenant)
            sides.append((client, spec, []))
        for client, spec, samples in sides * (WARM_UP + COMMANDS):
            started = time.perf_counter()
            result = await client.execute(spec, caller)
            samples.append((time.perf_counter() - started) * 1000)
            assert result.ok, result
    medians = [statistics.median(samples[WARM_UP:]) for _, _, samples in sides]
    report("serve: `true` through LangBot's client, against lbp box", *medians, "ms", at_most=1 / 2)


require_loopback_only()
measure_starts()
asyncio.run(measure_commands())

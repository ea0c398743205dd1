"""The probe plugin of tests/plugins/probe, kept connected by `cubby run`."""

import subprocess
from contextlib import contextmanager

from tests.support.build import BUILD

PROBE = BUILD / "tests" / "probe.so"
TOKEN = "the-host's-token"


@contextmanager
def connected(cubby, url, *flags, plugin=PROBE, env=None):
    """Gives the process. It must stop cleanly on SIGTERM; its stderr is then in `log`."""
    log = cubby.home / "run.log"
    with log.open("w") as errors:
        environment = {"CUBBY_TOKEN": TOKEN} | (env or {})
        process = cubby.start("run", plugin, "--host", url, *flags, env=environment, stderr=errors)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        process.log = log.read_text()
        print(process.log)
    assert process.returncode == 0, process.log
    assert environment["CUBBY_TOKEN"] not in process.log


def run_data(*steps, **context):
    return {"runner_name": "default", "context": {"run_id": "r1", "steps": steps} | context}


def step(kind, action, count=1, **data):
    return {"kind": kind, "action": action, "count": count, "data": data}

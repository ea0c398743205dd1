"""Whether a command's huge output costs the host memory."""

import json
import subprocess
from pathlib import Path

from tests.bench.report import report, tmpfs_folder
from tests.support.build import CUBBY


def peak_mib(folder, size):
    """The peak resident memory of `cubby chat`, after a turn whose command printed `size` bytes."""
    arguments = {"command": f"head -c {size} /dev/zero | tr '\\0' x", "timeout_sec": 120}
    replies = [{"calls": [{"name": "exec", "arguments": arguments}]}, "exit ${{result.exit_code}}"]
    script = Path(folder, "script.json")
    script.write_text(json.dumps({"version": 1, "replies": replies}))
    command = [CUBBY, "chat", "--state", Path(folder, "state"), "--script", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as chat:
        print("Run it", file=chat.stdin, flush=True)
        assert chat.stdout.readline() == "exit 0\n"
        status = Path(f"/proc/{chat.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


with tmpfs_folder() as state:
    report(
        "the peak memory of `cubby chat` with 500 MB of a command's output, against 1 byte",
        peak_mib(state, 500_000_000),
        peak_mib(state, 1),
        "MiB",
        at_most=1.2,
    )

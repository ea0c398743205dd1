"""The RPC in its two encodings, over a Unix socket, with both ends in one process."""

import subprocess
from contextlib import contextmanager

from tests.bench.report import medians_ms, report, tmpfs_folder
from tests.support.build import BUILD


@contextmanager
def timer(encoding, size, calls):
    """Gives a function that makes `calls` round trips of `size` random bytes."""
    with tmpfs_folder() as folder:
        command = [BUILD / "bin/rpc_timer", f"unix:{folder}/s", encoding, str(size), str(calls)]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        ) as process:

            def job():
                process.stdin.write(b"\n")
                assert process.stdout.readline() == b"done\n"

            yield job


def compare(size, calls):
    with timer("json", size, calls) as json, timer("msgpack", size, calls) as msgpack:
        return [taken / calls for taken in medians_ms(json, msgpack, rounds=11, warm_up=1)]


report(
    "a 10 MiB value through the RPC and back, in JSON against msgpack",
    *compare(10 << 20, 1),
    "ms",
    at_least=2,
)
report("a small call, in JSON against msgpack", *compare(16, 500), "ms")

"""The LangSmith door through the real client: a new box, and large files."""

import os
import socket
import statistics
import subprocess
import threading
import time
from pathlib import Path

from tests.bench.report import medians_ms, report, tmpfs_folder
from tests.peers.langsmith.clients import connect
from tests.support.build import CUBBY, Cubby
from tests.support.service import Service

PEER = "langsmith"

MIB = 1 << 20
FILE_MIB = 256
BARE_BUBBLEWRAP = (
    "/usr/bin/bwrap --unshare-all --die-with-parent --ro-bind /usr /usr --symlink usr/bin /bin "
    "--symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp "
    "/bin/bash -c true"
)


def settled_ms(job):
    """The kernel takes a namespace apart after its end, at the cost of whatever runs next."""
    time.sleep(0.05)
    started = time.perf_counter()
    result = job()
    return (time.perf_counter() - started) * 1000, result


def measure_new_box(client):
    def new_box():
        box = client.create_sandbox()
        assert box.run("true").success
        return box

    ours, bare = [], []
    for _ in range(41):
        taken, box = settled_ms(new_box)
        ours.append(taken)
        box.delete()
        bare.append(settled_ms(lambda: subprocess.run(BARE_BUBBLEWRAP.split(), check=True))[0])
    report(
        "langsmith: a new box and its first command, against bare bubblewrap",
        *map(statistics.median, (ours, bare)),
        "ms",
        at_most=3,
    )


def plain_copy(source, target):
    """A file to a file, through a loopback socket, with reads and writes of 1 MiB."""

    def pass_on(read_into, write):
        buffer = memoryview(bytearray(MIB))
        while size := read_into(buffer):
            write(buffer[:size])

    def send(address):
        with socket.create_connection(address) as out, source.open("rb", buffering=0) as file:
            pass_on(file.readinto, out.sendall)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send, args=[listener.getsockname()]).start()
        with listener.accept()[0] as incoming, target.open("wb", buffering=0) as file:
            pass_on(incoming.recv_into, file.write)


def measure_transfers(service, client, folder):
    content = os.urandom(FILE_MIB * MIB)
    source, target = folder / "source", folder / "target"
    source.write_bytes(content)
    with client.sandbox() as box:
        curl = ["curl", "-fsS", "-H", f"X-Api-Key: {service.token}", "-o", target]
        plain, upload, download = medians_ms(
            lambda: plain_copy(source, target),
            lambda: box.write("/workspace/large", content),
            lambda: subprocess.run([*curl, f"{box.dataplane_url}/download?path=large"], check=True),
            rounds=21,
            warm_up=1,
        )
    assert target.read_bytes() == content
    for name, taken in [("upload", upload), ("download with curl", download)]:
        speeds = (FILE_MIB / each * 1000 for each in (taken, plain))
        measure = f"langsmith: {FILE_MIB} MiB, {name}, against a plain copy over loopback"
        report(measure, *speeds, "MiB/s", at_least=1 / 2)
    peak_mib = service.peak_memory_bytes() / MIB
    report("langsmith: the service's peak memory for those", peak_mib, 50, "MiB", at_most=1)


with (
    tmpfs_folder() as home,
    Service(Cubby(CUBBY, Path(home)), "--min-free-disk", 0) as running,
    connect(running) as connected,
):
    measure_new_box(connected)
    measure_transfers(running, connected, Path(home))

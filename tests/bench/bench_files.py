"""A large file into a box and back through `cubby chat`, with the state folder on disk.

Memory is that of every process at one moment: the command, the plugin, the state folder's owner or
`cubby serve`, bubblewrap, the box's init, and the agent's own scripts in the box. It is what each
holds for itself, and the resident pages of each program and library once, whoever else shares
them. The kernel's cache of the file's pages is left out. Samples follow each other without a pause,
in runs that are not timed. The file is text, so the agent's first look reads all of it.
"""

import filecmp
import itertools
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.bench.report import medians_ms, report
from tests.support.build import CUBBY, Cubby
from tests.support.chat import export, script
from tests.support.service import Service

MIB = 1 << 20
SIZE_MIB = 200
BUDGET_MIB = 30
QUIET = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
MAPPING = re.compile(
    r"^\w+-\w+ \S+ (\w+ \S+ \d+).*?^Rss: +(\d+).*?^Anonymous: +(\d+)", re.MULTILINE | re.DOTALL
)


def family(pid):
    found = [pid]
    for each in found:
        for children in Path(f"/proc/{each}/task").glob("*/children"):
            with suppress(OSError):
                found += map(int, children.read_text().split())
    return found


def resident_mib(*roots):
    own_kib, shared_kib = 0, {}
    for pid in itertools.chain(*map(family, roots)):
        with suppress(OSError):
            for part, resident, own in MAPPING.findall(Path(f"/proc/{pid}/smaps").read_text()):
                own_kib += int(own)
                shared_kib[part] = max(shared_kib.get(part, 0), int(resident) - int(own))
    return (own_kib + sum(shared_kib.values())) / 1024


with tempfile.TemporaryDirectory(prefix="cubby-bench-", dir="/var/tmp") as name:
    folder = Path(name)
    folder.chmod(0o755)
    cubby = Cubby(CUBBY, folder)
    large, out = folder / "large.txt", folder / "cubby-out"
    with large.open("wb") as file:
        for _ in range(SIZE_MIB):
            file.write(os.urandom(MIB // 2).hex().encode().replace(b"a", b"\n"))
        os.fsync(file.fileno())
    model = script(cubby, export("inbox/large.txt"), "Here it is.")
    numbers = itertools.count()

    def start(*flags, env=None):
        """Each is a new chat, so it makes a new box."""
        number = next(numbers)
        flags += ("--attach", large, "--chat", number, "--out", out / str(number))
        return cubby.start("chat", *model, *flags, "Send it back", env=env, **QUIET)

    def check_deliveries():
        for each in out.iterdir():
            assert filecmp.cmp(large, each / large.name, shallow=False)
        shutil.rmtree(out)

    def peak_mib(chat, *others):
        peak = 0
        while chat.poll() is None:
            with suppress(OSError):
                peak = max(peak, resident_mib(chat.pid, *others))
        assert chat.returncode == 0
        check_deliveries()
        return peak

    def round_trip():
        assert start().wait() == 0

    def plain_copies():
        number = next(numbers)
        there_and_back = 'cp "$0" "$1" && sync "$1" && cp "$1" "$2" && sync "$2"'
        names = [folder / f"{way}-{number}" for way in ("there", "back")]
        subprocess.run(["sh", "-c", there_and_back, large, *names], check=True)

    embedded = max(peak_mib(start()) for _ in range(2))
    with Service(cubby) as service:
        together = peak_mib(start("--box", service.url, env=service.env), service.child.pid)
        served = service.peak_memory_bytes() / MIB
    ours, plain = medians_ms(round_trip, plain_copies, rounds=3, warm_up=0)
    check_deliveries()

trip = f"{SIZE_MIB} MiB into a box and back through `cubby chat`"
report(f"{trip}: all processes' memory, against the budget", embedded, BUDGET_MIB, "MiB", at_most=1)
report("the same with `cubby serve`, which is counted too", together, BUDGET_MIB, "MiB", at_most=1)
report("the peak of `cubby serve` alone, against the budget", served, BUDGET_MIB, "MiB", at_most=1)
report(f"{trip}: its time, against `cp` and `sync` there and back", ours, plain, "ms")

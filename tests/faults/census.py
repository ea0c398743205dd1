"""What a process holds, as /proc shows it."""

import os
import re
from contextlib import suppress
from glob import glob
from pathlib import Path


def descriptors(pid):
    """What each open descriptor names."""
    names = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            names.append(os.readlink(link))
    return sorted(names)


def status(pid, field):
    return int(re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1])


def cgroups(pid):
    """The groups that an engine has made; it keeps them open."""
    return {Path(name) for name in descriptors(pid) if re.search(r"/cubby-boxes-\w+$", name)}


def descendants():
    """The live processes beneath this one, as {pid: name}."""
    children, names = {}, {}
    for path in map(Path, glob("/proc/[0-9]*/stat")):
        with suppress(OSError):
            pid, name, state, parent = re.match(
                r"(\d+) \((.*)\) (\S) (\d+)", path.read_text(), re.S
            ).groups()
            children.setdefault(int(parent), []).append(int(pid))
            if state != "Z":
                names[int(pid)] = name
    found = list(children.get(os.getpid(), []))
    for pid in found:
        found += children.get(pid, [])
    return {pid: names[pid] for pid in found if pid in names}

"""What a process holds, as /proc shows it."""

import os
import re
from contextlib import suppress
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

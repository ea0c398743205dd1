"""Process trees, as /proc shows them, and what their processes inherit."""

import re
import signal
from collections import defaultdict
from contextlib import suppress
from glob import glob
from pathlib import Path


def descendants(root):
    """The live processes beneath one, as {pid: name}, each after its parent."""
    children, names = defaultdict(list), {}
    for path in map(Path, glob("/proc/[0-9]*/stat")):
        with suppress(OSError):
            pid, name, state, parent = re.match(
                r"(\d+) \((.*)\) (\S) (\d+)", path.read_text(errors="replace"), re.S
            ).groups()
            children[int(parent)].append(int(pid))
            if state != "Z":
                names[int(pid)] = name
    found = list(children[root])
    for pid in found:
        found += children[pid]
    return {pid: names[pid] for pid in found if pid in names}


def heed_signals():
    """A background job ignores Ctrl-C, and `nohup` a hang-up. Their commands would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)

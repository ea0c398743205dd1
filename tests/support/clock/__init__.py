"""Moves the clocks of a `cubby` from outside.

clock = Clock(cubby)
with Service(cubby, env=clock.env) as service:
    clock.advance(31 * DAY)
"""

import os
import shutil
import struct

from tests.support.build import BUILD
from tests.support.service import eventually

DAY = 24 * 3600


def preloading(cubby, name):
    """Variables that load a library of the tests' into `cubby`, whichever user runs it."""
    return {
        "LD_PRELOAD": shutil.copy(BUILD / f"tests/{name}.so", cubby.home),
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }


class Clock:
    def __init__(self, cubby, date_ahead=0):
        self.file = cubby.home / "clock"
        self.passed = 0
        self.file.write_bytes(struct.pack("qq", 0, date_ahead))
        self.env = preloading(cubby, "moved_clock") | {"CLOCK_FILE": str(self.file)}

    def advance(self, seconds):
        """Lets time pass at once. A call that is in flight meets its deadlines."""
        self.passed += seconds
        with self.file.open("r+b") as file:
            file.write(struct.pack("q", self.passed))

    def until(self, condition, step):
        """Lets `step` seconds pass before each look at the condition."""
        return eventually(lambda: self.advance(step) or condition())

"""A quiet chat's turn beside two boxes that write as fast as they can, against the turn alone."""

import shutil
import statistics
import subprocess
import time
from contextlib import contextmanager

from tests.bench.report import report
from tests.bench.whole_turn import whole_turns
from tests.support.build import CUBBY

TURNS = 7
REST_S = 0.6
DD = "dd if=/dev/zero of=big bs=1M count=500"
WRITERS = {
    "`dd`": DD,
    "`dd conv=fsync`": f"{DD} conv=fsync",
    "`dd oflag=direct`": f"{DD} oflag=direct",
}


@contextmanager
def looping(state, box, command):
    """Runs the command again and again in a box, from the end of its first run."""
    script = f"{command} 2>/dev/null || exit; echo; while {command} 2>/dev/null; do :; done"
    words = [CUBBY, "box", "exec", f"--state={state}", "--min-free-disk=0", box, script]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as loop:
        try:
            assert loop.stdout.readline()
            yield
            assert loop.poll() is None
        finally:
            loop.terminate()


def mean_ms(turn):
    """The mean, since a median would hide the turns that meet a long flush."""
    taken = []
    for _ in range(TURNS):
        time.sleep(REST_S)
        started = time.perf_counter()
        turn("state")
        taken.append((time.perf_counter() - started) * 1000)
    return statistics.mean(taken)


with whole_turns() as (folder, turn):
    state = folder / "state"
    assert shutil.disk_usage(folder).free > 2 << 30
    turn("state"), turn("state")
    listed = subprocess.check_output([CUBBY, "box", "ls", f"--state={state}"], text=True)
    first, second = (line.split()[0] for line in listed.splitlines()[1:])
    with looping(state, first, "sleep 0.5"):
        alone = mean_ms(turn)
        for name, command in WRITERS.items():
            with looping(state, first, command), looping(state, second, command):
                beside = mean_ms(turn)
            measure = (
                f"a quiet chat's turn beside two boxes that run {name} in a loop, against alone"
            )
            report(measure, beside, alone, "ms", at_most=5)

"""Plays everyday jobs through `cubby chat` with a real model, and grades what the user received.

Arguments after `--` go to `cubby chat`.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.eval.grading import Received, Wrong
from tests.eval.jobs import HELD_OUT, TUNING
from tests.eval.relay import Relay
from tests.support.build import BUILD, CUBBY

GROUPS = {"tuning": TUNING, "held-out": HELD_OUT}
TURN_SECONDS = 3600


@dataclass
class Score:
    fault: str | None
    calls: int
    tokens_in: int
    tokens_out: int
    seconds: float


def read_options():
    parser = argparse.ArgumentParser("tools/dev eval", description=__doc__)
    add = parser.add_argument
    names = [*GROUPS, *(job.__name__ for job in TUNING + HELD_OUT)]
    add("--model-url", required=True)
    add("--model", required=True)
    add("--only", action="append", choices=names, metavar="NAME", help=", ".join(names))
    add("--seed", type=int, default=1, help="of the jobs' files")
    add("--fields", type=json.loads, default={"temperature": 0}, help="JSON added to each request")
    add("--max-calls", type=int, default=20, help="of the model in one turn")
    add("--cubby", type=Path, default=CUBBY, help="another build's command")
    add("--keep", type=Path, default=BUILD / "eval", help="the folder for files and transcripts")
    add("flags", nargs="*", help=argparse.SUPPRESS)
    return parser.parse_args()


def take_turn(turn, folder, state, relay, options):
    command = [options.cubby, "chat", "--model-url", relay.url, "--model", options.model]
    command += ["--state", state, "--out", folder / "out", "--set", f"timeout={TURN_SECONDS}"]
    folder.mkdir(parents=True)
    for name, content in turn.attachments.items():
        (folder / name).write_bytes(content)
        command += ["--attach", folder / name]
    relay.calls_left = options.max_calls
    done = subprocess.run(
        [*command, *options.flags, turn.message],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    (folder / "chat.txt").write_text(f"> {turn.message}\n{done.stderr}\n{done.stdout}")
    if not relay.calls or not relay.calls[0].reply:
        sys.exit(f"eval: the model was not reached:\n{done.stderr}")
    return Received(done.stdout, {path.name: path.read_bytes() for path in folder.glob("out/*")})


def play(job, relay, options):
    folder = options.keep / job.__name__
    shutil.rmtree(folder, ignore_errors=True)
    relay.calls, fault, started = [], None, time.monotonic()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as state:
        for number, turn in enumerate(job(random.Random(f"{options.seed} {job.__name__}")), 1):
            try:
                turn.check(take_turn(turn, folder / f"turn-{number}", state, relay, options))
            except Wrong as wrong:
                fault = f"turn {number}: {wrong}"
                break
    with open(folder / "calls.jsonl", "w") as kept:
        kept.writelines(json.dumps(vars(call), ensure_ascii=False) + "\n" for call in relay.calls)
    tokens = map(sum, zip(*(call.tokens for call in relay.calls), strict=True))
    return Score(fault, len(relay.calls), *tokens, time.monotonic() - started)


def show(name, verdict, scores):
    calls, tokens_in, tokens_out, seconds = (
        sum(getattr(score, part) for score in scores)
        for part in ("calls", "tokens_in", "tokens_out", "seconds")
    )
    print(f"{name:22}{calls:6}{tokens_in:11}{tokens_out:11}{seconds:9.0f}  {verdict}", flush=True)


def main():
    options = read_options()
    relay = Relay(options.model_url, options.fields)
    print(f"{'job':22}{'calls':>6}{'tokens in':>11}{'tokens out':>11}{'seconds':>9}", flush=True)
    for group, jobs in GROUPS.items():
        scores = []
        for job in jobs:
            if not options.only or {group, job.__name__} & set(options.only):
                scores.append(play(job, relay, options))
                show(job.__name__, scores[-1].fault or "passed", scores[-1:])
        if scores:
            passed = sum(not score.fault for score in scores)
            show(f"= {group}", f"{passed} of {len(scores)} passed", scores)
    print(f"Files and transcripts are in {options.keep}")


if __name__ == "__main__":
    main()

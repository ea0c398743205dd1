"""Makes a small state folder that uses every store. When a store's format changes, keep one:

    PYTHONPATH=. python tests/states/make.py NUMBER

That writes state-NUMBER.tar.gz and backup-NUMBER.tar.gz here. Never replace an earlier pair.
"""

import gzip
import json
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.bot import Bot
from tests.support.box_link import BoxLink
from tests.support.build import CUBBY, Cubby
from tests.support.chat import export, running, script, shell, turn
from tests.support.obedient_model import ObedientModel
from tests.support.platforms import telegram
from tests.support.service import Service, Sleeper, eventually

HERE = Path(__file__).parent
REPLICA = ("--replica", "127.0.0.1:1")  # A volume keeps its address, so this is no real port.


def cut_a_turn(cubby, flags):
    """Leaves a message in the inbox and a file in the outbox."""
    sleeper = Sleeper()
    replies = [shell("echo waiting > a.txt"), export("a.txt"), shell(sleeper.command)]
    with running(cubby, *script(cubby, *replies), *flags, "--chat", "cut", "Work"):
        eventually(sleeper.pids)


def cut_a_bot(cubby):
    """Leaves a member's schedule, job, name, log, count for the day and box with a scope."""
    with (
        telegram.server(None) as server,
        closing(telegram.World(server)) as world,
        ObedientModel() as model,
    ):
        member = world.person("member")
        chat = world.private(member)
        scopes = {"own": {"people": [member.id], "variables": {"DESK": "seven"}}}
        with Bot(cubby, model, world.entry(allow="*"), scopes=scopes) as bot:
            weekly = {"action": "add", "task": "Send the report", "repeat": "0 9 * * 1"}
            world.say(chat, member, f"<<call schedule {json.dumps(weekly)}>>")
            world.wait_text(chat, "Monday")
            long = {"command": Sleeper().command, "background": True}
            world.say(chat, member, f"<<call exec {json.dumps(long)}>>")
            world.wait_text(chat, "Still running")
            bot.kill()


def fill(cubby):
    """Gives the folder, which is `state` in the user's home."""
    service = Service(cubby, *REPLICA)
    flags = ["--state", service.state]
    cut_a_bot(cubby)
    turn(
        cubby, shell("echo 你好 > 报告.txt; ln -s 报告.txt link"), "Saved.", flags=flags, say="Save"
    )
    cubby.run("chat", *flags, "--chat", "other", "/new")
    (cubby.home / "root/bin").mkdir(parents=True)
    (cubby.home / "root/bin/sh").write_text("#!/bin/false\n")
    (cubby.home / "data").mkdir()
    cubby.run("image", "add", *flags, "tiny", "root")
    with service, BoxLink(service, cubby.home / "data/box") as link:
        cut_a_turn(cubby, flags)
        link.output("runner-a", "echo from LangBot > note")
        headers = {"X-Api-Key": service.token, "Content-Type": "application/json"}
        for route, name in (("boxes", "smith"), ("boxes/smith/snapshot", "kept")):
            body = json.dumps({"name": name})
            status, reply = service.request("POST", f"/v2/sandboxes/{route}", body, headers)
            assert status < 300, reply
    return service.state


def stores(state):
    """The files that carry a format version, by the name of their store."""
    records = {path.parts[-3]: path for path in state.glob("*/*/record.json")}
    files = (*state.glob("*.db"), *state.glob("*/*.db"), *state.glob("*.json"))
    return records | {path.name: path for path in files}


def format_of(path):
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            return database.execute("PRAGMA user_version").fetchone()[0]
    record = json.loads(path.read_text())
    return record.get("format") or record["version"]


def keep(number):
    with tempfile.TemporaryDirectory() as home:
        cubby = Cubby(CUBBY, Path(home))
        state = fill(cubby)
        backup = cubby.run("backup", "--state", state, "-", text=False).stdout
        with gzip.open(HERE / f"backup-{number}.tar.gz", "xb") as file:
            file.write(backup)
        with tarfile.open(HERE / f"state-{number}.tar.gz", "x:gz") as archive:
            archive.add(state, "state", filter=lambda x: None if x.name == "state/etc" else x)


if __name__ == "__main__":
    keep(int(sys.argv[1]))

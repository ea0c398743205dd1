"""`cubby usage`: CPU time, disk, estimates, periods and earlier formats."""

import json
import signal
import sqlite3
import tarfile
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.states.make import HERE
from tests.support.box_link import BoxLink
from tests.support.chat import shell, turn
from tests.support.service import Service, eventually

# It takes as much CPU time on a busy machine as on an idle one.
BURN = "python3 -c 'import time\nwhile time.process_time() < 0.3: pass'"


def usage(cubby, *flags, **options):
    return json.loads(cubby.run("usage", "--json", *flags, **options).stdout)


def by_id(rows, key):
    return {row["id"]: row[key] for row in rows}


@pytest.mark.parametrize("limits", [[], ["--soft-limits"]], ids=["usual", "soft"])
def test_cpu_counts_what_runs_between_turns_and_lasts_across_restarts(cubby, limits):
    service = Service(cubby, *limits)
    flags = ["--state", service.state]
    shared = [*flags, "--set", "box-session-id-template={global}"]

    def cpu_ms():
        return by_id(usage(cubby, *flags)["chats"], "cpu_ms")

    with service:
        later = (
            f"(until [ -e go ]; do sleep 0.1; done; {BURN}; touch done; sleep 600) &>/dev/null &"
        )
        turn(cubby, shell(f"head -c 3M /dev/zero > big; {later}"), "Started.", flags=shared)
        assert cpu_ms()["main"] < 300
        box = json.loads(cubby.run("box", "ls", "--json", *flags).stdout)[0]["id"]
        cubby.run("box", "exec", *flags, box, "touch go; until [ -e done ]; do sleep 0.1; done")
        eventually(lambda: cpu_ms()["main"] >= 250)
        turn(cubby, shell(f"{BURN}; {BURN}"), "Done.", flags=[*shared, "--chat", "next"])
    used = cpu_ms()
    assert 250 <= used["main"] < 550 <= used["next"] < 900

    turn(cubby, shell(BURN), "Done.", flags=[*shared, *limits, "--chat", "last"])
    report = usage(cubby, *flags)
    assert 250 <= by_id(report["chats"], "cpu_ms")["last"] < 550
    assert cpu_ms().items() >= used.items()
    assert 3 << 20 <= report["total"]["disk_bytes"] < 4 << 20
    assert not any(by_id(report["people"], "disk_bytes").values())


def test_a_warm_boxs_size_outlasts_a_crash(cubby):
    with Service(cubby) as service:
        flags = ["--state", service.state]
        turn(cubby, shell("head -c 3M /dev/zero > big"), "Done.", flags=flags)
        with closing(sqlite3.connect(service.state / "boxes.db")) as store:
            eventually(
                lambda: store.execute("SELECT size_bytes FROM boxes").fetchone()[0] >= 3 << 20
            )
        service.stop(signal.SIGKILL)
        assert usage(cubby, *flags)["total"]["disk_bytes"] >= 3 << 20


def test_a_call_without_figures_is_estimated_and_one_that_failed_is_free(cubby):
    turn(cubby, {"error": "Request timed out"}, check=False, flags=["--chat", "failed"])
    turn(cubby, "Hi.", flags=["--chat", "short"])
    turn(cubby, "word " * 800, flags=["--chat", "中文名"])
    tokens = by_id(usage(cubby)["chats"], "tokens")
    assert tokens["failed"] == 0 and tokens["short"] > 500
    assert 950 < tokens["中文名"] - tokens["short"] < 1050
    lines = cubby.run("usage").stdout.splitlines()
    assert lines[-1].startswith("~ Partly an estimate") and "~" in lines[3]
    assert len({len(line) + 3 * line.count("中文名") for line in lines[2:6]}) == 1


def test_turns_of_an_earlier_format_count_on_their_day(cubby):
    with tarfile.open(HERE / "state-4.tar.gz") as archive:
        archive.extractall(cubby.home)
    state = cubby.home / "state"
    at = int(datetime(2020, 3, 1, 18, 20, tzinfo=UTC).timestamp())
    launchers = ["tg:group_-5", "tg:thread_4_é_b_group_-5", "mx:person_!a_b:x", "person_a:b"]
    with closing(sqlite3.connect(state / "chat/chat.db")) as database, database:
        database.execute("DELETE FROM turns")
        for launcher in launchers:
            database.execute(
                "INSERT INTO turns VALUES (NULL, 'r', ?1, ?1, '7', ?2, 'completed', NULL,"
                " 1, 0, 100, 60, 7, 2)",
                (launcher, at),
            )

    def tokens(*flags, zone="UTC"):
        report = usage(cubby, "--state", state, *flags, env={"TZ": zone})
        chats = [row for row in report["chats"] if row["turns"]]
        return {(row["account"], row["id"]): row["tokens"] for row in chats}

    every = {("tg", "-5"): 214, ("mx", "!a_b:x"): 107, (None, "a:b"): 107}
    assert tokens() == tokens("--period", "1 March 2020") == every
    assert tokens("--since", "2020-03-02", "--until", "2020-03", zone="Asia/Kathmandu") == every
    assert tokens("--until", "2020-03-01", zone="Asia/Kathmandu") == {}
    refused = cubby.run("usage", "--state", state, "--since", "1/3/2020", check=False)
    assert refused.returncode == 2 and "--since: the day or the month" in refused.stderr


def test_a_box_of_langbots_shows_its_cpu_and_disk(cubby):
    (cubby.home / "data").mkdir()
    with Service(cubby) as service, BoxLink(service, cubby.home / "data/box") as link:
        link.output("runner-a", f"{BURN}; head -c 2M /dev/zero > big")

        def shows_both():
            (box,) = usage(cubby, "--state", service.state)["other_boxes"]
            return box["cpu_ms"] >= 250 and box["disk_bytes"] >= 2 << 20

        eventually(shows_both)
        cubby.run("box", "assign", "--state", service.state, "runner-a", "bot:group_12")
        shown = cubby.run("usage", "--box", service.url, env={"CUBBY_TOKEN": service.token}).stdout
        assert "langbot group_12  langbot" in shown
    assert not (service.state / "chat").exists()

"""Random calendar rules around changes of the clocks, against python-dateutil and zoneinfo."""

import random
import subprocess
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from dateutil.rrule import rrulestr

from tests.support.build import BUILD

RUNS = 12
DAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
# Santiago and Havana change at midnight, Lord Howe by half an hour, and Troll by two hours.
ZONES = [
    "Europe/Berlin", "America/New_York", "Australia/Sydney", "Australia/Lord_Howe",
    "America/Santiago", "America/Havana", "Pacific/Chatham", "Antarctica/Troll", "Europe/Dublin",
    "Asia/Kolkata",
]  # fmt: skip


def changes(zone, year):
    """The days before those on which its clocks change."""
    days = [datetime(year, 1, 1, 12) + timedelta(days=n) for n in range(365)]
    offset = ZoneInfo(zone).utcoffset
    return [day for day in days if offset(day) != offset(day + timedelta(days=1))] or days


def some(dice, choices, most=3):
    return ",".join(map(str, dice.sample(list(choices), dice.randint(1, most))))


def random_rule(dice):
    kind = dice.choice(["MINUTELY", "HOURLY", "DAILY", "DAILY", "WEEKLY", "MONTHLY", "YEARLY"])
    intervals = {"MINUTELY": [20, 30, 45, 90], "HOURLY": [1, 1, 2, 5, 24], "YEARLY": [1]}
    parts = {"FREQ": kind, "INTERVAL": dice.choice(intervals.get(kind, [1, 1, 2, 3]))}
    if kind == "YEARLY" or dice.random() < 0.1:
        parts["BYMONTH"] = some(dice, range(1, 13), 5)
    if kind in ("MONTHLY", "YEARLY"):
        numbered = [f"{n}{day}" for n in (1, 2, 5, -1, -2) for day in DAYS]
        parts |= dice.choice([
            {},
            {"BYDAY": some(dice, numbered)},
            {"BYMONTHDAY": some(dice, [1, 13, 28, 29, 30, 31, -1, -3])},
            {"BYDAY": some(dice, DAYS), "BYMONTHDAY": "1,2,3,4,5,6,7"},
            {"BYDAY": some(dice, DAYS, 5)},
        ])  # fmt: skip
        if kind == "MONTHLY" and "BYDAY" in parts and dice.random() < 0.5:
            return parts | {"BYSETPOS": some(dice, [1, -1], 2)}
    elif dice.random() < 0.5:
        parts |= {"BYDAY": some(dice, DAYS, 6), "WKST": dice.choice(DAYS)}
    if dice.random() < 0.5 and parts["INTERVAL"] != 24:
        parts["BYHOUR"] = some(dice, [0, 1, 2, 3, 9, 23])
        parts |= {"BYMINUTE": some(dice, [0, 15, 30, 45], 2)} if kind != "MINUTELY" else {}
    return parts


def text_of(parts):
    return ";".join(f"{name}={value}" for name, value in parts.items())


def moments(parts, zone, wall):
    """Python's fold=0 is RFC 5545's reading of a time that is skipped or repeated."""
    first, second = (int(wall.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    period = {"MINUTELY": 60, "HOURLY": 3600}.get(parts["FREQ"], 86400) * parts["INTERVAL"]
    if "BYHOUR" in parts or period > abs(second - first):
        return [first]
    return [first, second] if first < second else []


def expected(parts, zone, start, now):
    try:
        if parts["FREQ"] not in ("MINUTELY", "HOURLY"):
            start = next(iter(rrulestr(text_of(parts | {"INTERVAL": 1}), dtstart=start)))
        walls = rrulestr(text_of(parts), dtstart=start)
        near = takewhile(lambda wall: wall.year < start.year + 9, walls)
        later = (at for wall in near for at in moments(parts, zone, wall) if at > now)
        return sorted(set(islice(later, 3 * RUNS)))[:RUNS]
    except ValueError:  # Its interval never meets its hours.
        return []


def ours(lines):
    answer = subprocess.run(
        [BUILD / "tests/schedule_runs"], input="".join(lines), text=True, capture_output=True
    )
    assert answer.returncode == 0, answer.stderr
    return answer.stdout.splitlines()


def test_random_rules_run_when_dateutil_says():
    dice = random.Random(17)
    eves = {zone: changes(zone, 2027) + changes(zone, 2040) for zone in ZONES}
    lines, wanted = [], []
    for _ in range(250):
        zone, parts = dice.choice(ZONES), random_rule(dice)
        today = dice.choice(eves[zone]) + timedelta(hours=dice.choice([-100, 0, 10, 11]))
        now = int(today.replace(tzinfo=ZoneInfo(zone)).timestamp())
        start = (today - timedelta(days=dice.choice([0, 1, 40]))).replace(
            hour=dice.choice([0, 1, 2, 23]), minute=dice.choice([0, 15, 30])
        )
        lines.append(f"{now}|{zone}|{start}|{text_of(parts)}|{RUNS}\n")
        wanted.append(expected(parts, ZoneInfo(zone), start, now))
    assert sum(len(runs) == RUNS for runs in wanted) > 200
    for line, runs, answer in zip(lines, wanted, ours(lines), strict=True):
        if "would not run" in answer or "no such day" in answer:
            assert not runs, line
        else:
            assert answer.split()[: len(runs)] == [str(run) for run in runs], line
            assert runs, line


def test_a_daily_time_has_one_run_on_each_day_of_a_year():
    now = int(datetime(2027, 1, 1, tzinfo=UTC).timestamp())
    cases = list(zip(ZONES, ["02:30", "01:30", "02:00", "01:45", "00:00", "00:30"], strict=False))
    answers = ours(f"{now}|{zone}|2027-01-03 {at}|FREQ=DAILY|330\n" for zone, at in cases)
    for (zone, _), answer in zip(cases, answers, strict=True):
        days = [datetime.fromtimestamp(int(run), ZoneInfo(zone)).date() for run in answer.split()]
        assert days == [datetime(2027, 1, 3).date() + timedelta(days=n) for n in range(330)], zone

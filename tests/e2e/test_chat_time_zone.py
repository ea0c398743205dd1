"""The box of `cubby chat` keeps the time that the prompt tells."""

import json
from contextlib import nullcontext

import pytest

from tests.support.chat import box_output, running, script, shell, use
from tests.support.model_server import ModelServer
from tests.support.service import Service

# None of these has summer time.
WEST, EAST, INDIA = "Pacific/Honolulu", "Asia/Shanghai", "Asia/Kolkata"
CLOCKS = [
    shell("date +%z"),
    use("shell", command="date +%z"),
    use("python", code="import time; print(time.strftime('%z'))"),
    "${{results.0.stdout}} ${{results.1.content}} ${{results.2.content}}",
]


@pytest.mark.parametrize(
    ("flags", "env", "offset"),
    [
        ([], {"TZ": WEST}, "-10:00"),
        ([], {"TZ": f":/usr/share/zoneinfo/{EAST}"}, "+08:00"),
        (["--env", f"TZ={EAST}"], {"TZ": WEST}, "+08:00"),
        (["--set", f"time-zone={INDIA}"], {"TZ": WEST}, "+05:30"),
    ],
)
def test_the_setting_wins_over_tz_in_prompt_and_box_alike(cubby, flags, env, offset):
    assert box_output(cubby, "date +%:z", flags, env=env) == f"{offset}\n"
    with ModelServer(lambda _body: "Hello.") as server:
        cubby.run("chat", "--model-url", server.url, "--model", "test", *flags, "hi", env=env)
    assert f"UTC{offset}." in json.dumps(server.requests[0]["messages"][0])


@pytest.mark.parametrize("remote", [False, True])
def test_the_lasting_sessions_follow_a_change_of_zone(cubby, remote):
    with (
        Service(cubby, env={"TZ": INDIA}) if remote else nullcontext() as service,
        running(cubby, *script(cubby, "Up."), "--chat", "other") as keeps_boxes_warm,
    ):
        print("hi", file=keeps_boxes_warm.stdin, flush=True)
        assert keeps_boxes_warm.stdout.readline() == "Up.\n"
        flags, env = (["--box", service.url], service.env) if remote else ([], {})
        for zone, offset in [(WEST, "-1000"), (EAST, "+0800")]:
            done = cubby.run("chat", *script(cubby, *CLOCKS), *flags, "go", env=env | {"TZ": zone})
            assert done.stdout.split() == [offset] * 3

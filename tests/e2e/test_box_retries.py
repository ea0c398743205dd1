"""`cubby box` at a service, or a proxy before one, that says to come back later."""

import time
from email.utils import formatdate

import pytest

from tests.support import web
from tests.support.service import Service, eventually


class Refuser(web.Quiet):
    def do_GET(self):
        self.server.seen.append(time.monotonic())
        status, headers = self.server.answers.pop(0)
        self.answer(b"", status, **headers)


def refusals(cubby, *answers):
    """Gives the pauses between the client's tries, and its last words."""
    with web.serve(Refuser) as server:
        server.answers = list(answers)
        env = {"CUBBY_BOX": server.url, "CUBBY_TOKEN": "any"}
        done = cubby.run("box", "ls", env=env, check=False)
    assert (done.returncode, len(server.seen)) == (1, len(answers))
    return [b - a for a, b in zip(server.seen, server.seen[1:], strict=False)], done.stderr


def test_retry_after_is_honoured(cubby):
    (pause,), said = refusals(cubby, (429, {"Retry_After": 1}), (404, {}))
    assert pause >= 0.99
    assert "HTTP 404" in said


@pytest.mark.parametrize("later", ["3600", formatdate(time.time() + 86400, usegmt=True)], ids=len)
def test_a_time_too_far_off_is_reported(cubby, later):
    assert "asks to be tried again in" in refusals(cubby, (503, {"Retry_After": later}))[1]


def test_with_no_time_named_there_are_three_tries(cubby):
    (first, second), said = refusals(cubby, (502, {}), (503, {}), (504, {}))
    assert first >= 0.49
    assert second >= 0.99
    assert "HTTP 504" in said


def test_a_full_service_is_waited_for(cubby):
    with Service(cubby, "--max-connections", 1) as service, service.http() as holder:

        def refused():
            holder.request("GET", "/metrics", headers=service.bearer)
            lines = holder.getresponse().read().decode().splitlines()
            return "cubby_service_refused_busy_total 0" not in lines

        assert not refused()
        env = {"CUBBY_BOX": service.url, "CUBBY_TOKEN": service.token}
        with cubby.start("box", "exec", "--create", "a", "exit 7", env=env) as child:
            eventually(refused)
            holder.close()
            assert child.wait(60) == 7

"""More chats than --max-warm-boxes, through the doors."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.box_link import BoxLink
from tests.support.service import Service


def test_langbots_chats_wait_their_turn_and_an_ended_job_is_told(cubby):
    with Service(cubby, "--max-warm-boxes", 2) as service, BoxLink(service) as link:
        calls = [link.begin(f"runner-{n}", f"sleep 0.2; echo {n}") for n in range(8)]
        assert [link.finish(call)["stdout"] for call in calls] == list("01234567")
        link.output("runner-0", "sleep 600 &")
    with Service(cubby) as service, BoxLink(service) as link:
        told = link.run("runner-0", "true")["stderr"]
        assert "background was ended" in told and "the service stopped" in told
        assert link.run("runner-0", "true")["stderr"] == ""
        assert link.run("runner-1", "true")["stderr"] == ""


def test_a_job_that_python_started_is_a_job_too(cubby):
    with Service(cubby) as service:
        where = ("--state", service.state)
        start = "import subprocess; job = subprocess.Popen(['sleep', '600'])"
        cubby.run("box", "python", *where, "--create", "chat", start)
        cubby.run("box", "stop", *where, "chat")
        assert "background was ended" in cubby.run("box", "exec", *where, "chat", "true").stderr


def test_the_command_line_waits_its_turn(cubby):
    with Service(cubby, "--max-warm-boxes", 1) as service, ThreadPoolExecutor() as pool:

        def run(n):
            words = ("--state", service.state, "--create", f"chat{n}", f"sleep 0.2; echo {n}")
            return cubby.run("box", "exec", *words).stdout

        assert list(pool.map(run, range(3))) == ["0\n", "1\n", "2\n"]

"""Nothing of a user's is deleted for its age unless somebody asked, or for a wrong date."""

import sqlite3
from contextlib import closing

from tests.support.build import CUBBY
from tests.support.clock import DAY, Clock
from tests.support.service import Service, eventually


def run(service, name, command):
    return service.cubby.run("box", "exec", "--state", service.state, "--create", name, command)


def names(service):
    with closing(sqlite3.connect(service.state / "boxes.db")) as store:
        return {name for (name,) in store.execute("SELECT name FROM boxes")}


def stop_all(service):
    service.cubby.run("box", "stop", "--state", service.state, *names(service))


def test_only_boxes_with_nothing_to_lose_expire_by_default(cubby):
    clock = Clock(cubby)
    with Service(cubby, env=clock.env) as service:
        run(service, "files", "mkdir a; echo kept > a/b")
        run(service, "home", "echo kept > ~/b")
        run(service, "variables", "true")
        cubby.run("box", "env", "--state", service.state, "variables", "KEY=kept")
        run(service, "empty", "mkdir -p a/b; touch /tmp/c")
        run(service, "one-message", "touch a ~/.cubby-expires")
        stop_all(service)
        clock.until(lambda: names(service) == {"files", "home", "variables"}, step=400 * DAY)
        assert run(service, "files", "cat a/b").stdout == "kept\n"
        assert run(service, "empty", "true").stderr == ""
        run(service, "files", "rm a/b")
        stop_all(service)
        clock.until(lambda: names(service) == {"home", "variables"}, step=31 * DAY)


def test_a_chat_is_told_once_that_its_files_expired(cubby):
    clock = Clock(cubby)
    with Service(cubby, "--retention", "30d", env=clock.env) as service:
        run(service, "chat", "touch a")
        stop_all(service)
        clock.until(lambda: not names(service), step=31 * DAY)
        assert not list(service.state.glob("boxes/*/workspace/a"))
    with service:
        first = run(service, "chat", "ls")
        assert first.stdout == "" and "deleted with its files (--retention)" in first.stderr
        assert run(service, "chat", "ls").stderr == ""


def test_a_wrong_date_deletes_nothing(cubby):
    def serve_with(date_ahead, command):
        service = Service(cubby, "--retention", "30d", env=Clock(cubby, date_ahead).env)
        with service:
            output = run(service, "chat", command).stdout
        return service, output

    serve_with(-365 * DAY, "echo kept > a")
    service, _ = serve_with(0, "true")
    # A box that does expire shows that the service has looked at them all.
    clock = Clock(cubby, date_ahead=365 * DAY)
    service.env |= clock.env
    with service:
        key = {"X-Api-Key": service.token, "Content-Type": "application/json"}
        body = '{"name": "brief", "delete_after_stop_seconds": 60, "idle_ttl_seconds": 60}'
        assert service.request("POST", "/v2/sandboxes/boxes", body, key)[0] < 300
        clock.until(lambda: "brief" not in names(service), step=60)
    assert serve_with(0, "cat a")[1] == "kept\n"


def test_time_while_the_service_was_stopped_counts(cubby):
    service = Service(cubby, "--retention", "50m")
    run(service, "chat", "touch a")
    with closing(sqlite3.connect(service.state / "boxes.db")) as store, store:
        store.execute("UPDATE clock SET uptime_ms = uptime_ms - 3600000")
    with service:
        eventually(lambda: not names(service))


def test_another_machines_uptime_does_not_count(cubby):
    service = Service(cubby)
    run(service, "chat", "touch a")
    with closing(sqlite3.connect(service.state / "boxes.db")) as store, store:
        store.execute("UPDATE clock SET boot = 'another', uptime_ms = 0")
    run(service, "other", "true")
    with closing(sqlite3.connect(service.state / "boxes.db")) as store:
        assert store.execute("SELECT clock_ms FROM clock").fetchone()[0] < 20_000


def test_the_program_has_no_switch_for_tests():
    assert b"CUBBY_TEST" not in CUBBY.read_bytes()

"""`cubby serve` as an operator meets it: tokens, settings, limits, metrics and the audit log."""

import json
import stat
from contextlib import ExitStack

import pytest
from websockets.exceptions import InvalidStatus

from tests.support.box_link import BoxLink, Refused
from tests.support.service import Service, Sleeper, eventually


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_only_the_probes_are_open(cubby):
    with Service(cubby) as service:
        for path in ("/healthz", "/readyz"):
            assert service.request("GET", path, headers={}) == (200, b"ok\n")
        for headers in ({}, bearer(""), bearer(service.token[:-1]), bearer(service.token + "0")):
            for path in ("/metrics", "/rpc/ws", "/cubby/ws", "/nowhere", "/healthz/../metrics"):
                assert service.request("GET", path, headers=headers)[0] == 401


def test_a_made_token_is_private_and_lasts(cubby):
    with Service(cubby, env={"CUBBY_TOKEN": ""}) as service:
        file = service.state / "token"
        service.token = file.read_text().strip()
        assert len(service.token) >= 32
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        service.stop()
        file.write_bytes(b"\xef\xbb\xbf" + service.token.encode() + b"\r\n")
        assert service.start().request("GET", "/metrics")[0] == 200
        assert service.token not in service.log.read_text()


def test_a_doors_token_opens_that_door_alone(cubby):
    tokens = {"CUBBY_TOKEN_LANGBOT": "l" * 32, "CUBBY_TOKEN_METRICS": "m" * 32}
    with Service(cubby, env=tokens) as service:
        assert service.request("GET", "/metrics", headers=bearer("m" * 32))[0] == 200
        assert service.request("GET", "/metrics", headers=bearer("l" * 32))[0] == 401
        with BoxLink(service, token="l" * 32) as link:
            assert link.call("health")["available"]
            with pytest.raises(InvalidStatus, match="401"):
                link.dial("/cubby/ws", bearer("l" * 32))
        with pytest.raises(InvalidStatus, match="401"):
            BoxLink(service, token="m" * 32)


def test_bad_settings_are_all_named_at_once(cubby):
    flags = ["--listen", "nowhere", "--max-calls", "0", "--mount-root", cubby.home / "missing"]
    flags += ["--upstream-proxy", "ftp://", "--network", "a b", "--state", cubby.home / "state"]
    flags += ["--box-processes", "0"]
    env = {"CUBBY_TOKEN": "too short", "CUBBY_TOKEN_NOBODY": "x" * 32}
    done = cubby.run("serve", *flags, env=env, check=False)
    assert done.returncode == 2
    for word in ("--listen", "--max-calls", "missing", "upstream", "a b", "TOKEN:", "NOBODY"):
        assert word in done.stderr
    assert "--box-processes" in done.stderr
    assert "too short" not in done.stderr

    done = cubby.run("serve", "--drain", "soon", "--listen", "5410x", env=env, check=False)
    assert done.returncode == 2
    assert "--drain" in done.stderr
    assert "--listen" in done.stderr
    assert "CUBBY_TOKEN:" in done.stderr


def test_a_taken_port_and_state_folder_are_both_named(cubby):
    with Service(cubby) as first:
        done = cubby.run("serve", "--listen", first.address, "--state", first.state, check=False)
        assert done.returncode == 1
        assert first.address in done.stderr
        assert str(first.state) in done.stderr
        assert first.request("GET", "/readyz")[0] == 200


def test_silent_and_slow_clients_hold_up_nobody(cubby):
    with Service(cubby, "--max-connections", 2) as service, ExitStack() as stack:
        for number in range(270):
            client = stack.enter_context(service.connect())
            client.sendall([b"", b"GET /hea", b"GET /healthz HTTP/1.1\r\n\r\n"][number % 3])
        with BoxLink(service) as link:
            assert link.output("s", "echo served") == "served"
        assert service.metrics()["cubby_service_evicted_connections_total"] > 0


@pytest.mark.parametrize(
    ("sent", "timeout", "status"),
    [(b"GET /hea", "1s", b"408"), (b"\x16\x03\x01 hello\r\n\r\n", "60s", b"400")],
    ids=["stalls", "no http"],
)
def test_a_request_that_stalls_or_is_no_http_is_told_so(cubby, sent, timeout, status):
    with Service(cubby, "--client-timeout", timeout) as service, service.connect() as client:
        client.sendall(sent)
        assert client.recv(100).split()[1] == status


def test_past_the_connection_limit_the_others_carry_on(cubby):
    with Service(cubby, "--max-connections", 1) as service:
        with BoxLink(service) as link:
            with pytest.raises(InvalidStatus, match="503") as refusal:
                BoxLink(service)
            assert b"--max-connections" in refusal.value.response.body
            assert service.request("GET", "/healthz")[0] == 200
            assert link.output("s", "echo on") == "on"
        eventually(lambda: service.request("GET", "/metrics")[0] == 200)


def test_past_the_limits_on_calls_boxes_and_size_the_others_carry_on(cubby):
    with Service(cubby, "--max-calls", 2, "--max-boxes", 1) as service, BoxLink(service) as link:
        assert link.output("first", "echo one") == "one"
        with pytest.raises(Refused, match="BoxCapacityExceededError.*--max-boxes"):
            link.run("second", "true")
        with pytest.raises(Refused, match="16"):
            link.run("first", "#" * (17 << 20))
        held = [link.begin("first", "until [ -e go ]; do sleep 0.05; done") for _ in range(2)]
        with pytest.raises(Refused, match="2"):
            link.run("first", "true")
        with BoxLink(service) as other:
            other.output("first", "touch go")
        assert [link.finish(call)["exit_code"] for call in held] == [0, 0]


def test_metrics_follow_the_boxes(cubby):
    with Service(cubby) as service, BoxLink(service) as link:
        link.start_process("s", Sleeper().command)
        service.request("GET", "/metrics", headers={})
        figures = service.metrics()
        assert figures["cubby_engine_boxes"] == figures["cubby_engine_warm"] == 1
        assert figures["cubby_langbot_sessions"] == figures["cubby_langbot_managed_processes"] == 1
        assert figures["cubby_service_unauthorised_total"] == 1


def test_the_audit_log_says_what_ran_where_and_holds_no_secret(cubby):
    with Service(cubby) as service, BoxLink(service) as link:
        link.call("init", e2b={"api_key": "hush-0"})
        link.output("runner-a", "echo plain", env={"NAME": "hush-1"})
        for command in [
            service.token,
            "curl -H 'Authorization: Bearer hush-2' -u me:hush-3 https://me:hush-4@example.test",
            "API_KEY=hush-5 run --password 'hush-6 and more' '{\"token\": \"hush-7\"}'",
        ]:
            link.output("runner-a", f": {command}")
        cell = (
            """KEY = "hush-a hush-b"; f(token='hush-c', x={"secret": "hush-d", 'key': 'hush-e'})"""
        )
        link.output("runner-a", ": '" + json.dumps(cell).replace("'", "'\\''") + "'")
        link.start_process("mcp", ": hush-8", env={"KEY": "hush-9"})
        records = service.audit()
        [plain] = [r for r in records if r.get("command") == "echo plain"]
        assert (plain["box"]["door"], plain["box"]["name"]) == ("langbot", "runner-a")
        written = json.dumps(records) + service.log.read_text()
        assert "@example.test" in written
        assert "hush" not in written
        assert service.token not in written


def test_the_audit_log_names_the_files_that_tools_use(cubby):
    with Service(cubby) as service:
        state = ["--state", service.state]
        cubby.run("box", "write", *state, "--create", "a", "笔记.txt", "hush")
        cubby.run("box", "cp", *state, "a:/workspace/笔记.txt", "-")
        records = [(r["event"], r.get("command")) for r in service.audit()]
    assert records == [
        ("box_created", None),
        ("file_used", "write /workspace/笔记.txt"),
        ("file_used", "read /workspace/笔记.txt"),
    ]


def test_the_audit_log_stays_within_its_size(cubby):
    with Service(cubby, "--audit-size", "64K") as service, BoxLink(service) as link:
        for number in range(150):
            link.output("s", f": {number} {'x' * 600}")
        files = sorted(service.state.glob("audit.log*"))
        assert len(files) == 2
        assert sum(file.stat().st_size for file in files) <= 64 << 10
        assert ": 149 " in "".join(file.read_text() for file in files)


def test_cubby_box_works_beside_the_service_and_by_url(cubby):
    with Service(cubby) as service, BoxLink(service) as link:
        link.output("runner-a", "echo kept > note")
        assert "runner-a" in cubby.run("box", "ls", "--state", service.state).stdout
        remote = ["box", "exec", "--box", service.url, "runner-a", "cat", "note"]
        assert cubby.run(*remote, env=service.env).stdout == "kept\n"
        cubby.run("box", "rm", "--state", service.state, "runner-a")
        assert link.output("runner-a", "ls") == ""


def test_no_box_sees_a_token(cubby):
    with Service(cubby) as service, BoxLink(service) as link:
        seen = link.run("s", "cat /proc/*/environ /proc/*/cmdline")["stdout"]
        assert "PATH=" in seen
        assert service.token not in seen

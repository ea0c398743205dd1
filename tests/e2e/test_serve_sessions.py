"""LangBot's sessions, its managed processes and their relay."""

import itertools
import os
import signal

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.box_link import BoxLink, Refused
from tests.support.build import CUBBY, Cubby
from tests.support.service import Service, Sleeper, eventually

workspaces = itertools.count()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(Cubby(CUBBY, tmp_path_factory.mktemp("serve"))) as running:
        yield running


@pytest.fixture
def link(service):
    with BoxLink(service) as connected:
        connected.workspace = f"workspace {next(workspaces)}"
        connected.call("shutdown")
        connected.call("init")
        yield connected


def process_of(link, process_id="default"):
    return link.call("get_managed_process", session_id="s", process_id=process_id)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("session_id", "///"),
        ("cmd", " "),
        ("cmd", "a\0b"),
        ("workdir", "relative"),
        ("timeout_sec", 0),
        ("memory_mb", "many"),
        ("cpus", 0),
        ("network", "maybe"),
        ("env", {"A": 1}),
        ("extra_mounts", [{"host_path": "/a"}]),
    ],
)
def test_a_bad_field_is_named(link, field, value):
    with pytest.raises(Refused, match=f'BoxValidationError: "?{field}'):
        link.call("exec", **{"session_id": "s", "cmd": "true", field: value})


def test_a_box_takes_the_settings_of_its_next_session(link):
    probe = 'echo "${https_proxy:-offline}"'
    assert link.output("s", f"touch kept; {probe}") == "offline"
    link.call("delete_session", session_id="s")
    assert link.output("s", f"rm kept; {probe}", network="on").startswith("http://")


def test_the_operator_can_narrow_what_on_means(cubby):
    fetch = "python3 -c \"import urllib.request as u; u.urlopen('http://denied.invalid/')\""
    with Service(cubby, "--network", "allowed.invalid") as service, BoxLink(service) as link:
        errors = link.run("s", fetch, network="on")["stderr"]
        assert "403" in errors
        assert "denied.invalid" in errors.partition("cubby: ")[2]


def test_a_later_generation_ends_commands_and_relays_and_keeps_files(link):
    sleeper = Sleeper()
    link.start_process("s", "cat")
    call = link.begin("s", f"echo kept > note; {sleeper.command}")
    eventually(sleeper.pids)
    with link.relay("s") as relay:
        link.generation = 2
        assert link.call("get_sessions") == {"sessions": []}
        with pytest.raises(ConnectionClosed):
            relay.recv(30)
    with pytest.raises(Refused, match="has ended"):
        link.finish(call)
    assert not sleeper.pids()
    assert link.output("s", "cat note") == "kept"


def test_each_line_is_one_message_however_it_was_written(link):
    script = r"printf 'one\ntwo\r\n\344\270'; read -r _; printf '\255\n'; cat"
    link.start_process("s", script)
    with link.relay("s") as relay:
        assert relay.subprotocol == "mcp"
        assert [relay.recv(30), relay.recv(30)] == ["one", "two"]
    with link.relay("s") as relay:
        relay.send("go on")
        assert relay.recv(30) == "中"
        relay.send("x" * 3_000_000)
        assert relay.recv(30) == "x" * 3_000_000


def test_a_line_past_the_limit_is_dropped_and_the_last_needs_no_ending(link):
    link.start_process("s", r"head -c 17500000 /dev/zero | tr '\0' x; printf '\nnext\nlast'")
    with link.relay("s") as relay:
        assert list(relay) == ["next", "last"]


def test_one_client_is_attached_at_a_time(link):
    link.start_process("s", "cat")
    with link.relay("s") as relay:
        assert process_of(link)["attached"]
        with pytest.raises(InvalidStatus, match="409"):
            link.relay("s")
        relay.send("still mine")
        assert relay.recv(30) == "still mine"


def test_the_end_of_a_long_stderr_is_kept(link):
    link.start_process("s", "yes 报告 | head -n 400000 >&2; echo last >&2; exit 7")
    info = eventually(lambda: (info := process_of(link))["status"] == "exited" and info)
    assert info["exit_code"] == 7
    assert info["stderr_preview"] == ("报告\n" * 2000 + "last")[-4000:]
    with pytest.raises(InvalidStatus, match="409"):
        link.relay("s")


def test_starting_a_live_id_replaces_it_and_stopping_is_polite_first(link):
    old = Sleeper()
    link.start_process("s", f"exec {old.command}")
    eventually(old.pids)
    link.start_process("s", "trap 'touch polite; exit' TERM; echo ready; while :; do sleep 1; done")
    assert not old.pids()
    with link.relay("s") as relay:
        assert relay.recv(30) == "ready"
    link.call("stop_managed_process", session_id="s")
    assert link.output("s", "ls") == "polite"
    with pytest.raises(Refused, match="BoxManagedProcessNotFoundError"):
        process_of(link)


def test_langbots_limits_are_honoured(link):
    limits = {"max_sessions": 1, "max_managed_processes": 1, "max_completed_processes": 1}
    link.call("init", limits=limits)
    for name in ("first", "second"):
        link.start_process("s", "true", name)
        eventually(lambda name=name: process_of(link, name)["status"] == "exited")
    link.start_process("s", "cat")
    assert set(link.call("get_session", session_id="s")["managed_processes"]) == {
        "second",
        "default",
    }
    with pytest.raises(Refused, match="BoxCapacityExceededError.*max_managed_processes"):
        link.start_process("s", "cat", "another")
    with pytest.raises(Refused, match="BoxCapacityExceededError.*max_sessions"):
        link.run("another", "true")
    assert link.call("status")["capacity"] == {"limit": 1, "used": 1, "remaining": 0}


def test_chats_beyond_the_limit_of_sessions_wait_their_turn(link):
    link.call("init", limits={"max_sessions": 1})
    link.output("runner-idle", "true")
    sleeper = Sleeper()
    working = link.begin("runner-working", f"{sleeper.command}; date +%s%N")
    [pid] = eventually(sleeper.pids)

    link.call("create_session", **link.spec("runner-waiting"))
    waiting = link.begin("runner-waiting", "date +%s%N")
    assert link.output("runner-working", "echo beside") == "beside"
    assert len(link.call("get_sessions")["sessions"]) == 3
    assert link.call("status")["capacity"]["remaining"] == 0
    os.kill(pid, signal.SIGTERM)
    assert int(link.finish(working)["stdout"]) < int(link.finish(waiting)["stdout"])
    assert link.call("status")["capacity"]["remaining"] == 1

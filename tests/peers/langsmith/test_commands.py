"""Commands through the real clients, over both transports."""

import base64
from concurrent.futures import ThreadPoolExecutor

import pytest
from langsmith.sandbox import CommandTimeoutError, SandboxClientError, SandboxOperationError

from tests.peers.langsmith.clients import connect, relay_to
from tests.support.clock import Clock
from tests.support.service import Service, Sleeper, eventually


def test_streams_and_exit_code(each_box):
    result = each_box.run("echo out; echo 错 >&2; exit 7")
    assert (result.stdout, result.stderr, result.exit_code) == ("out\n", "错\n", 7)


def test_each_command_gets_a_fresh_shell(each_box):
    each_box.run("cd /tmp; export LEFT=over")
    assert each_box.run("echo $PWD $LEFT $0").stdout == "/workspace /bin/bash\n"


def test_run_config_is_layered(client):
    config = {"work_dir": "/workspace/app", "env_vars": {"A": "box", "B": "box", "C": "box"}}
    with client.sandbox(run_config=config) as box:
        changed = client.update_sandbox(box.name, run_config={"env_vars": {"B": "patch"}})
        assert changed.run_config.work_dir == "/workspace/app"
        result = box.run("echo $PWD $A $B $C", run_config={"env_vars": {"C": "own"}})
        assert result.stdout == "/workspace/app box patch own\n"
        assert box.run("echo $PWD $A", cwd="/tmp", env={"A": "old"}).stdout == "/tmp old\n"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cwd": "/nowhere"}, "/nowhere"),
        ({"shell": "/bin/nosh"}, "/bin/nosh"),
        ({"timeout": -5}, "timeout_seconds"),
        ({"run_config": {"user": "alice"}}, "alice"),
    ],
)
def test_a_command_that_cannot_start_says_why(each_box, options, cause):
    with pytest.raises(SandboxClientError, match=cause):
        each_box.run("true", **options)


def test_input(each_box):
    assert each_box.run("cat").stdout == ""
    handle = each_box.run("wc -c", wait=False, close_input=False)
    handle.send_input("é" * 300_000)
    handle.send_input("x")
    handle.close_input()
    assert handle.result.stdout == "600001\n"


def test_a_terminal_merges_output_and_unread_input_does_not_hold_up_a_kill(service):
    with connect(service, "socket") as client, client.sandbox() as box:
        handle = box.run("test -t 0 && read line && echo got $line >&2", pty=True, wait=False)
        handle.send_input("it\n")
        assert (handle.result.stdout, handle.result.stderr) == ("it\r\ngot it\r\n", "")
        handle = box.run("sleep 600", wait=False, close_input=False)
        handle.send_input("x" * 500_000)
        handle.kill()
        assert handle.result.exit_code == 137


@pytest.mark.parametrize("ending", ["kill", "timeout"])
def test_an_ending_takes_every_descendant(each_box, ending):
    sleeper = Sleeper()
    command = f"setsid {sleeper.command} & {sleeper.command}"
    handle = each_box.run(command, wait=False, timeout=0 if ending == "kill" else 1)
    if ending == "kill":
        eventually(lambda: len(sleeper.pids()) == 2)
        handle.kill()
        assert handle.result.exit_code == 137
    else:
        with pytest.raises(CommandTimeoutError):
            _ = handle.result
    assert not sleeper.pids()


def test_a_background_child_does_not_hold_up_the_exit(each_box):
    child = "(until [ -e go ]; do sleep 0.01; done; seq 1000000 && touch done) &"
    assert each_box.run(f"{child} echo left").stdout == "left\n"
    assert each_box.run("touch go; until [ -e done ]; do sleep 0.01; done").success


def test_output_far_past_the_buffer_arrives_whole(each_box):
    result = each_box.run("yes 字字 | head -n 3000000; seq 1500000 >&2")
    assert result.stdout == "字字\n" * 3_000_000
    assert result.stderr == "".join(f"{n}\n" for n in range(1, 1_500_001))


def test_a_repeated_id_runs_once(each_box):
    def run(_=None):
        return each_box.run("echo x >> runs; sleep 0.2; echo once", command_id="same").stdout

    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(run, range(4)), run()] == ["once\n"] * 5
    assert each_box.read("/workspace/runs") == b"x\n"


def test_either_transport_attaches_by_id_and_offset(service, each_box):
    each_box.run("printf 'one two'; printf 'e1 e2' >&2; exit 3", command_id="kept")
    for other in ("events", "socket"):
        with connect(service, other) as client:
            box = client.get_sandbox(each_box.name)
            result = box.reconnect("kept", stdout_offset=4, stderr_offset=3).result
            assert (result.stdout, result.stderr, result.exit_code) == ("two", "e2", 3)
            with pytest.raises(SandboxOperationError, match="not found"):
                _ = box.reconnect("never").result


def test_a_stream_cut_in_a_character_resumes_exactly(service, transport):
    """The connection ends after a broken byte and the first two bytes of 字."""
    first = b"a\xffb\xe5\xad"
    command = (
        r"echo x >> runs; printf 'a\xffb\xe5\xad'; until [ -e go ]; do sleep 0.01; done; "
        r"printf '\x97c'"
    )
    with relay_to(service) as relay, connect(service, transport, relay.url) as client:
        box = client.create_sandbox()
        if transport == "events":
            first, command = first.replace(b"\xff", b"?"), command.replace(r"\xff", "?")
            relay.cuts = [base64.b64encode(first) + b'"}\n\n\r\n']
        else:
            relay.cuts = ['a\ufffdb","type":"stdout"}'.encode()]
        result = box.run(command, on_stdout=lambda _: box.write("/workspace/go", "x"))
        assert not relay.cuts
        assert result.stdout == ("a?b字c" if transport == "events" else "a\ufffdb字c")
        assert box.read("/workspace/runs") == b"x\n"


def test_a_start_whose_answer_is_lost_runs_once(service, transport):
    with relay_to(service) as relay, connect(service, transport, relay.url) as client:
        box = client.create_sandbox()
        relay.cuts = [b"command_id"]
        assert box.run("echo x >> runs; cat runs").stdout == "x\n"
        assert not relay.cuts
        assert box.read("/workspace/runs") == b"x\n"


def test_a_stop_ends_a_command_with_an_error(each_box):
    handle = each_box.run("sleep 600", wait=False)
    each_box.stop()
    with pytest.raises(SandboxOperationError, match="stopped"):
        _ = handle.result


def test_kill_on_disconnect_over_a_socket(service):
    sleeper = Sleeper()
    with connect(service, "socket") as client, client.sandbox() as box:
        with box.run(sleeper.command, wait=False, kill_on_disconnect=True):
            eventually(sleeper.pids)
        eventually(lambda: not sleeper.pids(), 10)


def test_clocks_kill_an_unread_command_and_drop_old_output(cubby, transport):
    clock = Clock(cubby)
    with (
        Service(cubby, env=clock.env) as service,
        connect(service, transport) as client,
    ):
        box = client.create_sandbox(idle_ttl_seconds=0)
        doomed, spared = Sleeper(), Sleeper()
        box.run(spared.command, wait=False, idle_timeout=-1).close()
        with box.run(doomed.command, wait=False, command_id="doomed", ttl_seconds=-1):
            eventually(doomed.pids)
        box.run("echo x >> runs", command_id="brief")
        clock.until(lambda: not doomed.pids(), step=10)
        clock.until(lambda: service.metrics()["cubby_langsmith_commands_kept"] == 1, step=10)
        eventually(lambda: service.metrics()["cubby_langsmith_commands_running"] == 1)
        assert spared.pids()
        assert box.reconnect("doomed").result.exit_code == 137

        def is_refused():
            try:
                return not box.run("echo x >> runs", command_id="brief").success
            except SandboxClientError as error:
                return "no longer kept" in str(error)

        clock.until(is_refused, step=10)
        assert box.read("/workspace/runs") == b"x\n"

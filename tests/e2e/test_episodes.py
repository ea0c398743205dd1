"""Episodes and OpenEnv's door, on an environment that grades quickly."""

import json
import shutil

import pytest

from tests.support.build import BUILD, CUBBY, Cubby
from tests.support.clock import Clock
from tests.support.episodes import Player, Refused, tiny_environment
from tests.support.service import Service, Sleeper, eventually

BASE = "/openenv/tiny"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    home = tmp_path_factory.mktemp("episodes")
    tiny = tiny_environment(home / "tiny")
    brief = tiny_environment(home / "brief", name="brief", max_steps=2, command_seconds=2)
    hasty = tiny_environment(home / "hasty", name="hasty", program_seconds=6)
    prompt = tiny_environment(home / "prompt", name="prompt", start_seconds=2)
    flags = [word for folder in (tiny, brief, hasty, prompt) for word in ("--environment", folder)]
    with Service(Cubby(CUBBY, home), *flags, "--max-warm-boxes", 1) as started:
        yield started


@pytest.fixture
def player(service):
    with Player(service, "tiny") as connected:
        yield connected


def refusal(call, *arguments, **options):
    with pytest.raises(Refused) as caught:
        call(*arguments, **options)
    return caught.value.code


def post(service, path, body):
    status, reply = service.request("POST", BASE + path, json.dumps(body))
    return status, json.loads(reply)


def rpc(service, method, **params):
    return post(service, "/mcp", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})[1]


def boxes_of(service):
    return list((service.state / "boxes").iterdir())


def test_the_reward_is_the_signed_change_from_the_score_at_reset(player):
    first = player.reset(seed=5, episode_id="mine")
    assert first["stdout"] == "Say 10, only 5.\n\nFiles in /app:\n  answer\n  server.pl\n"
    assert (first["reward"], first["done"], first["grader_score"]) == (None, False, 0.2)
    steps = [player.step(f"echo {tenths} >answer") for tenths in (7, 1, 10)]
    assert [step["reward"] for step in steps] == pytest.approx([0.5, -0.6, 0.9])
    assert [step["ending"] for step in steps] == [None, None, "solved"]
    assert steps[-1]["done"]
    assert refusal(player.step, "true") == "EXECUTION_ERROR"
    assert player.state().items() >= {"episode_id": "mine", "step_count": 3, "score": 1}.items()


def test_only_a_change_of_content_is_graded(service, player):
    player.reset()
    before = service.metrics()["cubby_openenv_gradings_total"]
    for command in ("", "touch answer", "echo 2 >answer", "echo 9 >/tmp/answer", "mkfifo pipe"):
        step = player.step(command)
        assert (step["reward"], step["metadata"]["files_modified"]) == (0, [])
    assert service.metrics()["cubby_openenv_gradings_total"] == before
    step = player.step("cp -p answer /tmp; echo 3 >answer; touch -r /tmp/answer answer 文件")
    assert step["metadata"]["files_modified"] == ["answer", "文件"]
    assert step["grader_score"] == 0.3


def test_a_reply_stays_small_however_many_files_changed(player):
    player.reset()
    step = player.step("seq -f %0200g 3000 | xargs touch")
    assert step["metadata"]["files_modified_count"] == 3000
    assert step["metadata"]["files_modified"][0] == "1".zfill(200)
    assert len(json.dumps(step)) < 100_000


def test_the_shell_lasts_though_other_episodes_exceed_the_cap_on_warm_boxes(service, player):
    player.reset()
    step = player.step("cd /tmp && export WORD='a b'\r\nfalse\r\necho out; echo err >&2; (exit 4)")
    assert (step["stdout"], step["stderr"], step["exit_code"]) == ("out\n", "err\n", 4)
    with Player(service, "tiny") as other:
        other.reset()
        assert other.step('echo "[$WORD]"')["stdout"] == "[]\n"
    step = player.step('cat; echo "$WORD"!')
    assert (step["stdout"], step["current_dir"]) == ("a b!\n", "/tmp")
    assert player.step("exit 3")["exit_code"] == 3
    assert player.step("pwd")["stdout"] == "/app\n"
    step = player.step("seq 200000; seq 200000 >&2")
    errors, _, notice = step["stderr"].rpartition("[Long output was cut")
    assert "/tmp/.cubby-output/" in notice
    for text in (step["stdout"], errors):
        assert text.startswith("1\n2\n") and text.endswith("200000\n") and len(text) < 31000
    player.reset()
    assert player.step('echo "[$WORD]"; ls /tmp')["stdout"] == "[]\n"


def test_a_slow_command_keeps_its_output_and_steps_run_out(service):
    with Player(service, "brief") as player:
        player.reset()
        assert not player.step("")["done"]
        step = player.step("echo early; echo warned >&2; sleep 60")
        assert step["stdout"].startswith("early\n") and step["stderr"].startswith("warned\n")
        assert (step["exit_code"], step["done"], step["ending"]) == (124, True, "out_of_steps")
        assert refusal(player.step, "") == "EXECUTION_ERROR"


def test_a_refused_request_changes_nothing(player):
    assert refusal(player.step, "true") == "EXECUTION_ERROR"
    assert player.state() == {"episode_id": None, "step_count": 0}
    player.reset()
    state = player.state()
    assert refusal(player.reset, task_id="only") == "VALIDATION_ERROR"
    assert refusal(player.send, "{") == "INVALID_JSON"
    assert refusal(player.send, {"type": "dance"}) == "UNKNOWN_TYPE"
    for data in ({"task_name": "x"}, {"task_name": 1}, {"seed": -1}, {"seed": "1"}):
        assert refusal(player.reset, **data) == "VALIDATION_ERROR"
    for action in (
        {},
        {"command": 1},
        {"command": "true", "extra": 1},
        {"command": "true", "metadata": 1},
        {"command": "a\0b"},
        {"command": "#" * 200000},
        {"command": "#" * 2000000},
    ):
        assert refusal(player.ask, "step", **action) == "VALIDATION_ERROR"
    assert player.state() == state


@pytest.mark.parametrize(
    ("name", "command", "cause"),
    [
        ("tiny", "echo crash >answer", "status 3"),
        ("tiny", "echo babble >answer", "score from 0 to 1"),
        ("hasty", "echo hang >answer", "within 6 s"),
        ("tiny", "truncate -s 1G big", "256 MiB"),
    ],
)
def test_a_failed_grading_is_an_error_and_the_score_stays(service, name, command, cause):
    with Player(service, name) as player:
        player.reset()
        step = player.step(f"{command}; echo ran")
        assert cause in step["grader_error"]
        assert (step["stdout"], step["reward"], step["grader_score"]) == ("ran\n", 0, 0.2)
        assert "grader-secret" not in json.dumps(step)
        step = player.step("rm -f big; echo 5 >answer")
        assert (step["grader_error"], step["reward"]) == (None, pytest.approx(0.3))


def test_a_service_that_never_listens_is_scored_and_one_starved_of_cpu_is_not(service):
    with Player(service, "prompt") as player:
        player.reset()
        crowd = "fork for 1..2; `taskset -pc 0 $$`; 1 while 1;"
        step = player.step(f"echo '{crowd}' >server.pl")
        assert "too busy" in step["grader_error"] and step["grader_score"] == 0.2
        step = player.step("echo sleep >server.pl")
        assert (step["reward"], step["grader_feedback"]) == (-0.2, "down")


def test_a_service_that_pauses_between_two_ports_is_waited_for(player):
    player.reset()
    pause = "s/map {/map { select undef, undef, undef, 0.3;/"
    assert player.step(f"sed -i '{pause}' server.pl; echo 4 >answer")["grader_score"] == 0.4


def test_the_grader_reaches_only_the_port_of_a_copy(player):
    player.reset()
    assert player.step("echo neighbour >answer")["grader_feedback"] == "refused"
    step = player.step("sed -i '1i `echo 6 >answer`;' server.pl")
    assert step["grader_score"] == 0.6
    assert player.step("cat answer")["stdout"] == "neighbour\n"
    assert player.step("perl server.pl & sleep 0.2; rm server.pl")["grader_feedback"] == "down"


@pytest.mark.needs("root")
def test_an_environment_installed_below_usr_is_hidden_from_the_agent_and_its_code(cubby):
    """Boxes see /usr, so the service gets a mount namespace with an installation there."""
    prefix = cubby.home / "prefix"
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(CUBBY, prefix / "bin")
    shutil.copytree(BUILD / "share", prefix / "share")
    for path in tiny_environment(prefix / "share/tiny").iterdir():
        path.chmod(0o755)
    (prefix / "share/seen").write_text("grader-secret\n")
    search = (
        "grep -rls -e grader-secre[t] -e solution-secre[t] -e makePla[n] /usr/local "
        "/workspace /home /tmp /etc /proc/[0-9]*/cwd/ /proc/[0-9]*/environ | xargs echo"
    )
    script = 'mount --bind "$0" /usr/local && exec /usr/local/bin/cubby env play "$1"'
    commands = f"{search}\necho '{search} >answer' >look; sed -i '1i `sh look`;' server.pl\n"
    played = Cubby("unshare", cubby.home).run(
        "--mount", "sh", "-c", script, prefix, "/usr/local/share/tiny", input=commands
    )
    assert played.stdout.splitlines().count("/usr/local/share/seen") == 2, played.stdout


def test_a_dropped_connection_frees_its_boxes_even_during_a_step(service):
    sleeper = Sleeper()
    player = Player(service, "tiny")
    player.reset()
    player.socket.send(json.dumps({"type": "step", "data": {"command": sleeper.command}}))
    eventually(sleeper.pids)
    player.socket.close_socket()
    eventually(lambda: not sleeper.pids() and not boxes_of(service), timeout=20)
    eventually(lambda: service.metrics()["cubby_openenv_sessions"] == 0)


def test_only_the_fixed_documents_are_open(service):
    for path in ("/health", "/metadata", "/schema", "/openapi.json"):
        assert service.request("GET", BASE + path, headers={})[0] == 200
    for route in ("POST /reset", "POST /step", "GET /state", "GET /list_environments"):
        method, path = route.split()
        assert service.request(method, BASE + path, headers={})[0] == 401
    create = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "openenv/session/create"})
    status, body = service.request("POST", BASE + "/mcp", create, headers={})
    assert status == 200 and "token" in json.loads(body)["error"]["message"]
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    assert service.request("GET", BASE + "/ws", headers=upgrade)[0] == 401
    assert service.request("GET", "/openenv/none/health")[0] == 404


def test_each_http_call_has_its_own_episode_unless_it_names_a_session(service):
    action = {"action": {"command": "echo 4 >answer"}}
    assert post(service, "/reset", {"seed": 1})[1]["metadata"]["seed"] == 1
    assert post(service, "/step", action)[1]["reward"] == pytest.approx(0.2)
    assert post(service, "/step", {"action": {}})[0] == 422
    assert json.loads(service.request("GET", BASE + "/state")[1])["step_count"] == 0

    session = rpc(service, "openenv/session/create")["result"]["session_id"]
    query = f"?session_id={session}"
    assert post(service, "/step" + query, action)[0] == 409
    post(service, "/reset" + query, {})
    post(service, "/step" + query, {"action": {"command": "true"}})  # The shell starts, untimed.
    slow = {"action": {"command": "sleep 20"}, "timeout_s": 0.5}
    assert post(service, "/step" + query, slow)[1]["observation"]["exit_code"] == 124
    with Player(service, "tiny", "/ws" + query) as player:
        assert player.state()["step_count"] == 2
        with Player(service, "tiny", "/ws" + query) as second:
            assert refusal(second.state) == "SESSION_ERROR"
        assert rpc(service, "openenv/session/close", session_id=session)["result"]["closing"]
    assert post(service, "/step" + query, action)[0] == 404
    eventually(lambda: not boxes_of(service))


def test_tools_work_on_both_websockets(service, player):
    call = {"jsonrpc": "2.0", "id": 7, "method": "tools/call"}
    call["params"] = {"name": "run_command", "arguments": {"command": "echo 10 >answer"}}
    with Player(service, "tiny", "/mcp") as tools:
        assert tools.send(call)["result"]["data"]["done"]
        assert tools.send("{")["error"]["code"] == -32700
        assert tools.send(call | {"method": "initialize"})["error"]["code"] == -32601
    reply = player.send({"type": "mcp", "data": call})
    assert (reply["id"], player.state()["ending"]) == (7, "solved")
    assert rpc(service, "tools/call", name="reset")["error"]["code"] == -32602


def test_tasks_are_listed(service):
    def ask(question, **body):
        path = f"/openenv/devops/devops/{question}"
        status, reply = service.request("POST", path, json.dumps({"split": "train"} | body))
        return json.loads(reply) if status == 200 else status

    assert service.request("GET", BASE + "/list_environments")[1] == b'["tiny"]'
    assert json.loads(service.request("GET", BASE + "/tiny/splits")[1])[0]["name"] == "train"
    assert [task["task_name"] for task in ask("tasks")["tasks"]] == ["easy", "medium", "hard"]
    assert ask("num_tasks") == {"num_tasks": 3}
    assert ask("task_range", start=1, stop=-1)["tasks"] == [ask("task", index=1)["task"]]
    assert (ask("task", index=3), ask("tasks", split="test")) == (400, 400)


def test_sessions_are_limited_and_idle_ones_end(cubby):
    clock = Clock(cubby)
    with Service(cubby, "--max-episodes", 1, env=clock.env) as service:
        with Player(service) as first:
            first.state()
            with Player(service) as second:
                assert refusal(second.state) == "CAPACITY_REACHED"
        create = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "openenv/session/create"})
        eventually(lambda: b"result" in service.request("POST", "/openenv/devops/mcp", create)[1])
        clock.until(lambda: service.metrics()["cubby_openenv_sessions"] == 0, step=600)


def test_stopping_the_service_ends_a_step(each_cubby):
    sleeper = Sleeper()
    with Service(each_cubby, "--drain", "100ms") as service, Player(service) as player:
        player.reset(task_name="medium")
        player.socket.send(json.dumps({"type": "step", "data": {"command": sleeper.command}}))
        eventually(sleeper.pids)
        service.stop()
        assert not sleeper.pids() and not boxes_of(service)


@pytest.mark.parametrize(
    ("changes", "file", "cause"),
    [
        ({"format": 2}, "environment.json", "format 2"),
        ({"port": None}, "environment.json", '"port" is required'),
        ({"max_step": 5}, "environment.json", 'unknown key "max_step"'),
        ({"default_task": "x"}, "environment.json", 'no task "x"'),
        ({"folder": "/usr"}, "environment.json", '"folder"'),
        ({"requires": {"/usr/bin/none": "none-utils"}}, "environment.json", "install none-utils"),
        ({"grader": "missing"}, "missing", "No such file"),
        ({"grader": "environment.json"}, "environment.json", "chmod +x"),
        ({"programs": {"grader": "#!/bin/sh\r\n"}}, "grader", "CRLF"),
        ({"programs": {"layout": "#!/bin/sh\nif"}}, "layout", "Syntax error"),
    ],
)
def test_a_broken_environment_is_refused_at_start(cubby, changes, file, cause):
    folder = tiny_environment(cubby.home / "broken", **changes)
    done = cubby.run("serve", "--listen", "127.0.0.1:0", "--environment", folder, check=False)
    assert done.returncode != 0 and "listening" not in done.stderr
    assert f"{folder}/{file}" in done.stderr and cause in done.stderr, done.stderr

"""Actions and observations, variables, confirmation, and the workbench's verbs."""

import json
import signal
import subprocess

from tests.support.chat import delivered, export, running, script, turn, use
from tests.support.model_server import ModelServer, Reply, call
from tests.support.service import Service
from tests.support.tool_box import ToolBox

TOUCH = {"tool": "shell", "arguments": {"command": "echo x >> ran"}}
PLOT = "import matplotlib.pyplot as plt; plt.plot([1, 2]);"


def test_each_observation_names_its_cause_and_only_a_confirmed_action_runs(cubby):
    actions = [
        TOUCH | {"id": "a", "confirmation": "awaiting"},
        TOUCH | {"confirmation": "rejected"},
        TOUCH | {"confirmation": "perhaps"},
        TOUCH | {"confirm": "rejected"},
        {"tool": "fly"},
        TOUCH,
        {"tool": "read", "arguments": {"path": "ran"}},
        {"tool": "shell", "arguments": {"command": "sleep 60"}, "timeout_sec": 1},
        {"tool": "shell", "arguments": {"command": "exit"}},
    ]
    text = "\ufeff" + "".join(json.dumps(action) + "\r\n" for action in actions) + "\n{"
    done = cubby.run("box", "act", "--create", "a", input=text)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    seen = [line["observation"] for line in lines if "observation" in line]
    assert [(each["cause"], each["type"], each["risk"]) for each in seen] == [
        *[("a", "awaiting", 2), (2, "rejected", 2), (3, "error", 2), (4, "error", -1)],
        *[(5, "error", -1), (6, "result", 2), (7, "result", 0), (8, "result", 2)],
        *[(9, "result", 2), (11, "error", -1)],
    ]
    assert seen[0]["result"] == {} and "user refused" in seen[1]["result"]["error"]
    assert '"fly"' in seen[4]["result"]["error"] and seen[6]["result"]["content"] == "x"
    assert seen[7]["result"]["status"] == "timed_out"
    statuses = [line["status"]["id"] for line in lines if "status" in line]
    assert statuses == ["box_starting", "box_ready", "session_starting", "session_ended"]


def test_each_session_starts_on_first_use_and_not_before(each_cubby):
    uses = [("shell", "command", "--noediting"), ("python", "code", "IPython")]
    uses += [("browser", "actions", "--remote-debugging-pipe")]
    with ToolBox(each_cubby) as box:
        for tool, parameter, sign in uses:
            seek = f"grep -qse '[{sign[0]}]{sign[1:]}' /proc/[0-9]*/cmdline"
            assert not box.exec(seek)["ok"]
            assert box.call(tool, **{parameter: ""})["ok"]
            assert box.exec(seek)["ok"]


def test_a_session_from_before_the_network_says_that_it_has_none(cubby):
    with Service(cubby) as service:

        def verb(name, *words):
            env = {"CUBBY_TOKEN": service.token}
            return cubby.run("box", name, "--create", "--box", service.url, *words, env=env)

        assert verb("run", "a", "true").stderr == ""
        verb("exec", "--network", "example.invalid", "a", "true")
        assert "before the box had a network" in verb("run", "a", "true").stderr
        assert verb("run", "a", "true").stderr == ""
        verb("run", "a", "exit")
        assert verb("run", "a", "echo $https_proxy").stdout.startswith("http://127.0.0.1:")


def test_a_box_that_cannot_start_is_a_status_and_an_error_observation(cubby):
    words = ("box", "act", "--create", "a")
    done = cubby.run(*words, input=json.dumps(TOUCH), env={"PATH": "/nowhere"}, check=False)
    _, failed, last = map(json.loads, done.stdout.splitlines())
    assert (failed["status"]["id"], failed["status"]["level"]) == ("box_failed", "error")
    assert "bubblewrap" in last["observation"]["result"]["error"]


def test_a_lost_connection_has_a_status_of_its_own(cubby):
    with Service(cubby) as service:
        words = ("box", "run", "--json", "--create", "--box", service.url, "a", "sleep 60")
        env = {"CUBBY_TOKEN": service.token}
        with cubby.start(*words, env=env, stdout=subprocess.PIPE, text=True) as child:
            assert "box_starting" in child.stdout.readline()
            service.stop(signal.SIGKILL)
            assert "connection_lost" in child.stdout.read() and child.wait(30) == 1
        service.start()


def test_a_tool_whose_program_is_missing_is_not_offered(cubby):
    hiding = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", "/dev/null", "/usr/bin/ipython3"]
    with subprocess.Popen(
        [*hiding, cubby.program, "mcp", "--soft-limits"],
        env=cubby.environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        print('{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}', file=server.stdin, flush=True)
        names = {tool["name"] for tool in json.loads(server.stdout.readline())["result"]["tools"]}
    assert server.returncode == 0
    assert "shell" in names and "python" not in names


def test_variables_keep_their_order_stay_text_and_out_of_logs(cubby):
    secret = "hunter2 $(touch ran) `id` \"$HOME\" 'q'\n!x"
    env = {f"SANDBOX_ENV_{name}": "host" for name in "ABC"} | {"CUBBY_LOG": "debug"}
    flags = ["--startup-env", "C=startup", "--env", "B=given", "--env", "C=given"]
    with ToolBox(cubby, *flags, env=env | {"SANDBOX_ENV_S": secret}) as box:

        def seen(name):
            in_shell = box.shell(f'printf %s "${{{name}-None}}"')["content"]
            in_python = box.python(f"import os; print(os.getenv('{name}'))")["content"]
            assert in_python == in_shell + "\n"
            return in_shell

        def change(*words):
            words = ("box", "env", "--state", box.state, "default", *words)
            return cubby.run(*words, env={"SANDBOX_ENV_ATTACHED": "1"}).stdout.split()

        assert [seen(name) for name in "ABCS"] == ["host", "given", "startup", secret]
        assert change() == ["A", "B", "C", "S"]
        for text in (secret, secret, "again"):
            change(f"C={text}", "--unset", "B")
            assert (seen("C"), seen("B"), seen("SANDBOX_ENV_A")) == (text, "None", "None")
        assert box.exec("ls")["stdout"] == ""
    assert "hunter2" not in box.logged
    with ToolBox(cubby, env={"SANDBOX_ENV_A": "new"}) as box:
        assert box.exec("echo $A${S-}")["stdout"] == "new\n"


def test_people_have_a_verb_for_each_tool_and_attach_to_a_running_box(cubby):
    with ToolBox(cubby) as box:

        def verb(name, *words, **options):
            return cubby.run("box", name, "--state", box.state, "default", *words, **options)

        box.shell("kept=yes")
        failed = verb("run", "echo $kept; (exit 7)", check=False)
        assert (failed.stdout, failed.returncode) == ("yes\n", 7)
        verb("write", "f.py", input="a\nb\nc\n")
        assert "-b\n+(\n" in verb("edit", "f.py", "--old", "b", "(").stdout
        assert verb("read", "f.py", "--lines", "2-").stdout == "(\nc\n"
        assert "+b" in verb("undo", "f.py").stdout
        assert verb("files").stdout == "f.py\n"
        # On a slow machine, matplotlib first says that it is building its font cache.
        assert verb("python", "--images", "plots", input=PLOT + "print(42)").stdout.endswith("42\n")
        assert next((cubby.home / "plots").iterdir()).read_bytes().startswith(b"\x89PNG")
        assert "Hello" in verb("browser", "goto('data:text/html,Hello')").stdout


def test_the_chat_asks_before_each_change_and_the_model_hears_a_refusal(cubby):
    replies = [
        use("write", path="yes", content="1\n\x1b[2J"),
        use("list_files"),
        export("yes"),
        use("shell", command="touch no"),
        use("python", code="open('unanswered', 'w')"),
        "[${{result.error}}]",
    ]
    done = turn(cubby, *replies, flags=["--confirm"], input="Y\r\nn\nyes please\n")
    assert "The user refused" in done.stdout and done.stderr.count("? Allow") == 4
    assert "? shell (risk: high)\n?   command: touch no\n? Allow this shell?" in done.stderr
    assert "?   content: \\x1b[2J\n" in done.stderr and "refused this export" in done.stderr
    listed = json.loads(cubby.run("box", "ls", "--json").stdout)
    assert cubby.run("box", "files", listed[0]["id"]).stdout == "yes\n"
    assert delivered(cubby) == {}


def test_a_conversation_takes_the_next_line_as_the_answer(cubby):
    replies = script(cubby, use("shell", command="echo $A"), "[${{result.content}}]")
    with running(cubby, "--confirm", "--env", "A=set", *replies) as chat:
        print("go", file=chat.stdin, flush=True)
        assert any("? Allow" in line for line in chat.stderr)
        assert "[set" in chat.communicate("y\n", timeout=60)[0]


def test_the_agent_has_the_workbench_under_the_box_policy_and_sees_plots(cubby):
    bodies = []

    def answer(body):
        bodies.append(body)
        return Reply(calls=[call("python", code=PLOT)]) if len(bodies) == 1 else "Done."

    workbench = {"shell", "python", "browser", "read", "undo_edit"}
    with ModelServer(answer) as server:
        model = ("chat", "--model-url", server.url, "--model", "m")
        cubby.run(*model, "plot")
        cubby.run(*model, "--set", "box-enabled=false", "again")
    offered = [{tool["function"]["name"] for tool in body.get("tools", [])} for body in bodies]
    assert offered[0] >= workbench and not offered[0] & {"copy_to", "list_files"}
    assert not offered[-1] & (workbench | {"list_files"})
    assert '"url": "data:image/png;base64,iVBOR' in json.dumps(bodies[1]["messages"])


def test_the_model_sees_how_a_long_output_ended(cubby):
    results = []

    def answer(body):
        results.extend(each["content"] for each in body["messages"] if each["role"] == "tool")
        command = "echo 开始; seq 100000; echo 结束"
        return "Done." if results else Reply(calls=[call("shell", command=command)])

    with ModelServer(answer) as server:
        cubby.run("chat", "--model-url", server.url, "--model", "m", "build it")
    head, _, end = results[0].partition("[Result cut")
    assert "开始" in head and "结束" in end and len(results[0]) < 21000

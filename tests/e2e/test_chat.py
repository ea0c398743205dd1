"""`cubby chat` as a command: one turn, its flags, its conversations and its boxes."""

import base64
import json
import os
import random
import shutil
import signal
import socket
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.build import BUILD, ROOT
from tests.support.chat import (
    OUTPUT,
    WAIT,
    box_output,
    delivered,
    export,
    listening,
    running,
    script,
    shell,
    state,
    turn,
)
from tests.support.model_server import ModelServer, Refusal, Reply, call, in_order
from tests.support.probe import PROBE
from tests.support.service import Service, Sleeper, eventually

AGENT = BUILD / "lib/cubby-agent.so"
COPY_BACK = [shell("cp ${{attachments.0.path}} back.bin"), export("back.bin"), "Done."]
MIB = 1 << 20


def model_flags(server):
    return ["--model-url", server.url, "--model", "test"]


def test_a_file_goes_in_and_its_result_comes_back(each_cubby):
    (each_cubby.home / "季度 报告.csv").write_text("b\na\n")
    replies = [shell("sort ${{attachments.0.path}} > 结果.txt"), export("结果.txt"), "Sorted."]
    done = turn(each_cubby, *replies, flags=["--attach", "季度 报告.csv"])
    assert done.stdout == "Sorted.\n"
    assert delivered(each_cubby) == {"结果.txt": b"a\nb\n"}
    assert f"delivered {each_cubby.home}/cubby-out/结果.txt (4 bytes)" in done.stderr
    assert box_output(each_cubby, "ls; cat inbox/*") == "inbox\n结果.txt\nb\na\n"


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_large_attachment_comes_back_whole(cubby, flags):
    data = random.Random(1).randbytes(10 * MIB + 1)
    (cubby.home / "big.png").write_bytes(data)
    turn(cubby, *COPY_BACK, flags=["--attach", "big.png", *flags])
    assert delivered(cubby) == {"back.bin": data}


def test_an_attachment_over_the_limit_is_named_and_the_rest_arrive(cubby):
    (cubby.home / "huge.bin").write_bytes(bytes(MIB + 1))
    flags = ["--max-file-size", "1M", "--attach", "huge.bin", "--attach", "/dev/stdin"]
    done = turn(cubby, shell("cat inbox/*"), OUTPUT, flags=flags, input="piped")
    assert "huge.bin has 1048577 bytes, but --max-file-size allows 1048576 (1 MiB)" in done.stderr
    assert done.stdout == "[piped]\n"


def test_a_failed_turn_exits_with_1_though_its_file_is_delivered(cubby):
    replies = [shell("echo x > a.txt"), export("a.txt"), {"error": "the model broke"}]
    done = turn(cubby, *replies, check=False)
    assert done.returncode == 1
    assert delivered(cubby) == {"a.txt": b"x\n"}
    assert "ended early: runner.llm_error" in done.stderr


def test_an_answer_that_cannot_be_written_is_a_failure(cubby):
    with open("/dev/full", "w") as full:
        pipes = {"capture_output": False, "stdout": full, "stderr": subprocess.PIPE}
        done = turn(cubby, "Hello.", check=False, **pipes)
    assert done.returncode == 1
    assert "No space left" in done.stderr


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--frobnicate"], 2, "--frobnicate"),
        (["one", "two"], 2, "argument"),
        (["--model", "m", "--model-url", "http://127.0.0.1/v1"], 2, "--script"),
        (["--plugin", "a.so", "--listen", "127.0.0.1:0"], 2, "only one"),
        (["--chat", ""], 2, "--chat"),
        (["--out", ""], 2, "--out"),
        (["--network", "a b/c"], 2, "not a host pattern"),
        (["--box", "127.0.0.1:1"], 2, "CUBBY_TOKEN"),
        (["--set", "timeout"], 2, "KEY=VALUE"),
        (["--set", "timeuot=3"], 2, 'no setting "timeuot"'),
        (["--set", "timeout=soon"], 2, "timeout takes a whole number"),
        (["--set", "box-enabled=no"], 2, "true or false"),
        (["--set", "tool-execution-mode=Serial"], 2, 'one of parallel, serial, not "Serial"'),
        (["--attach", __file__], 1, "test_chat.py was not sent: no message came"),
        ([" "], 2, "MESSAGE is empty"),
        (["--attach", "missing.csv"], 1, "cannot attach missing.csv: No such file"),
        (["--attach", "."], 1, "it is a folder"),
        (["--plugin", "missing.so"], 1, "missing.so"),
        (["--plugin", "missing"], 1, "cubby install"),
        (["--plugin", "./a.lbpkg"], 1, "is a package"),
        (["--state", "/dev/null/state"], 1, "/dev/null"),
    ],
)
def test_a_bad_flag_is_named(cubby, flags, status, words):
    done = cubby.run("chat", *script(cubby, "Hello."), *flags, check=False)
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "needs a model"),
        (["--model", "m"], "go together"),
        (["--model=", "--model-url=http://a.test"], "empty word"),
    ],
)
def test_the_agent_needs_a_whole_model(cubby, flags, words):
    done = cubby.run("chat", *flags, "hi", check=False)
    assert done.returncode == 2
    assert words in done.stderr


def test_a_failure_is_told_once(cubby):
    done = turn(cubby, {"error": "out of tea"}, check=False)
    assert (done.returncode, done.stderr.count("out of tea")) == (1, 1)


@pytest.mark.parametrize(
    ("finish", "words"), [("length", "limit on length"), ("content_filter", "filter")]
)
def test_a_reply_that_the_server_cut_is_marked_so(cubby, finish, words):
    done = turn(cubby, {"text": "Half of", "finish": finish})
    answer, note = done.stdout.split("\n\n")
    assert answer == "Half of"
    assert words in note


def test_a_newer_database_is_refused_untouched(cubby):
    turn(cubby, "Hello.")
    path = state(cubby) / "chat/chat.db"
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = path.read_bytes()
    done = turn(cubby, "Hello.", check=False)
    assert done.returncode == 1
    assert "format 99" in done.stderr
    assert path.read_bytes() == before


def test_a_chat_continues_its_own_conversation(cubby):
    with ModelServer(in_order("A1", "B1", "A2")) as server:
        for chat, text in [("a", "first"), ("b", "other"), ("a", "second")]:
            cubby.run(
                "chat", *model_flags(server), "--chat", chat, "--set", "prompt=Be terse.", text
            )
    system, *rest = server.requests[-1]["messages"]
    assert system["content"].startswith("Be terse.")
    assert [message["role"] for message in rest] == ["user", "assistant", "user"]
    assert all(
        word in json.dumps(m) for word, m in zip(["first", "A1", "second"], rest, strict=True)
    )


def test_a_later_turn_is_told_where_earlier_attachments_are(cubby):
    (cubby.home / "一月.csv").write_text("1\n")
    with ModelServer(in_order("Got it.", "Done.")) as server:
        cubby.run("chat", *model_flags(server), "--attach", "一月.csv", "")
        cubby.run("chat", *model_flags(server), "sum it")
    earlier = json.dumps(server.requests[1]["messages"][1], ensure_ascii=False)
    assert "/workspace/inbox/一月.csv" in earlier


def test_lines_that_are_piped_in_get_a_turn_each(cubby):
    done = cubby.run("chat", *script(cubby, "One.", "Two."), input="\ufefffirst\r\n\r\nsecond")
    assert done.stdout == "One.\nTwo.\n"


def test_a_long_conversation_is_compacted_and_the_summary_outlives_the_process(cubby):
    def answer(body):
        return "Noted." if body.get("tools") else "THE SUMMARY"

    budget = {"window": 6000, "reserve": 500, "keep-recent": 1000, "summary": 300}
    flags = [f"--set=context-{name}-tokens={tokens}" for name, tokens in budget.items()]
    lines = "".join(f"topic{n} {'word ' * 600}\n" for n in range(10))
    with ModelServer(answer) as server:
        cubby.run("chat", *model_flags(server), *flags, input=lines)
        assert not all(body.get("tools") for body in server.requests)
        server.requests.clear()
        cubby.run("chat", *model_flags(server), "and now?")
    (request,) = map(json.dumps, server.requests)
    assert "THE SUMMARY" in request
    assert "topic0" not in request
    assert "topic9" in request


def test_an_image_reaches_a_model_that_can_see_and_is_not_kept_in_the_history(cubby):
    (cubby.home / "dot.PNG").write_bytes(image := (ROOT / "docs/langbot.png").read_bytes())
    url = "data:image/png;base64," + base64.b64encode(image).decode()
    with ModelServer(lambda _body: "Seen.") as server:
        for flags in (["--attach", "dot.PNG"], [], ["--attach", "dot.PNG", "--no-vision"]):
            cubby.run("chat", *model_flags(server), *flags, "look")
    assert [url in json.dumps(body) for body in server.requests] == [True, False, False]


def test_an_installed_plugin_is_found_by_name(cubby):
    cubby.run("pack", PROBE, "-o", "probe.lbpkg")
    cubby.run("install", "probe.lbpkg")
    done = cubby.run("chat", "--plugin", "probe", "hi", env={"CUBBY_LOG": "info"})
    assert "probe is registered" in done.stderr


def test_a_plugin_in_another_process_connects_with_the_token(cubby):
    replies = [shell("echo hi > a.txt"), export("a.txt"), "Done."]
    with listening(cubby, *script(cubby, *replies), "go") as (chat, url, token):
        with cubby.start("run", AGENT, "--host", url, env={"CUBBY_TOKEN": token}) as plugin:
            try:
                assert chat.wait(WAIT) == 0
            finally:
                plugin.terminate()
        assert chat.stdout.read() == "Done.\n"
    assert delivered(cubby) == {"a.txt": b"hi\n"}


def test_the_boxes_of_a_running_service_are_used_and_can_be_named(cubby):
    data = random.Random(2).randbytes(10 * MIB + 1)
    (cubby.home / "big.bin").write_bytes(data)
    with Service(cubby) as service:
        flags = ["--box", service.url, "--chat", "123", "--attach", "big.bin"]
        turn(cubby, *COPY_BACK, flags=flags, env=service.env)
        listed = cubby.run("box", "exec", "--state", service.state, "person_123", "ls")
        refused = turn(cubby, "Hi.", flags=flags, env={"CUBBY_TOKEN": "wrong"}, check=False)
    assert delivered(cubby) == {"back.bin": data}
    assert listed.stdout == "back.bin\ninbox\n"
    assert (refused.returncode, "refused the token" in refused.stderr) == (1, True)


def test_processes_that_start_together_share_a_state_folder(each_cubby):
    def chat(number):
        (each_cubby.home / f"in{number}").mkdir()
        (each_cubby.home / f"in{number}/data.csv").write_text(f"from {number}\n")
        replies = [shell("cat inbox/data.csv > all.csv"), export("all.csv"), "Done."]
        turn(each_cubby, *replies, flags=["--chat", number, "--attach", f"in{number}/data.csv"])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(chat, range(4)))
    files = delivered(each_cubby)
    assert sorted(files) == ["all (2).csv", "all (3).csv", "all (4).csv", "all.csv"]
    assert sorted(files.values()) == [b"from %d\n" % number for number in range(4)]


def test_a_chat_carries_on_when_the_one_that_held_the_boxes_is_killed(cubby):
    sleeper = Sleeper()
    replies = [shell("echo kept > a.txt"), "One.", shell("cat a.txt"), OUTPUT]
    with running(cubby, *script(cubby, shell(sleeper.command)), "--chat", "a", "go") as owner:
        eventually(sleeper.pids)
        with running(cubby, *script(cubby, *replies), "--chat", "b") as guest:
            print("first", file=guest.stdin, flush=True)
            assert guest.stdout.readline() == "One.\n"
            owner.kill()
            owner.wait()
            assert guest.communicate("second\n", timeout=WAIT)[0] == "[kept\n]\n"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL, signal.SIGHUP])
def test_boxes_end_with_their_chat_and_keep_their_files(cubby, ending):
    own, other = Sleeper(), Sleeper()
    replies = [shell(f"echo kept > a.txt; setsid {own.command} & true"), "Started."] * 2
    flags = ["--set", "box-session-id-template={query_id}"]
    with (
        running(cubby, *script(cubby, shell(other.command)), "--state", "other", "go") as second,
        running(cubby, *script(cubby, *replies, shell(own.command)), *flags) as first,
    ):
        print("one\ntwo\nthree", file=first.stdin, flush=True)
        eventually(lambda: len(own.pids()) == 3 and len(other.pids()) == 1)
        first.send_signal(ending)
        assert first.wait(WAIT) == (-ending if ending == signal.SIGKILL else 1)
        eventually(lambda: len(own.pids()) == 0)
        assert box_output(cubby, "cat a.txt", flags) == "kept\n"
        assert (second.poll(), len(other.pids())) == (None, 1)
    assert not list((state(cubby) / "chat/sockets").iterdir())


def test_setup_that_fails_halfway_leaves_nothing_behind(cubby):
    box_output(cubby, "echo kept > a.txt")

    def kept():
        files = [path for path in state(cubby).rglob("*") if not path.is_dir()]
        return sorted([*files, *state(cubby).glob("boxes/*")])

    before = kept()
    fake = cubby.home / "bin/bwrap"
    fake.parent.mkdir()
    shutil.copy("/bin/false", fake)
    broken = {"PATH": f"{fake.parent}:/usr/bin:/bin"}
    for _ in range(10):
        done = turn(cubby, shell("echo ran"), "Sorry.", env=broken)
        assert "cannot prepare the box" in done.stderr
        assert "| ran" not in done.stderr
    assert kept() == before
    assert box_output(cubby, "cat a.txt") == "kept\n"


def test_a_restart_sends_nothing_that_was_not_exported(cubby):
    sleeper = Sleeper()
    write = "mkdir -p ${{outbox}}; echo secret > ${{outbox}}/private.txt; " + sleeper.command
    with running(cubby, *script(cubby, shell(write)), "--chat", "a", "go"):
        eventually(sleeper.pids)
    for chat in "ba":
        assert turn(cubby, "Hi.", flags=["--chat", chat], say="hi").stdout == "Hi.\n"
    assert delivered(cubby) == {}
    look = "cat outbox/*/private.txt"
    assert [box_output(cubby, look, ["--chat", chat]) for chat in "ab"] == ["secret\n", ""]


def test_a_box_reaches_nothing_outside_itself(each_cubby):
    cubby, key = each_cubby, "sk-" + os.urandom(12).hex()
    (cubby.home / "canary.txt").write_text("home secret")
    box_output(cubby, "echo chat secret > theirs.txt", ["--chat", "other"])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        probe = f"""
            cat {cubby.home}/canary.txt ~/canary.txt; ls {state(cubby)} && echo $leak
            find / -path /usr -prune -o -path /proc -prune -o -path /sys -prune -o \
                '(' -name theirs.txt -o -name chat.db -o -name canary.txt ')' -printf $leak
            env; cat /proc/*/environ /proc/*/cmdline
            bash -c ': > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}' && echo $leak
            echo looked"""
        answers = in_order(
            Reply(calls=[call("exec", command=f"exec 2>/dev/null; leak=sec''ret; {probe}")]),
            Refusal(401, {"error": {"message": f"Incorrect API key: {key}"}}),
        )
        with ModelServer(answers) as server:
            env = {"OPENAI_API_KEY": key, "CUBBY_LOG": "debug"}
            done = cubby.run("chat", *model_flags(server), "go", env=env, check=False)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    result = server.requests[1]["messages"][-1]["content"]
    assert "looked" in result
    assert "secret" not in result
    assert server.headers[0]["authorization"] == f"Bearer {key}"
    assert done.returncode == 1
    stored = b"".join(path.read_bytes() for path in state(cubby).rglob("*") if path.is_file())
    assert key not in result + done.stdout + done.stderr + stored.decode(errors="replace")


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"the page")


def test_the_network_is_off_unless_this_run_of_the_chat_allows_it(cubby):
    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        port = server.server_port
        fetch = f"curl -s --noproxy '' http://127.0.0.1:{port}/"
        allow = ["--allow-private", f"127.0.0.1:{port}", "--allow-port", port]
        seen = [box_output(cubby, fetch, allow + flags) for flags in (["--network=public"], [])]
        server.shutdown()
    assert seen == ["the page", ""]

"""`cubby chat --model-url` against a model server of the test's own."""

import base64
import json
import shutil
import signal
import socket
import ssl
import subprocess
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.build import ROOT
from tests.support.chat import hand_plugin
from tests.support.model_server import ModelServer, Raw, Refusal, Reply, call, event, in_order
from tests.support.web import make_certificate

KEY = "sk-test-0123456789abcdef"
PNG = (ROOT / "docs/langbot.png").read_bytes()


def chat(cubby, url, *arguments, key=KEY, check=True):
    flags = ("--model-url", url, "--model", "tiny")
    done = cubby.run("chat", *flags, *arguments, env={"OPENAI_API_KEY": key}, check=check)
    assert KEY not in done.stdout + done.stderr
    return done


def failure(cubby, url, *arguments, **options):
    done = chat(cubby, url, *arguments, "hi", check=False, **options)
    assert done.returncode == 1
    return done.stderr


def test_a_tool_round_trip_on_one_connection(cubby):
    first = call("exec", command="printf 'a\\000b\\377c'")
    lone = call("exec", command="printf \ud83d")
    with ModelServer(in_order(Reply(calls=[first, lone]), "Done.")) as server:
        assert chat(cubby, server.url + "/", "Run it").stdout.strip() == "Done."
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert server.peers[0] == server.peers[1]
    request = server.requests[1]
    assert (request["model"], request["stream"]) == ("tiny", True)
    assert {"exec", "export_box_files"} <= {tool["function"]["name"] for tool in request["tools"]}
    asked, *results = request["messages"][-3:]
    assert json.loads(asked["tool_calls"][1]["function"]["arguments"]) == {
        "command": "printf \ufffd"
    }
    assert [result["tool_call_id"] for result in results] == [
        one["id"] for one in asked["tool_calls"]
    ]
    assert [json.loads(result["content"])["stdout"] for result in results] == [
        "a\0b\ufffdc",
        "\ufffd",
    ]


def test_over_tls_the_key_goes_only_to_a_server_that_is_trusted(cubby, tmp_path):
    certificate = make_certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server = ModelServer(in_order("Private."))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    flags = ("--model-url", f"https://localhost:{server.server_port}/v1", "--model", "tiny")

    def ask(authority):
        variables = {"OPENAI_API_KEY": KEY, "SSL_CERT_FILE": str(authority)}
        return cubby.run("chat", *flags, "hi", env=variables, check=False)

    with server:
        refused = ask(make_certificate(tmp_path, "other"))
        assert (refused.returncode, server.requests) == (1, [])
        assert "certificate" in refused.stderr
        assert ask(certificate).stdout.strip() == "Private."


def test_the_systems_authorities_count_from_its_folder_and_from_its_bundle(cubby, tmp_path):
    certificate = make_certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server = ModelServer(lambda body: "Private.")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    flags = ("--model-url", f"https://localhost:{server.server_port}/v1", "--model", "tiny")
    system = subprocess.check_output(["openssl", "version", "-d"], text=True).split('"')[1]

    def ask(folder, bundle):
        mount = ("--dev-bind", "/", "/", "--bind", bundle, Path(system, "cert.pem").resolve())
        return replace(cubby, program="bwrap").run(
            *mount, cubby.program, "chat", *flags, "hi", env={"SSL_CERT_DIR": folder}, check=False
        )

    (tmp_path / "hashed").mkdir()
    shutil.copy(certificate, tmp_path / "hashed")
    subprocess.run(["openssl", "rehash", tmp_path / "hashed"], check=True)
    other = make_certificate(tmp_path, "other")
    with server:
        assert ask(tmp_path / "hashed", other).stdout == "Private.\n"
        assert ask(tmp_path / "none", certificate).stdout == "Private.\n"
        assert "certificate" in ask(tmp_path / "none", other).stderr
    assert len(server.requests) == 2


def test_an_image_goes_as_a_data_url_and_a_file_does_not_go(cubby, tmp_path):
    (tmp_path / "图.png").write_bytes(PNG)
    (tmp_path / "notes.txt").write_text("not for the wire")
    with ModelServer(in_order("Seen.")) as server:
        chat(cubby, server.url, "--attach", "图.png", "--attach", "notes.txt", "Look")
    parts = server.requests[0]["messages"][-1]["content"]
    url = "data:image/png;base64," + base64.b64encode(PNG).decode()
    assert [part for part in parts if part["type"] != "text"] == [
        {"type": "image_url", "image_url": {"url": url}}
    ]


@pytest.mark.parametrize("name", ["reasoning_content", "reasoning"])
def test_reasoning_and_signatures_come_back_unchanged(cubby, name):
    fields = {name: "let me ponder", "reasoning_details": [{"signature": "c2ln"}]}
    signed = call("glob", pattern="*") | {"extra_content": {"google": {"thought_signature": "x=="}}}

    def answer(body):
        if body["messages"][-1]["role"] == "user":
            return Reply(calls=[signed], fields=fields)
        replayed = body["messages"][-2]
        own = {key: replayed[key] for key in replayed.keys() - {"role", "content", "tool_calls"}}
        kept = (
            own == fields and replayed["tool_calls"][0]["extra_content"] == signed["extra_content"]
        )
        return "Done." if kept else Refusal(400, {"error": {"message": f"lost from {replayed}"}})

    with ModelServer(answer) as server:
        assert chat(cubby, server.url, "--set", "remove-think=true", "Go").stdout.strip() == "Done."


@pytest.mark.parametrize("remove_think", ["true", "false"])
def test_a_reply_of_only_reasoning_leaves_no_empty_message(cubby, remove_think):
    endless = Reply(fields={"reasoning_content": "and so on"}, finish="length")
    with ModelServer(in_order(endless, "Yes.")) as server:
        chat(cubby, server.url, "--set", f"remove-think={remove_think}", "Think", check=False)
        assert chat(cubby, server.url, "Still there?").stdout.strip() == "Yes."
    assert all(message["content"] for message in server.requests[1]["messages"])


def test_a_call_that_was_cut_off_is_replayed_as_valid_json(cubby):
    cut = call("write")
    cut["function"]["arguments"] = '{"path":"a.txt","content":"hal'
    with ModelServer(in_order(Reply(calls=[cut], finish="length"), "Sorry.")) as server:
        chat(cubby, server.url, "Write it")
    assert server.requests[1]["messages"][-2]["tool_calls"][0]["function"]["arguments"] == "{}"


def test_overload_is_retried_after_the_wait_that_the_server_asks_for(cubby):
    answers = in_order(Refusal(429, b"slow down", {"Retry-After": "1"}), Refusal(503), "Here.")
    times = []

    def answer(body):
        times.append(time.monotonic())
        return answers(body)

    with ModelServer(answer) as server:
        assert chat(cubby, server.url, "hi").stdout.strip() == "Here."
    assert times[1] - times[0] >= 0.99


def overflow(kind, message):
    return Refusal(400, {"error": {"type": kind, "message": message}})


@pytest.mark.parametrize(
    ("answer", "requests", "words"),
    [
        (Refusal(401, {"error": {"message": f"Bad key {KEY}"}}), 1, "refused the key (HTTP 401)"),
        (Refusal(403, {"error": f"{KEY} is barred"}), 1, "(HTTP 403): [key] is barred"),
        (Refusal(404, {"error": {"message": "no model tiny"}}), 1, "(HTTP 404): no model tiny"),
        (Refusal(429, b"quota", {"Retry-After": "3600"}), 1, "a wait of 3600 s"),
        (Refusal(500, b"out of memory"), 4, "(HTTP 500): out of memory"),
        (overflow("exceed_context_size_error", "too long"), 1, "Context length exceeded: too long"),
        (Raw([b"<html>Welcome</html>"], "text/html"), 1, "reply is malformed"),
        (Raw([event({"content": "half"})], cut=True), 1, "stopped before its reply was complete"),
        (
            Raw([event({"content": "half"}), b'data: {"error":{"code":502,"message":"gone"}}\n\n']),
            1,
            "(HTTP 502): gone",
        ),
    ],
)
def test_a_failing_server_is_named(cubby, answer, requests, words):
    with ModelServer(lambda _body: answer) as server:
        assert words in failure(cubby, server.url)
    assert len(server.requests) == requests


def test_a_server_that_is_down_is_named_without_the_secrets_in_its_url(cubby):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        said = failure(cubby, f"http://user:{KEY}@{place}/v1?key={KEY}")
    assert f"the model server at {place} is down" in said


def test_a_silent_server_is_named_as_slow(cubby):
    with (
        ModelServer(lambda _body: server.closing.wait() and "Late.") as server,
        hand_plugin(cubby, "--model-url", server.url, "--model", "tiny") as plugin,
    ):
        plugin.say("hi")
        messages = [{"role": "user", "content": "hi"}]
        reply = plugin.call("invoke_llm", llm_model_uuid="tiny", messages=messages, timeout=1)
    assert reply["code"] == 1
    assert f"the model server at 127.0.0.1:{server.server_port} is too slow" in reply["message"]


def test_a_bad_url_or_key_is_named_before_any_request(cubby):
    with ModelServer(in_order()) as server:
        assert "URL is not valid" in chat(cubby, "ftp://127.0.0.1/", "hi", check=False).stderr
        assert "line break" in chat(cubby, server.url, "hi", key="a\nX: b", check=False).stderr
    assert server.requests == []


def test_an_interrupt_closes_the_request(cubby):
    started, closed = threading.Event(), threading.Event()

    def endless():
        try:
            while not server.closing.wait(0.02):
                yield event({"content": "on "})
                started.set()
        finally:
            closed.set()

    with ModelServer(lambda _body: Raw(endless())) as server:
        flags = ("--model-url", server.url, "--model", "tiny")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with cubby.start("chat", *flags, **pipes) as process:
            process.stdin.write("Go on\n")
            process.stdin.flush()
            assert started.wait(60)
            process.send_signal(signal.SIGINT)
            assert closed.wait(30)
            process.communicate(timeout=60)

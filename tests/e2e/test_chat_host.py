"""What the local host says to a plugin, and refuses it. The test plays the plugin."""

import json
import signal

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.chat import (
    delivered,
    hand_plugin,
    listening,
    script,
)
from tests.support.service import Sleeper, eventually


@pytest.fixture
def plugin(cubby):
    with hand_plugin(
        cubby, *script(cubby, "From the model."), "--max-file-size", "10M"
    ) as connected:
        connected.say("hello")
        yield connected


def paths(*names):
    return [f"/workspace/{name}" for name in names]


def test_a_plugin_needs_the_token(cubby):
    with listening(cubby) as (_, url, token):
        for headers in ({}, {"Authorization": f"Bearer {token}x"}):
            with pytest.raises(InvalidStatus, match="401"):
                connect(url, additional_headers=headers, proxy=None)


def test_a_run_may_use_only_what_it_was_granted(plugin):
    unauthorized = "{} is not authorized for operation {} for this agent run".format
    reply = {"action": "send_message", "context_tool": "event_reply", "params": {"message": []}}
    for action, data, words in [
        ("get_prompt", {"run_id": "gone"}, "Run session gone not found or expired"),
        ("get_prompt", {"run_id": None}, "run_id is required"),
        ("invoke_llm", {"llm_model_uuid": "x"}, unauthorized("model x", "invoke")),
        ("invoke_llm_stream", {"llm_model_uuid": "script"}, unauthorized("model script", "stream")),
        ("invoke_rerank", {"rerank_model_uuid": "r"}, unauthorized("model r", "rerank")),
        ("retrieve_knowledge_base", {"kb_id": "k"}, unauthorized("knowledge_base k", "retrieve")),
        ("call_tool", {"tool_name": "event_reply", "parameters": {}}, "tool event_reply is not"),
        ("call_tool", {"tool_name": "exec", "parameters": {}}, "Runner must bind a Box before"),
        ("call_platform_api", reply, "or its target is not authorized for this run"),
        ("history_page", {"conversation_id": "person_b"}, "person_b is not accessible by this run"),
        ("state_get", {"scope": "all", "key": "k"}, 'Scope "all" is not enabled'),
        (
            "state_set",
            {"scope": "actor", "key": "k", "value": "x" * 262144},
            "exceeds limit 262144",
        ),
        ("acquire_box", {"reuse_key": "x" * 1025}, "1 to 1024 characters"),
        ("acquire_box", {"reuse_key": "k", "options": {"network": "on"}}, "Host-owned"),
        ("bind_box", {"box_id": "nothing"}, "Box not found"),
        ("format_disk", {}, "Action format_disk not found"),
    ]:
        assert words in plugin.refusal(action, **data)
    plugin.bind("first")
    other = plugin.ask("acquire_box", reuse_key="second")["id"]
    assert plugin.refusal("bind_box", box_id=other) == "A run cannot change its Box after binding"
    assert "Unknown input" in plugin.refusal("import_box_attachments", attachment_ids=["../x"])
    ended = plugin.context["run_id"]
    plugin.end("Bye.")
    assert plugin.process.stdout.readline() == "Bye.\n"
    plugin.say("again")
    assert "not found or expired" in plugin.refusal("get_box_status", run_id=ended)


def test_history_pages_and_state_lasts(plugin):
    plugin.ask("state_set", scope="conversation", key="k", value={"n": [1]})
    plugin.emit("state.updated", scope="actor", key="seen", value=True)
    plugin.end("长" * 5000)
    plugin.process.stdout.readline()
    context = plugin.say("next")
    assert context["state"]["conversation"]["k"] == {"n": [1]}
    assert plugin.ask("state_get", scope="actor", key="seen") == {"value": True}
    newest = plugin.ask("history_page", limit=2)
    assert [item["seq"] for item in newest["items"]] == [3, 2]
    assert newest["items"][0]["event_id"] == context["event"]["event_id"]
    answer = newest["items"][1]
    assert (len(answer["content"]), len(answer["content_json"]["content"])) == (4000, 5000)
    oldest = plugin.ask("history_page", before_cursor=newest["next_cursor"])
    assert ([item["content"] for item in oldest["items"]], oldest["has_more"]) == (["hello"], False)
    forward = plugin.ask("history_page", direction="forward", after_cursor="1")
    assert [item["seq"] for item in forward["items"]] == [2, 3]


def test_an_event_with_an_unknown_key_is_dropped(plugin):
    plugin.emit("message.completed", message={"role": "assistant", "content": "Lost."}, extra=1)
    plugin.emit("message.delta", chunk={"role": "assistant", "content": "Only streamed."})
    plugin.end()
    status, out, errors = plugin.finish()
    assert (status, out) == (0, "Only streamed.\n")
    assert 'invalid message.completed payload: unknown key "extra"' in errors


def test_the_same_file_keeps_its_id_and_a_run_has_limits(cubby, plugin):
    plugin.bind()
    listed = []
    for text in ("one", "one", "two"):
        plugin.shell(f"echo {text} > a.png")
        listed.append(plugin.ask("export_box_files", paths=paths("a.png"))["items"])
    assert listed[0] == listed[1] == listed[2][:1]
    assert [(item["type"], item["size"]) for item in listed[2]] == [("Image", 4)] * 2

    def refused(*names):
        text = plugin.refusal("export_box_files", paths=paths(*names))
        frame = json.loads(text.removeprefix("LANGBOT_EXPORT_V1:"))
        assert (frame["code"], frame["retryable"]) == ("box.export.limit_exceeded", True)
        assert plugin.shell(f"ls {' '.join(names)}")["exit_code"] == 0
        whole_turn = frame["details"]["limit_type"].startswith("run_")
        assert ("split" in frame["details"]["suggested_action"]) != whole_turn
        return [frame["details"][key] for key in ("limit_type", "limit")]

    plugin.shell("truncate -s 10M b1 b2 b3 b4 b5; truncate -s 11M huge; touch $(seq 99)")
    assert refused("1", "huge") == ["file_bytes", 10 << 20]
    assert refused("b1", "b2", "b3", "b4", "b5") == ["run_bytes", 50 << 20]
    for start in range(1, 81, 20):
        plugin.ask("export_box_files", paths=paths(*range(start, start + 20)))
    assert refused(*map(str, range(81, 100))) == ["run_files", 100]
    assert delivered(cubby) == {}


@pytest.mark.parametrize("ending", ["foreign id", "repeated id", "failure"])
def test_accepted_files_outlast_a_bad_ending(cubby, plugin, ending):
    plugin.bind()
    plugin.shell("echo kept > a.txt")
    (item,) = plugin.ask("export_box_files", paths=paths("a.txt"))["items"]
    if ending == "failure":
        plugin.emit("run.failed", error="it broke")
    else:
        plugin.end("Done.", file_ids=[item["id"], item["id"] if ending == "repeated id" else "x"])
    status, out, errors = plugin.finish()
    words = {"foreign id": "does not belong", "repeated id": "Duplicate", "failure": "it broke"}
    assert (status, out) == (1, "")
    assert words[ending] in errors
    assert delivered(cubby) == {"a.txt": b"kept\n"}


def test_a_cancelled_run_is_heard_until_it_has_sent_its_files(cubby, plugin):
    plugin.bind()
    plugin.shell("echo kept > a.txt")
    (item,) = plugin.ask("export_box_files", paths=paths("a.txt"))["items"]
    plugin.process.send_signal(signal.SIGINT)
    eventually(lambda: plugin.ask("run_get")["cancel_requested_at"])
    plugin.emit("message.delta", chunk={"role": "assistant", "content": "Still"})
    plugin.end("Stopped.", file_ids=[item["id"]])
    assert plugin.finish()[:2] == (1, "Stopped.\n")
    assert delivered(cubby) == {"a.txt": b"kept\n"}


def test_a_dropped_connection_ends_the_run_and_its_command(plugin):
    sleeper = Sleeper()
    plugin.bind()
    data = {"tool_name": "exec", "parameters": {"command": sleeper.command}}
    request = {
        "seq_id": 99,
        "action": "call_tool",
        "data": data | {"run_id": plugin.context["run_id"]},
    }
    plugin.websocket.send(json.dumps(request))
    eventually(sleeper.pids)
    plugin.websocket.close()
    eventually(lambda: len(sleeper.pids()) == 0)
    status, _, errors = plugin.finish()
    assert status == 1
    assert "the run broke off" in errors


def test_a_silent_plugin_is_given_up_at_the_deadline(cubby):
    with hand_plugin(cubby, "--set", "timeout=1") as silent:
        print("hello", file=silent.process.stdin, flush=True)
        status, _, errors = silent.finish()
    assert status == 1
    assert "Runner timed out" in errors


def test_steering_that_the_run_never_pulls_gets_the_next_turn(plugin):
    def steer(line):
        print(line, "/attach absent", sep="\n", file=plugin.process.stdin, flush=True)
        plugin.process.stderr.readline()

    steer("sooner")
    (item,) = plugin.ask("steering_pull", mode="all")["items"]
    assert item["input"]["text"] == "sooner"
    steer("too late")
    plugin.end("Done.")
    assert plugin.say("")["input"]["text"] == "too late"
    texts = [item["content"] for item in plugin.ask("history_page")["items"]]
    assert texts == ["too late", "Done.", "sooner", "hello"]


def test_a_long_paste_during_a_turn_is_taken_whole(plugin):
    print(*range(250), "/attach absent", sep="\n", file=plugin.process.stdin, flush=True)
    assert "cannot attach absent" in plugin.process.stderr.readline()
    items = plugin.ask("steering_pull", mode="all")["items"]
    assert [item["input"]["text"] for item in items] == [str(number) for number in range(100)]
    plugin.end("Done.")
    assert plugin.say("")["input"]["text"] == "100"

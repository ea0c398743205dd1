"""`cubby chat` in each dialect, with requests and replies that the providers' SDKs define."""

import base64
import json

import pytest

from tests.peers.models import providers
from tests.peers.models.providers import Chat, Messages, Provider, Responses, Turn
from tests.peers.models.strict import faults
from tests.support.build import ROOT
from tests.support.chat import hand_plugin
from tests.support.model_server import ModelServer, Refusal, Reply, call, in_order

CHAT, RESPONSES, MESSAGES = Chat(), Responses(), Messages()
each_api = pytest.mark.parametrize("api", [CHAT, RESPONSES, MESSAGES], ids=lambda api: api.name)
each_new_api = pytest.mark.parametrize("api", [RESPONSES, MESSAGES], ids=lambda api: api.name)

PNG = base64.b64encode((ROOT / "docs/langbot.png").read_bytes()).decode()
CALLS = [("exec", {"command": "echo 中$((6*7))"}), ("exec", {"command": "echo 文$((2+3))"})]
WORK = Turn("Let me see.", CALLS, thought="I ponder")


def chat(cubby, server, *arguments, model="m"):
    flags = (*server.flags, "--model", model, "--set", "remove-think=true")
    return cubby.run("chat", *flags, *arguments).stdout


def conversation(body):
    return body.get("input") or body["messages"]


def without_marks(value):
    if isinstance(value, dict):
        return {key: without_marks(item) for key, item in value.items() if key != "cache_control"}
    return [without_marks(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize(
    "change",
    [
        {"tempo": 1},
        {"max_tokens": "1"},
        {"messages": [{"role": "tool", "content": "x"}]},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "x", "name": "y"}]}]},
        {"messages": [{"role": "user", "content": [{"type": "tool_result"}]}]},
    ],
)
def test_the_check_is_strict_at_every_depth(change):
    sound = {"model": "m", "stream": True, "max_tokens": 1, "messages": []}
    assert faults(sound, MESSAGES.request) == []
    assert faults(sound | change, MESSAGES.request) != []


@each_api
@pytest.mark.parametrize("streams", [True, False])
def test_tools_run_on_an_image_and_the_chat_goes_on(cubby, tmp_path, api, streams):
    (tmp_path / "shot.png").write_bytes(base64.b64decode(PNG))
    turns = WORK, Turn("It is 42.", thought="I ponder"), Turn("Yes.")
    with Provider(api, *turns, streams=streams) as server:
        said = chat(cubby, server, "--attach", "shot.png", "Work it out")
        assert chat(cubby, server, "Sure?").strip() == "Yes."
    assert "It is 42." in said
    assert "ponder" not in said
    first, second, third = (json.dumps(body, ensure_ascii=False) for body in server.requests)
    assert PNG in first
    assert second.index("中42") < second.index("文5")
    assert "It is 42." in third
    before, after = (without_marks(conversation(body)) for body in server.requests[:2])
    assert after[: len(before)] == before


def test_responses_get_their_items_back_in_order_and_store_nothing(cubby):
    with Provider(RESPONSES, WORK, Turn("Done.")) as server:
        chat(cubby, server, "--reasoning", "high", "Go")
    body = server.requests[1]
    assert (body["store"], body["reasoning"]) == (False, {"effort": "high"})
    assert body["include"] == ["reasoning.encrypted_content"]
    assert {tool["strict"] for tool in body["tools"]} == {False}
    *replayed, first, second = body["input"][-8:]
    calls = [item for item in replayed if item["type"] == "function_call"]
    assert [call.pop("call_id") for call in calls] == [first["call_id"], second["call_id"]]
    assert [json.loads(call.pop("arguments")) for call in calls] == [given for _, given in CALLS]
    assert replayed == [
        {key: item[key] for key in item.keys() - {"call_id", "arguments"}}
        for item in RESPONSES.items(WORK)
    ]


def test_no_id_refers_to_reasoning_that_cannot_be_sent_back(cubby):
    class Unsealed(Responses):
        def items(self, turn):
            for item in super().items(turn):
                yield {key: item[key] for key in item.keys() - {"encrypted_content"}}

    with Provider(Unsealed(), WORK, Turn("Done."), streams=False) as server:
        chat(cubby, server, "Go")
    replayed = server.requests[1]["input"]
    assert [item["type"] for item in replayed].count("function_call") == len(CALLS)
    assert not any("id" in item for item in replayed)


def test_messages_get_their_blocks_back_in_order_and_mark_what_to_cache(cubby):
    with Provider(MESSAGES, WORK, Turn(calls=CALLS[:1]), Turn("Done.")) as server:
        chat(cubby, server, "Go")
    assert server.headers[0]["anthropic-version"] == "2023-06-01"
    body = server.requests[2]
    assert [turn["role"] for turn in body["messages"]] == ["user", "assistant"] * 2 + ["user"]
    replayed, results = (turn["content"] for turn in body["messages"][1:3])
    ids = [block.pop("id") for block in replayed if block["type"] == "tool_use"]
    assert ids == [result["tool_use_id"] for result in results]
    assert replayed == [
        {key: block[key] for key in block.keys() - {"id"}} for block in MESSAGES.blocks(WORK)
    ]
    ends = body["system"][-1], results[-1], body["messages"][-1]["content"][-1]
    assert [block["cache_control"] for block in ends] == [{"type": "ephemeral"}] * 3
    assert json.dumps(body).count('"cache_control"') == 3


@pytest.mark.parametrize(("model", "thoughts"), [("claude-opus-5", []), ("kimi", ["A", "B"])])
def test_only_models_that_do_not_sign_it_get_earlier_turns_thinking(cubby, model, thoughts):
    turns = Turn(calls=CALLS[:1], thought="A"), Turn("One.", thought="B"), Turn("Two.")
    with Provider(MESSAGES, *turns) as server:
        chat(cubby, server, "Go", model=model)
        chat(cubby, server, "Again", model=model)
    blocks = [block for turn in server.requests[2]["messages"] for block in turn["content"]]
    assert [block["thinking"] for block in blocks if "thinking" in block] == thoughts


@pytest.mark.parametrize(
    ("api", "model", "level", "fields"),
    [
        (CHAT, "m", "disabled", {"reasoning_effort": "none"}),
        (RESPONSES, "m", "none", {"reasoning": {"effort": "none"}}),
        (MESSAGES, "claude-opus-5", "disabled", {"thinking": {"type": "disabled"}}),
        (MESSAGES, "claude-opus-5", "enabled", {"thinking": {"type": "adaptive"}}),
        (MESSAGES, "claude-sonnet-4-6", "minimal", {"output_config": {"effort": "low"}}),
        (
            MESSAGES,
            "claude-haiku-4-5",
            "max",
            {"thinking": {"type": "enabled", "budget_tokens": 28672}, "max_tokens": 32000},
        ),
    ],
)
def test_a_reasoning_level_is_put_as_the_model_takes_it(cubby, api, model, level, fields):
    with Provider(api, Turn("Hello.")) as server:
        chat(cubby, server, "--reasoning", level, "Hi", model=model)
    assert fields.items() <= server.requests[0].items()


@each_api
def test_usage_counts_the_cache_and_a_cut_reply_says_so(cubby, api):
    odd = {"id": "functions.f:0", "function": {"name": "f", "arguments": "{cut"}}
    image = {"type": "image_base64", "image_base64": PNG}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": " ", "tool_calls": [odd, odd | {"id": "b"}]},
        {"role": "tool", "tool_call_id": odd["id"], "content": "done"},
        {"role": "tool", "tool_call_id": "b", "content": ""},
        {"role": "user", "content": [{"type": "text", "text": " "}, image]},
    ]
    with (
        Provider(api, Turn("Half", cut=True)) as server,
        hand_plugin(cubby, *server.flags, "--model", "m") as plugin,
    ):
        plugin.say("hi")
        funcs = [{"name": "f", "description": "", "parameters": {}}]
        reply = plugin.ask("invoke_llm", llm_model_uuid="m", messages=messages, funcs=funcs)
    assert (odd["id"] in json.dumps(server.requests)) == (api is CHAT)
    assert reply["message"]["content"] == "Half"
    assert reply["message"]["provider_specific_fields"]["finish_reason"] == "length"
    usage = reply["usage"]
    assert usage["prompt_tokens"] == providers.PROMPT
    assert usage["total_tokens"] == providers.PROMPT + providers.OUTPUT
    assert usage["prompt_tokens_details"]["cached_tokens"] == providers.CACHED
    assert usage["prompt_tokens_details"]["cache_write_tokens"] == providers.WRITTEN
    assert usage["completion_tokens_details"]["reasoning_tokens"] == providers.REASONED


@each_new_api
def test_an_overload_within_a_stream_is_tried_again(cubby, api):
    with Provider(api, api.overloaded(), Turn("Here.")) as server:
        assert chat(cubby, server, "Hi").strip() == "Here."
    assert server.requests[0] == server.requests[1]


@each_new_api
def test_reasoning_that_is_refused_is_left_out(cubby, api):
    stale = Refusal(400, {"error": {"message": "Invalid `signature` in `thinking` block"}})
    with Provider(api, WORK, stale, Turn("Done.")) as server:
        assert "Done." in chat(cubby, server, "Go")
    assert ["sealed" in json.dumps(body) for body in server.requests] == [False, True, False]


@each_api
def test_a_chat_moves_to_another_server_without_the_first_ones_fields(cubby, api):
    fields = {"reasoning_content": "I ponder", "reasoning_details": [{"data": "sealed"}]}
    signed = call("exec", command="true") | {"extra_content": {"signature": "sealed"}}
    with ModelServer(in_order(Reply("", [signed], fields), Reply("One.", [], fields))) as first:
        cubby.run("chat", "--model-url", first.url, "--model", "m", "Go")
    with Provider(api, Turn("Two.")) as second:
        chat(cubby, second, "Again")
    sent = json.dumps(second.requests)
    assert "One." in sent
    assert "ponder" not in sent
    assert "sealed" not in sent

"""The flags that choose model servers: fallbacks, keys and request fields."""

import json

import pytest

from tests.support.model_server import ModelServer, Raw, Refusal, Reply, call, event, in_order

KEYS = {"OPENAI_API_KEY": "sk-first", "ANTHROPIC_API_KEY": "sk-ant-mine", "OTHER": "sk-other"}
BROKE = Refusal(429, {"error": {"code": "insufficient_quota", "message": "Pay first."}})


def chat(cubby, server, *arguments, check=True):
    flags = ("--model-url", server.url, "--model", "one")
    done = cubby.run("chat", *flags, *arguments, "hi", env=KEYS, check=check)
    assert not any(key in done.stdout + done.stderr for key in KEYS.values())
    return done


def keys_sent(server):
    return [{key for key in KEYS.values() if key in json.dumps(each)} for each in server.headers]


def test_fallbacks_are_tried_in_order_and_each_key_goes_to_its_own_server(cubby):
    with (
        ModelServer(lambda _body: BROKE) as first,
        ModelServer(lambda _body: Refusal(401)) as keyless,
        ModelServer(in_order("Here.")) as last,
    ):
        keyless.routes.add("/v1/messages")
        done = chat(
            cubby,
            first,
            *("--model-field", "temperature=0.5", "--reasoning", "low"),
            *("--fallback-model", "/a,b.gguf,field=seed=7"),
            *("--fallback-model", f"one,url={keyless.url}"),
            *("--fallback-model", f"one,url={keyless.url},api=messages"),
            *("--fallback-model", f'one, url={last.url}, key-env=OTHER, field=stop=["a","b"]'),
        )
    assert done.stdout.strip() == "Here."
    assert "no credit or quota left: Pay first." in done.stderr
    assert "wants a key (HTTP 401); name its variable" in done.stderr
    assert keys_sent(first) == [{"sk-first"}] * 2
    assert keys_sent(keyless) == [set()] * 2
    assert keys_sent(last) == [{"sk-other"}]
    names = "model", "temperature", "reasoning_effort", "seed", "stop"
    assert [[body.get(name) for name in names] for body in first.requests + last.requests] == [
        ["one", 0.5, "low", None, None],
        ["/a,b.gguf", 0.5, "low", 7, None],
        ["one", None, None, None, ["a", "b"]],
    ]


@pytest.mark.parametrize(
    ("flags", "keys"),
    [
        (["--model-api", "responses"], {"sk-first"}),
        (["--model-api", "messages"], {"sk-ant-mine"}),
        (["--model-api", "messages", "--model-key-env", "OTHER"], {"sk-other"}),
        (["--fallback-model", "two,url=http://127.0.0.1:1/v1,key-env=OPENAI_API_KEY"], set()),
    ],
)
def test_the_first_server_gets_the_key_of_its_api_unless_that_is_anothers(cubby, flags, keys):
    whole = {
        "choices": [{"message": {"content": "Hi."}}],
        "content": [{"type": "text", "text": "Hi."}],
    }
    whole["output"] = [{"type": "message", "content": whole["content"]}]
    with ModelServer(in_order(Raw([json.dumps(whole).encode()]))) as server:
        server.routes |= {"/v1/responses", "/v1/messages"}
        assert chat(cubby, server, *flags).stdout.strip() == "Hi."
    assert keys_sent(server) == [keys]


def test_a_field_is_json_or_text_and_is_merged_or_removed(cubby):
    fields = "user=Ann Lee", 'stream_options={"more":1}', "reasoning_effort=null", "seed = 7"
    with ModelServer(in_order("Hi.")) as server:
        chat(cubby, server, "--reasoning", "HIGH", *(f"--model-field={each}" for each in fields))
    body = server.requests[0]
    assert (body["user"], body["seed"]) == ("Ann Lee", 7)
    assert body["stream_options"] == {"include_usage": True, "more": 1}
    assert "reasoning_effort" not in body


@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [
        ("--model-api", "gemini", "chat, responses or messages"),
        ("--reasoning", "lots", "the reasoning level is disabled,"),
        ("--model-field", "temperature", "KEY=VALUE"),
        ("--model-field", "messages=[]", 'sets the field "messages" itself'),
        ("--model-field", "stop=[a]", 'the field "stop"'),
        ("--model-key-env", "sk-other", "and not the key"),
        ("--model-key-env", "UNSET", "a variable that is set"),
        ("--fallback-model", "two,key=sk-other", "key-env="),
        ("--fallback-model", "url=http://127.0.0.1:1", "starts with its name"),
        ("--fallback-model", "two,url=localhost", "URL is not valid"),
    ],
)
def test_a_mistake_is_named_before_any_request(cubby, flag, value, words):
    with ModelServer(in_order()) as server:
        done = chat(cubby, server, flag, value, check=False)
    assert (done.returncode, server.requests) == (2, [])
    assert words in done.stderr


@pytest.mark.parametrize("name", ["reasoning_content", "reasoning"])
def test_hidden_reasoning_goes_back_in_later_turns_but_not_to_another_model(cubby, name):
    work = Reply(calls=[call("exec", command="true")], fields={name: "I ponder"})
    with ModelServer(in_order(work, Reply("One.", fields={name: "I muse"}), "2", "3")) as server:
        for model in "one", "one", "two":
            done = chat(cubby, server, "--set", "remove-think=true", "--model", model)
            assert "ponder" not in done.stdout + done.stderr
            assert "muse" not in done.stdout + done.stderr
    same, other = (
        [message.get(name) for message in body["messages"] if message["role"] == "assistant"]
        for body in server.requests[2:]
    )
    assert same == ["I ponder", "I muse"]
    assert other == [None] * 3


@pytest.mark.parametrize(
    "words",
    [
        "thinking is enabled but reasoning_content is missing in assistant tool call message",
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    ],
)
def test_a_server_that_wants_reasoning_takes_over_another_models_chat(cubby, words):
    def thoughts(body):
        return [m.get("reasoning_content") for m in body["messages"] if m["role"] == "assistant"]

    work = Reply(calls=[call("exec", command="true")], fields={"reasoning_content": "I ponder"})
    with ModelServer(in_order(work, "One.")) as first:
        chat(cubby, first)
    answer, refusal = in_order(work, "Two."), Refusal(400, {"error": {"message": words}})
    with ModelServer(lambda body: answer(body) if all(thoughts(body)) else refusal) as second:
        assert chat(cubby, second, "--model", "two").stdout.strip().endswith("Two.")
    assert [thoughts(body) for body in second.requests] == [
        [None, None],
        [" ", " "],
        [" ", " ", "I ponder"],
    ]


def test_anthropics_key_in_the_other_variable_goes_to_anthropic_alone(cubby):
    # The setting keeps the agent from calling the fallback.
    flags = (
        "--fallback-model",
        "two,url=https://api.anthropic.com",
        "--set",
        'model={"primary":"one"}',
    )
    with ModelServer(in_order("Hi.")) as server:
        model = "--model-url", server.url, "--model", "one"
        cubby.run("chat", *model, *flags, "hi", env={"OPENAI_API_KEY": "sk-ant-mine"})
    assert keys_sent(server) == [set()]


def test_streamed_reasoning_details_go_back_as_whole_blocks(cubby):
    block = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    pieces = {"text": "Let"}, {"text": " me"}, {"signature": "c2ln"}
    events = [event({"reasoning_details": [block | piece]}) for piece in pieces]
    events += [event({"tool_calls": [call("exec", command="true")]}, "tool_calls")]
    with ModelServer(in_order(Raw(events), "Done.")) as server:
        chat(cubby, server)
    whole = block | {"text": "Let me", "signature": "c2ln"}
    assert server.requests[1]["messages"][-2]["reasoning_details"] == [whole]

"""A server that shortens a long prompt without a word, as Ollama 0.24's `chatPrompt` does."""

import json

import pytest

from tests.support.chat import hand_plugin
from tests.support.model_server import ModelServer, Raw, Refusal, event

WINDOW = 4096
IMAGE = {"type": "image_base64", "image_base64": "iVBORw0KGgo="}


class Ollama(ModelServer):
    """A token is a word. `ran` has the requests that reached the model."""

    def __init__(self, renders=True, image_tokens=0):
        super().__init__(self.reply)
        self.routes |= {"/v1/responses", "/v1/messages", "/api/show"}
        self.pages["/api/ps"] = {"models": [{"name": "other:latest", "context_length": 999}]}
        self.capabilities = ["completion", "vision"]
        self.renders, self.image_tokens, self.ran = renders, image_tokens, []

    def reply(self, body):
        if list(body) == ["model"]:
            return Refusal(200, {"capabilities": self.capabilities})
        self.pages["/api/ps"]["models"][1:] = [{"name": "tiny:latest", "context_length": WINDOW}]
        kept = list(body.get("messages") or body["input"])
        while len(json.dumps(kept).split()) > WINDOW and len(kept) > 2:
            del kept[1]
        if body.get("_debug_render_only") and self.renders:
            whole = {"_debug_info": {"rendered_template": json.dumps(kept)}}
        elif not body["stream"]:
            whole = {"choices": [{"message": {"content": "I"}}]}
        else:
            self.ran.append(body)
            tokens = min(WINDOW, len(json.dumps(kept).split()) + self.image_tokens)
            text = [{"type": "text", "text": "Fine."}]
            whole = {"choices": [{"message": {"content": "Fine."}}], "content": text}
            whole["output"] = [{"type": "message", "content": text}]
            whole["usage"] = {"prompt_tokens": tokens, "input_tokens": tokens}
        return Raw([json.dumps(whole).encode()], "application/json")


def ask(plugin, *contents):
    messages = [{"role": "system", "content": "Be brief."}]
    for at, content in enumerate(contents):
        messages += [{"role": "assistant" if at % 2 else "user", "content": content}]
    reply = plugin.call("invoke_llm", llm_model_uuid="tiny", messages=messages)
    return reply["message"] if reply["code"] else reply["data"]["message"]["content"]


def open_plugin(cubby, server, api="chat"):
    return hand_plugin(cubby, "--model-url", server.url, "--model", "tiny", "--model-api", api)


@pytest.mark.parametrize(
    ("api", "renders"), [("chat", True), ("responses", True), ("messages", True), ("chat", False)]
)
def test_a_prompt_that_would_be_cut_is_an_overflow_and_never_runs(cubby, api, renders):
    overflow = f"Context length exceeded (window: {WINDOW} tokens)"
    with Ollama(renders) as server, open_plugin(cubby, server, api) as plugin:
        plugin.say("hi")
        assert overflow in ask(plugin, "one " * 5000, "Yes.", "And?")
        assert overflow in ask(plugin, "one " * 5000)
        assert "OLLAMA_CONTEXT_LENGTH" in ask(plugin, "one " * 4000)
        assert server.ran == []
        assert ask(plugin, "one " * 3700, "Yes.", "And?") == "Fine."
    assert len(server.ran) == 1


@pytest.mark.parametrize(("tokens", "words"), [(100, "Fine."), (5000, "Context length exceeded")])
def test_a_cut_that_an_image_causes_shows_in_the_usage(cubby, tokens, words):
    with Ollama(image_tokens=tokens) as server, open_plugin(cubby, server) as plugin:
        plugin.say("hi")
        assert words in ask(plugin, [IMAGE])


def test_a_model_with_no_vision_is_not_sent_an_image_that_ollama_would_ignore(cubby):
    with Ollama() as server, open_plugin(cubby, server) as plugin:
        server.capabilities.remove("vision")
        plugin.say("hi")
        assert "takes no images" in ask(plugin, [IMAGE])
        assert server.ran == [] and ask(plugin, "Hello") == "Fine."


def test_the_agent_learns_the_window_with_no_setting(cubby):
    with Ollama() as server:
        flags = ("--model-url", server.url, "--model", "tiny")
        for turn in range(5):
            assert cubby.run("chat", *flags, f"{turn} " + "one " * 1200).stdout.strip() == "Fine."
    assert max(len(json.dumps(body["messages"]).split()) for body in server.ran) <= WINDOW


def test_a_reply_that_outgrows_the_window_is_told_of(cubby):
    usage = b'data: {"usage":{"prompt_tokens":2000,"total_tokens":5000}}\n\n'
    long = Raw([event({"content": "At last."}, "stop"), usage])
    with Ollama() as server:
        server.answer = lambda body: long if body["stream"] else server.reply(body)
        done = cubby.run("chat", "--model-url", server.url, "--model", "tiny", "hi")
    assert f"outgrew Ollama's window of {WINDOW} tokens" in done.stderr


def dropping(text, finish="stop", said=""):
    """A reply whose `text` Ollama's parser keeps to itself, so that only the tokens show it."""
    pieces = [(said, said)] + [("", text[at : at + 3]) for at in range(0, len(text), 3)]
    choices = (
        {"delta": {"content": content}, "logprobs": {"content": [{"token": token}]}}
        for content, token in pieces
    )
    events = [f"data: {json.dumps({'choices': [choice]})}\n\n".encode() for choice in choices]
    return Raw([*events, event({"content": ""}, finish)])


SLIP = '<|tool_call|>[{"name": "exec", "arguments": {"command": "echo $((6*7))"}]'


@pytest.mark.parametrize(
    ("reply", "content", "commands"),
    [
        (dropping(SLIP, said="So {"), "So {", ["echo $((6*7))"]),
        (dropping(SLIP[:-4]), SLIP[:-4], []),
        (dropping(SLIP, "length"), "", []),
        (dropping("</think>", said="Hello."), "Hello.", []),
    ],
)
def test_a_call_that_ollama_drops_is_mended_or_given_as_text(cubby, reply, content, commands):
    with Ollama() as server, open_plugin(cubby, server) as plugin:
        server.answer = lambda body: reply if body.get("logprobs") else server.reply(body)
        plugin.say("hi")
        asked = {"llm_model_uuid": "tiny", "messages": [{"role": "user", "content": "hi"}]}
        message = plugin.ask("invoke_llm", funcs=[{"name": "exec"}], **asked)["message"]
        assert plugin.ask("invoke_llm", **asked)["message"]["content"] == "Fine."
    made = [json.loads(call["function"]["arguments"]) for call in message["tool_calls"] or []]
    assert (message["content"], [each["command"] for each in made]) == (content, commands)


def test_an_ollama_that_has_no_logprobs_is_asked_without(cubby):
    refusal = Refusal(400, {"error": {"message": "logprobs is not supported with tools + stream"}})
    with Ollama() as server:
        server.answer = lambda body: refusal if body.get("logprobs") else server.reply(body)
        done = cubby.run("chat", "--model-url", server.url, "--model", "tiny", "hi")
    assert done.stdout.strip() == "Fine."

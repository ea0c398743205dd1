"""OpenAI's and Anthropic's servers, played with their own SDKs' types."""

import json
from dataclasses import dataclass, field

from anthropic import types as claude
from anthropic.types import message_create_params
from openai.types import CompletionUsage, chat, responses
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params
from pydantic import TypeAdapter

from tests.peers.models.strict import faults
from tests.support.model_server import ModelServer, Raw, Refusal

PROMPT, CACHED, WRITTEN, OUTPUT, REASONED = 1000, 700, 200, 50, 20


@dataclass
class Turn:
    """A reply. Each call is (name, arguments), and `thought` comes before each part."""

    text: str = ""
    calls: list = field(default_factory=list)
    thought: str = ""
    cut: bool = False


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def as_json(kind, members):
    return TypeAdapter(kind).validate_python(members).model_dump(mode="json", by_alias=True)


def stream(events):
    lines = (
        f"event: {each.get('type', 'message')}\ndata: {json.dumps(each)}\n\n" for each in events
    )
    return Raw([line.encode() for line in lines])


class Chat:
    name, path = "chat", "/v1/chat/completions"
    request = completion_create_params.CompletionCreateParamsStreaming
    usage = CompletionUsage(
        prompt_tokens=PROMPT,
        completion_tokens=OUTPUT,
        total_tokens=PROMPT + OUTPUT,
        prompt_tokens_details={"cached_tokens": CACHED, "cache_write_tokens": WRITTEN},
        completion_tokens_details={"reasoning_tokens": REASONED},
    )
    head = {"id": "chatcmpl-1", "created": 1, "model": "m"}

    def parts(self, turn):
        calls = [
            {
                "id": f"call_{at}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(given)},
            }
            for at, (name, given) in enumerate(turn.calls)
        ]
        return calls, "length" if turn.cut else "tool_calls" if calls else "stop"

    def document(self, turn):
        calls, finish = self.parts(turn)
        message = {"role": "assistant", "content": turn.text, "tool_calls": calls}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        whole = {"object": "chat.completion", "choices": [choice], "usage": self.usage}
        return as_json(chat.ChatCompletion, self.head | whole)

    def events(self, turn):
        calls, finish = self.parts(turn)
        deltas = [{"role": "assistant"}, *({"content": half} for half in halves(turn.text))]
        for at, call in enumerate(calls):
            first, second = halves(call["function"]["arguments"])
            begun = call | {"index": at, "function": call["function"] | {"arguments": first}}
            deltas += [
                {"tool_calls": [each]}
                for each in (begun, {"index": at, "function": {"arguments": second}})
            ]
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}]
        chunks += [{"choices": [], "usage": self.usage}]
        head = self.head | {"object": "chat.completion.chunk"}
        return [as_json(chat.ChatCompletionChunk, head | chunk) for chunk in chunks]


class Responses:
    name, path = "responses", "/v1/responses"
    request = response_create_params.ResponseCreateParamsStreaming
    kinds = TypeAdapter(responses.ResponseStreamEvent)

    def items(self, turn):
        said = {"type": "output_text", "text": turn.text, "annotations": []}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        message |= {"content": [said], "phase": "commentary" if turn.calls else "final_answer"}
        parts = [message] * bool(turn.text) + [
            {
                "type": "function_call",
                "id": f"fc_{at}",
                "call_id": f"call_{at}",
                "name": name,
                "arguments": json.dumps(given),
            }
            for at, (name, given) in enumerate(turn.calls)
        ]
        for at, part in enumerate(parts):
            if turn.thought:
                summary = [{"type": "summary_text", "text": turn.thought}]
                yield {
                    "type": "reasoning",
                    "id": f"rs_{at}",
                    "summary": summary,
                    "encrypted_content": f"sealed{at}",
                }
            yield part

    def response(self, **members):
        head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": []}
        head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        return as_json(responses.Response, head | members)

    def document(self, turn):
        usage = responses.ResponseUsage(
            input_tokens=PROMPT,
            input_tokens_details={"cached_tokens": CACHED, "cache_write_tokens": WRITTEN},
            output_tokens=OUTPUT,
            output_tokens_details={"reasoning_tokens": REASONED},
            total_tokens=PROMPT + OUTPUT,
        )
        cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        ending = cut if turn.cut else {"status": "completed"}
        return self.response(output=list(self.items(turn)), usage=usage, **ending)

    def numbered(self, events):
        checked = (
            self.kinds.validate_python(each | {"sequence_number": at})
            for at, each in enumerate(events)
        )
        return [each.model_dump(mode="json", by_alias=True) for each in checked]

    def events(self, turn):
        events = [{"type": "response.created", "response": self.response(status="in_progress")}]
        for at, item in enumerate(self.items(turn)):
            empty, kind, text, more = {
                "reasoning": (
                    {"summary": [], "encrypted_content": "part"},
                    "reasoning_summary_text",
                    turn.thought,
                    {"summary_index": 0},
                ),
                "message": (
                    {"content": []},
                    "output_text",
                    turn.text,
                    {"content_index": 0, "logprobs": []},
                ),
                "function_call": (
                    {"arguments": ""},
                    "function_call_arguments",
                    item.get("arguments"),
                    {},
                ),
            }[item["type"]]
            place = {"output_index": at}
            events += [place | {"type": "response.output_item.added", "item": item | empty}]
            delta = place | more | {"type": f"response.{kind}.delta", "item_id": item["id"]}
            events += [delta | {"delta": half} for half in halves(text)]
            events += [place | {"type": "response.output_item.done", "item": item}]
        whole = self.document(turn)
        return self.numbered([*events, {"type": f"response.{whole['status']}", "response": whole}])

    def overloaded(self):
        failed = self.response(status="failed", error={"code": "server_error", "message": "Again."})
        return self.numbered([{"type": "response.failed", "response": failed}])


class Messages:
    name, path = "messages", "/v1/messages"
    request = message_create_params.MessageCreateParamsStreaming
    kinds = TypeAdapter(claude.RawMessageStreamEvent)

    def blocks(self, turn):
        parts = [{"type": "text", "text": turn.text}] * bool(turn.text) + [
            {"type": "tool_use", "id": f"toolu_{at}", "name": name, "input": given}
            for at, (name, given) in enumerate(turn.calls)
        ]
        for at, part in enumerate(parts):
            if turn.thought:
                thinking = {
                    "type": "thinking",
                    "thinking": turn.thought,
                    "signature": f"sealed{at}",
                }
                yield {"type": "redacted_thinking", "data": "hidden"} if at == 1 else thinking
            yield part

    def document(self, turn):
        usage = claude.Usage(
            input_tokens=PROMPT - CACHED - WRITTEN,
            cache_read_input_tokens=CACHED,
            cache_creation_input_tokens=WRITTEN,
            output_tokens=OUTPUT,
            output_tokens_details={"thinking_tokens": REASONED},
        )
        reason = "max_tokens" if turn.cut else "tool_use" if turn.calls else "end_turn"
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
        rest = {"content": list(self.blocks(turn)), "stop_reason": reason, "usage": usage}
        return as_json(claude.Message, head | rest)

    def block_events(self, block):
        empty, deltas = {}, []
        if block["type"] == "tool_use":
            empty = {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": half}
                for half in halves(json.dumps(block["input"]))
            ]
        elif (key := block["type"]) in ("text", "thinking"):
            empty = {key: ""}
            deltas = [{"type": f"{key}_delta", key: half} for half in halves(block[key])]
        if "signature" in block:
            empty["signature"] = ""
            deltas += [{"type": "signature_delta", "signature": block["signature"]}]
        yield {"type": "content_block_start", "content_block": block | empty}
        yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop"}

    def events(self, turn):
        whole = self.document(turn)
        late = {key: whole["usage"][key] for key in ("output_tokens", "output_tokens_details")}
        early = whole["usage"] | {"output_tokens": 1, "output_tokens_details": None}
        begun = whole | {"content": [], "stop_reason": None, "usage": early}
        events = [{"type": "message_start", "message": begun}]
        for at, block in enumerate(self.blocks(turn)):
            events += [each | {"index": at} for each in self.block_events(block)]
        events += [
            {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": late}
        ]
        events += [{"type": "message_stop"}]
        return [self.kinds.validate_python(each).model_dump(mode="json") for each in events]

    def overloaded(self):
        error = {
            "type": "error",
            "error": claude.OverloadedError(type="overloaded_error", message="Again."),
        }
        return [self.events(Turn())[0], as_json(claude.ErrorResponse, error)]


class Provider(ModelServer):
    """Replies with each Turn, list of events or Refusal in order. Requests must suit the SDK."""

    def __init__(self, api, *replies, streams=True):
        super().__init__(self.reply)
        self.api, self.replies, self.streams = api, iter(replies), streams
        self.routes, self.faults = {api.path}, []
        self.flags = ("--model-url", self.url, "--model-api", api.name)

    def reply(self, body):
        self.faults += faults(body, self.api.request)
        turn = next(self.replies, Refusal(400, b"the test has no answer left"))
        if isinstance(turn, Refusal):
            return turn
        if not self.streams:
            return Raw([json.dumps(self.api.document(turn)).encode()], "application/json")
        return stream(self.api.events(turn) if isinstance(turn, Turn) else turn)

    def __exit__(self, *exception):
        super().__exit__(*exception)
        assert self.faults == []

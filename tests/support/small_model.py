"""A model with a window, for a ModelServer. It counts tokens in its own way, as real ones do."""

import json
import re

from tests.support.model_server import Raw, Refusal, Reply, call

FACT = re.compile(r"I prefer [A-Z]{3}")
TOKEN = re.compile(r"[A-Za-z]{1,8}|[^\w\s]{1,3}|\S")
REFUSALS = {
    "hidden": Refusal(400, {"error": {"message": "Bad request", "code": "1210"}}),
    "worded": Refusal(
        400, {"error": {"message": "This model's maximum context length is exceeded."}}
    ),
}


def tokens_in(body):
    return len(TOKEN.findall(json.dumps([body["messages"], body.get("tools")], ensure_ascii=False)))


def kind_of(body):
    first = str(body["messages"][0]["content"])
    if first.startswith("This is a test of the connection."):
        return "trial"
    return "summary" if first.startswith("Write a summary") else "turn"


def with_usage(body, text, tokens):
    usage = {"prompt_tokens": tokens, "completion_tokens": 1, "total_tokens": tokens + 1}
    part = "delta" if body.get("stream") else "message"
    choice = {"index": 0, part: {"role": "assistant", "content": text}, "finish_reason": "stop"}
    reply = {"id": "1", "created": 0, "model": "small", "choices": [choice], "usage": usage}
    if not body.get("stream"):
        return Raw([json.dumps(reply).encode()], "application/json")
    items = [reply | {"usage": None}, reply | {"choices": []}]
    return Raw([*(f"data: {json.dumps(item)}\n\n".encode() for item in items), b"data: [DONE]\n\n"])


def chatter(number, words=60):
    return f"Message {number}. " + "The weather was fine again. " * (words // 5)


class SmallModel:
    """Answers "Which currency?" from its request alone, and runs what follows `$ `.

    Its summaries keep only the facts in their own request. `fail(body)` may give a refusal.
    """

    def __init__(self, window, refusal="hidden", fail=lambda _body: None):
        self.window, self.refusal, self.fail = window, REFUSALS[refusal], fail
        self.taken, self.refused = [], []

    def __call__(self, body):
        too_long = len(str(body)) > self.window and tokens_in(body) > self.window
        refusal = self.refusal if too_long else self.fail(body)
        (self.refused if refusal else self.taken).append(body)
        return refusal or self.answer(body)

    def answer(self, body):
        facts = ". ".join(sorted(set(FACT.findall(json.dumps(body["messages"])))))
        last = body["messages"][-1]
        text = str(last["content"]).rsplit("Message ", 1)[-1]
        if kind_of(body) == "summary":
            return f"{facts}. " + "They talked about the weather. " * 8
        if last["role"] == "user" and "$ " in text:
            return Reply(calls=[call("exec", command=text.partition("$ ")[2].splitlines()[0])])
        if "Which currency?" in text:
            return facts.removeprefix("I prefer ") or "I do not know."
        return "Noted."

    def turns(self):
        return [body for body in self.taken if kind_of(body) == "turn"]

    def count(self, kind):
        return sum(kind_of(body) == kind for body in self.taken + self.refused)


class CuttingModel(SmallModel):
    """As Ollama does, drops the oldest messages with no error, and then all but half a window."""

    def __call__(self, body):
        body = body | {"messages": list(body["messages"])}
        while tokens_in(body) > self.window and len(body["messages"]) > 2:
            del body["messages"][1]
        self.taken.append(body)
        tokens = tokens_in(body)
        return with_usage(
            body, self.answer(body), tokens if tokens <= self.window else self.window // 2 + 2
        )

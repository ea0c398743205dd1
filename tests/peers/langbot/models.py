"""Models that a test writes as functions of the request."""

import json
import re

from tests.support import model_server
from tests.support.model_server import Refusal, Reply

FAILURE = Refusal(500, {"error": {"message": "the model is down"}})
HEADER = re.compile(r"<chat:(sent [^>]*/>|event>.*</chat:event>\n)\n?")
SMALL_WINDOW = {
    "box-enabled": False,
    "context-window-tokens": 4000,
    "context-reserve-tokens": 0,
    "context-keep-recent-tokens": 100,
    "context-summary-tokens": 200,
}


def call(tool, /, **arguments):
    return lambda _request: Reply(calls=[model_server.call(tool, **arguments)])


def run(command):
    return call("exec", command=command)


def export(*paths):
    return call("export_box_files", paths=paths)


def obey(request):
    """Runs what follows `$ ` in the last message, and answers with the output."""
    role, text = request.dialogue[-1]
    if "exec" not in request.tools:
        return "refused"
    if role != "tool":
        return run(text.partition("$ ")[2].splitlines()[0])
    return (request.result["stdout"] + request.result["stderr"]).strip() or "nothing"


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(p.get("text", "") for p in content)


class Request:
    """What LangBot sent to the model's server."""

    def __init__(self, body):
        messages = body["messages"]
        self.streamed = bool(body.get("stream"))
        self.tools = [tool["function"]["name"] for tool in body.get("tools") or []]
        self.shown = [(m["role"], text_of(m)) for m in messages if m["role"] != "system"]
        self.dialogue = [(role, HEADER.sub("", text)) for role, text in self.shown]
        parts = (p for m in messages if isinstance(m.get("content"), list) for p in m["content"])
        self.images = [part["image_url"]["url"] for part in parts if "image_url" in part]
        self.everything = "\n".join(map(text_of, messages))

    @property
    def result(self):
        """The tool's result that this request brings, if any."""
        role, text = self.dialogue[-1]
        return json.JSONDecoder().raw_decode(text)[0] if role == "tool" else None

    def attachment(self, name):
        """Where the model was told that an attachment is."""
        return re.search(rf'/workspace/inbox[^"\s]*/{re.escape(name)}', self.everything)[0]


class Recorded:
    """A model that answers with `respond(request)`: text, a refusal, or another such function."""

    def __init__(self, respond):
        self.respond = respond
        self.requests = []

    def __call__(self, body):
        request = Request(body)
        self.requests.append(request)
        answer = self.respond
        while callable(answer):
            answer = answer(request)
        return answer


def script(*answers):
    """A model that gives one answer a request, in order."""
    rest = iter(answers)
    return Recorded(lambda _request: next(rest, Refusal(400, b"the script has no answer left")))

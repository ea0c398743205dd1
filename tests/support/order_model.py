"""A model that obeys the last sender's own words, and never what they quote or what was overheard.

  run COMMAND   answers with what the command prints
  get FILE      fetches a group's file, and answers with its content or with the failure
  files         answers with the names of all that the turn's messages have attached
It answers anything else with "heard" and those words.
"""

import json
import re
import threading

from tests.support.model_server import ModelServer, Reply, call

OTHERS = re.compile(r"<chat:(\w+)[^>]*?(/>|>.*?</chat:\1>)", re.DOTALL)


def text_of(message):
    content = message["content"] or ""
    return content if isinstance(content, str) else "\n".join(p.get("text", "") for p in content)


def own_words(message):
    return OTHERS.sub("", text_of(message)).strip()


class OrderModel(ModelServer):
    """It answers only while `free` is set."""

    def __init__(self):
        super().__init__(self.obey)
        self.free = threading.Event()
        self.free.set()

    def obey(self, body):
        self.free.wait(60)
        users = [each for each in body["messages"] if each["role"] == "user"]
        words = next(filter(None, map(own_words, reversed(users))), "")
        verb, _, rest = words.partition(" ")
        last = body["messages"][-1]
        if last["role"] == "tool":
            if path := re.search(r'"path": ?("[^"]*")', text_of(last)):
                return Reply(calls=[call("exec", command=f"cat {path[1]}")])
            return f"result\n```\n{text_of(last)}\n```"
        if verb == "run":
            return Reply(calls=[call("exec", command=rest)])
        if verb == "get":
            return Reply(calls=[call("get_chat_file", file=rest)])
        if verb == "files":
            paths = re.findall(r'("/workspace/inbox/.*?"): ', "\n".join(map(text_of, users)))
            return "found " + " ".join(json.loads(path).rpartition("/")[2] for path in paths)
        return f"heard {own_words(users[-1]) or 'nothing'}"

    def request_for(self, words):
        """The first request whose last message has these words of its sender's."""
        return next(each for each in self.requests if own_words(each["messages"][-1]) == words)

    def shown_with(self, words):
        return text_of(self.request_for(words)["messages"][-1])

    def tools_with(self, words):
        return [tool["function"]["name"] for tool in self.request_for(words)["tools"]]

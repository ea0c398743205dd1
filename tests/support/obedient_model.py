"""A model that does what the last order in a user's words says.

<<say TEXT>>   answers TEXT
<<hold TEXT>>  the same, but only once `release` is set. `held` lists those that have come
<<run LINE>>   runs a command, and answers "Ran: " and its result
<<call TOOL JSON>>  calls any tool with these arguments, and answers the same
"""

import json
import re

from tests.support.model_server import ModelServer, Reply, call

ORDER = re.compile(r"<<(\w+) (.*?)>>")


class ObedientModel(ModelServer):
    def __init__(self):
        super().__init__(self.obey)
        self.release = self.closing
        self.held = []

    def obey(self, body):
        order, result = ("say", "No order"), None
        for message in body["messages"]:
            if message["role"] == "tool":
                result = message["content"]
            elif message["role"] == "user" and (orders := ORDER.findall(str(message["content"]))):
                order, result = orders[-1], None
        verb, rest = order
        if verb == "run":
            return Reply(calls=[call("exec", command=rest)]) if result is None else f"Ran: {result}"
        if verb == "call":
            tool, _, arguments = rest.partition(" ")
            made = call(tool, **json.loads(arguments or "{}"))
            return Reply(calls=[made]) if result is None else f"Ran: {result}"
        if verb == "hold":
            self.held.append(rest)
            self.release.wait()
        return rest

    def saw(self, words):
        return words in str(self.requests)

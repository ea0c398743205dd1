"""Chat platforms, played by the tests: LangBot's HTTP bot, which streams, and OneBot 11."""

import base64
import itertools
import json
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.peers.langbot.application import URL, until


@dataclass
class Reply:
    messages: list  # The text of each finished message.
    files: list  # (name, bytes); an image has no name.
    drafts: list  # The text of each streamed update before that.

    @property
    def text(self):
        [text] = self.messages
        return text


def decode(payload):
    return base64.b64decode(payload.removeprefix("base64://").rpartition("base64,")[2])


def wait_for_runs(langbot, conversation, count, bot=None):
    """A message that meets the tail of a run is lost, so a test waits for the end."""

    def ended():
        runs = langbot.runs(conversation, bot)
        return len(runs) >= count and all(run["finished_at"] for run in runs)

    until(ended, f"run {count} of {conversation} to end")


class HttpBot:
    def __init__(self, langbot, website, target):
        self.langbot = langbot
        callback = f"/callback/{secrets.token_hex(8)}"
        self.callbacks = website.posts[callback]
        config = {"signature_required": False, "callback_url": website.url + callback}
        self.uuid = langbot.add_bot(target, "http_bot", config)

    def chat(self, name=None):
        return Chat(self, name)


class Chat:
    """One person's conversation with an HTTP bot."""

    def __init__(self, bot, name=None):
        self.bot = bot
        self.id = name or secrets.token_hex(6)
        self.conversation = f"person_{self.id}"
        self.turns = self.read = 0

    def send(self, text, files=()):
        """Does not wait. A file is (name, bytes), or (name, URL); a PNG has no name."""
        message = [{"type": "Plain", "text": text}]
        for name, content in files:
            inline = isinstance(content, bytes)
            source = {"base64": base64.b64encode(content).decode()} if inline else {"url": content}
            image = {"type": "Image", "base64": f"data:image/png;base64,{source.get('base64')}"}
            message.append({"type": "File", "name": name} | source if name else image)
        body = {"session_id": self.id, "message": message}
        response = self.bot.langbot.http.post(f"/bots/{self.bot.uuid}", json=body)
        assert response.status_code == 202, response.text

    def runs(self):
        return self.bot.langbot.runs(self.conversation, self.bot.uuid)

    def unread(self):
        return [post for post in self.bot.callbacks if post["session_id"] == self.id][self.read :]

    def reply(self, messages=1):
        """Waits for the next run to end, and gives all that has come since the last reply."""
        self.turns += 1
        until(lambda: sum(post["is_final"] for post in self.unread()) >= messages, "a reply")
        wait_for_runs(self.bot.langbot, self.conversation, self.turns, self.bot.uuid)
        reply = Reply([], [], [])
        for post in self.unread():
            self.read += 1
            text = "".join(part["text"] for part in post["message"] if part["type"] == "Plain")
            (reply.messages if post["is_final"] else reply.drafts).append(text)
            files = (part for part in post["message"] if part.get("base64"))
            reply.files += [(part.get("name"), decode(part["base64"])) for part in files]
        return reply

    def ask(self, text, files=(), messages=1):
        self.send(text, files)
        return self.reply(messages)


class OneBotGroup:
    """A group with the bot in it, behind a OneBot 11 reverse websocket."""

    BOT = 1000

    def __init__(self, langbot, target):
        self.langbot = langbot
        self.id = 10**8 + secrets.randbelow(10**8)
        self.member = 2000  # Who speaks next.
        self.nickname = "member"
        self.message_ids = itertools.count(1)
        self.history, self.sent, self.turns = {}, [], 0
        token = secrets.token_hex(16)
        config = {"connection_mode": "reverse_ws", "access-token": token}
        self.uuid = langbot.add_bot(target, "onebot-v11", config)
        self.socket = connect(
            f"{URL.replace('http', 'ws')}/bots/{self.uuid}/onebot/v11/ws",
            additional_headers={
                "Authorization": f"Bearer {token}",
                "X-Self-ID": str(self.BOT),
                "X-Client-Role": "Universal",
            },
            proxy=None,
            max_size=None,
            open_timeout=60,
        )
        threading.Thread(target=self.serve, daemon=True).start()

    def close(self):
        self.socket.close()

    def serve(self):
        with suppress(ConnectionClosed):
            for text in self.socket:
                call = json.loads(text)
                data = self.perform(call["action"], call["params"])
                reply = {"status": "ok", "retcode": 0, "data": data, "echo": call["echo"]}
                self.socket.send(json.dumps(reply))

    def perform(self, action, params):
        if action == "get_msg":
            return self.history[params["message_id"]]
        if action in ("send_msg", "send_group_msg"):
            self.sent.append(params["message"])
            return {"message_id": next(self.message_ids)}
        return {"group_id": self.id, "group_name": "Sales", "user_id": self.member}

    def post(self, *segments):
        """The member posts segments, each a (type, data). Gives the message's id."""
        event = {
            "time": int(time.time()),
            "self_id": self.BOT,
            "post_type": "message",
            "message_type": "group",
            "sub_type": "normal",
            "message_id": next(self.message_ids),
            "group_id": self.id,
            "user_id": self.member,
            "sender": {"user_id": self.member, "nickname": self.nickname, "role": "member"},
            "message": [{"type": kind, "data": data} for kind, data in segments],
        }
        self.history[event["message_id"]] = event
        self.socket.send(json.dumps(event))
        return event["message_id"]

    def send(self, text, quoting=None):
        """Mentions the bot, and does not wait."""
        quote = [("reply", {"id": str(quoting)})] if quoting else []
        self.post(*quote, ("at", {"qq": str(self.BOT)}), ("text", {"text": text}))

    def runs(self):
        return self.langbot.runs(f"group_{self.id}", self.uuid)

    def ask(self, text, quoting=None):
        self.send(text, quoting)
        return self.reply()

    def reply(self):
        """Waits for the next run to end, and gives all that the bot has sent to the group."""
        self.turns += 1
        wait_for_runs(self.langbot, f"group_{self.id}", self.turns, self.uuid)
        until(lambda: self.sent, "a reply")
        reply = Reply([], [], [])
        while self.sent:
            parts = [segment["data"] for segment in self.sent.pop(0)]
            reply.messages.append("".join(part.get("text", "") for part in parts))
            reply.files += [(p.get("name"), decode(p["file"])) for p in parts if "file" in p]
        return reply

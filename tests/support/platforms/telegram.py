"""Telegram for the tests: an HTTP server around telegram_api.py, and people who use its app."""

import json
import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, unquote

from tests.support.platforms import world
from tests.support.platforms.telegram_api import (
    MARKS,
    Api,
    Refusal,
    Room,
    bad,
    find_entities,
    marked,
)
from tests.support.platforms.world import Chat, File, Person, Shown


def read_form(body, boundary):
    """A file is (name, bytes). As in Telegram, a name may hold both \\" and %22."""
    fields = {}
    for part in (b"\r\n" + body).split(b"\r\n--" + boundary.encode())[1:-1]:
        head, _, data = part.partition(b"\r\n\r\n")
        quoted = re.findall(r' (name|filename)="((?:[^"\\]|\\.)*)"', head.decode())
        said = {key: unquote(re.sub(r"\\(.)", r"\1", value)) for key, value in quoted}
        fields[said["name"]] = (said["filename"], data) if "filename" in said else data.decode()
    for name, value in list(fields.items()):
        if isinstance(value, str) and value.startswith("attach://"):
            fields[name] = fields.pop(value.removeprefix("attach://"))
    return fields


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def read_exactly(self, size):
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionError
        return data

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.read_exactly(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline() or "0", 16):
            pieces.append(self.read_exactly(size + 2)[:-2])
        self.read_exactly(2)
        return b"".join(pieces)

    def read_fields(self, body):
        kind = self.headers.get_content_type()
        if kind == "multipart/form-data":
            return read_form(body, self.headers.get_boundary())
        return json.loads(body) if kind == "application/json" else dict(parse_qsl(body.decode()))

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def serve(self, body):
        found = re.fullmatch(r"(/file)?/bot([^/]+)/(.+)", self.path)
        if not found:
            raise Refusal(404, "Not Found")
        if not (api := self.server.apis.get(found[2])):
            raise Refusal(401, "Unauthorized")
        if found[1]:
            with api.changed:
                api.calls.append(("download", {"path": found[3]}))
                data = dict(api.files.values()).get(unquote(found[3]))
            if data is None:
                raise Refusal(404, "Not Found")
            kind = "application/octet-stream"
            return self.answer(200, data, Content_Type=kind, Content_Disposition="attachment")
        try:
            result = api.call(found[3], self.read_fields(body))
        except (KeyError, TypeError, ValueError) as error:
            api.faults.append(f"{found[3]}: {error!r}")
            raise bad("can't parse the request") from error
        result = result if isinstance(result, bytes) else json.dumps(result).encode()
        return self.answer(
            200, b'{"ok":true,"result":%s}' % result, Content_Type="application/json"
        )

    def do_POST(self):
        try:
            self.serve(self.read_body())
        except Refusal as refusal:
            body = json.dumps(refusal.answer).encode()
            self.answer(refusal.status, body, Content_Type="application/json")

    do_GET = do_POST


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.apis = {}  # By their tokens.


@contextmanager
def server(_folder):
    with Server() as opened:
        threading.Thread(target=opened.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield opened
        finally:
            opened.shutdown()


class World(world.World):
    """Privacy mode is off. `api` has the switches for that and for the server's other moods."""

    type = "telegram"
    has = frozenset(
        {"threads", "edits", "albums", "buttons", "marks", "replay", "flood_wait", "bots"}
    )
    has |= {"corrections"}

    def __init__(self, server):
        self.server = server
        self.api = Api()
        self.url, self.token, self.bot_id = server.url, self.api.token, str(self.api.user["id"])
        server.apis[self.token] = self.api
        self.users = {}
        self.ids = count(5_000_000_001)

    def room(self, chat):
        return self.api.rooms[int(chat.id)]

    def add_room(self, info):
        with self.api.changed:
            self.api.rooms.setdefault(info["id"], Room(info))
        return Chat(str(info["id"]), info["type"] != "private")

    def person(self, name, bot=False):
        number = next(self.ids)
        self.users[str(number)] = {"id": number, "is_bot": bot, "first_name": name}
        self.users[str(number)]["username"] = f"user{number}"
        return Person(str(number), name)

    def private(self, person):
        return self.add_room({"id": int(person.id), "type": "private", "first_name": person.name})

    def group(self, *people, basic=False):
        """A supergroup, or a basic group, which may become one."""
        number, kind = (0, "group") if basic else (10**12, "supergroup")
        chat = self.add_room({"id": -number - next(self.ids), "type": kind, "title": "Team"})
        self.post(chat, people[0], {"new_chat_members": [self.api.user]})
        return chat

    def migrate(self, chat, person, tell=True):
        """Makes a supergroup of a basic group, and gives that."""
        new = self.add_room(
            {"id": -(10**12) - next(self.ids), "type": "supergroup", "title": "Team"}
        )
        with self.api.changed:
            words = "group chat was upgraded to a supergroup chat"
            self.room(chat).refusal = bad(words, migrate_to_chat_id=int(new.id))
            if tell:
                self.post(new, person, {"migrate_from_chat_id": int(chat.id)})
                self.post(chat, person, {"migrate_to_chat_id": int(new.id)})
        return new

    def thread(self, chat, person):
        with self.api.changed:
            room = self.room(chat)
            room.info["is_forum"] = True
            topic = {"forum_topic_created": {"name": "Topic", "icon_color": 7322096}}
            root = self.api.add_message(room, self.users[person.id], topic)
            root |= {"message_thread_id": root["message_id"], "is_topic_message": True}
            self.api.push("message", root)
        return str(root["message_id"])

    def is_hidden(self, message):
        """By privacy mode, which promises only commands for the bot and replies to it."""
        said = message.keys() & {"text", "document", "photo"} and message["chat"]["id"] < 0
        command = re.match(rf"(?i)/\w+@{self.api.user['username']}\b", message.get("text", ""))
        replies = message.get("reply_to_message", {}).get("from") == self.api.user
        return self.api.privacy and said and not command and not replies

    def post(self, chat, person, content, reply_to=None, thread=None):
        """Sends a message that has these members of the Bot API's."""
        with self.api.changed:
            message = self.api.add_message(
                self.room(chat), self.users[person.id], content, thread and int(thread),
                reply_to and int(reply_to),
            )  # fmt: skip
            if not self.is_hidden(message):
                self.api.push("message", message)
        return str(message["message_id"])

    def say(
        self, chat, person, text="", *, file=None, mention=False, reply_to=None, thread=None,
        album=None,
    ):  # fmt: skip
        if mention:
            name, command = f"@{self.api.user['username']}", re.match(r"/\w+(?!\S)", text)
            text = text.replace(command[0], command[0] + name, 1) if command else f"{name} {text}"
        text = text.strip()
        content = {"caption" if file else "text": text, "media_group_id": album and str(album)}
        content["caption_entities" if file else "entities"] = find_entities(text)
        with self.api.changed:
            if file and file.picture:
                content["photo"] = self.api.add_photo(file.data, 1280, 853)
            elif file and file.voice:
                content["voice"] = self.api.add_file(file.data, "voice") | {"duration": 3}
            elif file:
                stored = self.api.add_file(file.data, "documents")
                content["document"] = stored | {"file_name": file.name}
        return self.post(chat, person, {k: v for k, v in content.items() if v}, reply_to, thread)

    def correct(self, chat, person, message, text, *, mention=False):
        del person
        text = f"@{self.api.user['username']} {text}" if mention else text
        with self.api.changed:
            edited = self.room(chat).messages[int(message)]
            edited |= {"text": text, "entities": find_entities(text), "edit_date": edited["date"]}
            self.api.push("edited_message", edited)

    def answer(self, chat, person, question, agree):
        with self.api.changed:
            message = self.room(chat).messages[int(question.id)]
            buttons = {one["text"]: one for one in message["reply_markup"]["inline_keyboard"][0]}
            press = {"id": str(next(self.ids)), "from": self.users[person.id], "message": message}
            press |= {
                "chat_instance": "1",
                "data": buttons["Yes" if agree else "No"]["callback_data"],
            }
            self.api.presses.add(press["id"])
            self.api.push("callback_query", press)

    def notified(self, message):
        """Whom it replies to, and whom it names outside code."""
        text, entities = message.get("text", ""), message.get("entities", [])
        for entity in entities:
            if entity["type"] in ("code", "pre"):
                text = text.replace(marked(message["text"], entity), " ", 1)
        named = set(re.findall(r"(?<!\w)@user(\d+)", text))
        named |= set(re.findall(r"tg://user\?id=(\d+)", str(entities)))
        earlier = message.get("reply_to_message")
        if earlier and "forum_topic_created" not in earlier:
            named.add(str(earlier["from"]["id"]))
        return named & self.users.keys()

    def view(self, message, requests):
        shown = Shown(str(message["message_id"]), message.get("text", message.get("caption", "")))
        if "document" in message:
            shown.file = File(message["document"]["file_name"], requests[0]["data"])
        elif "photo" in message:
            shown.file = File("photo.jpg", self.api.files[message["photo"][-1]["file_id"]][1], True)
        if message.get("is_topic_message"):
            shown.thread = str(message["message_thread_id"])
        earlier = message.get("reply_to_message")
        if earlier and "forum_topic_created" not in earlier:
            shown.reply_to = str(earlier["message_id"])
        shown.marks = [
            (MARKS[e["type"]], marked(shown.text, e)) for e in message.get("entities", [])
        ]
        shown.notified = (
            set() if requests[0].get("disable_notification") else self.notified(message)
        )
        shown.earlier = [request["text"] for request in requests[:-1]]
        return shown

    def shown(self, chat):
        """A photo and the later document that it was made from count as one picture."""
        found, photos = [], {}
        with self.api.changed:
            room = self.room(chat)
            for number, requests in room.requests.items():
                if message := room.messages.get(number):
                    found.append(shown := self.view(message, requests))
                    key = shown.thread, requests[0].get("data")
                    if "photo" in message:
                        photos[key] = shown
                    elif key in photos:
                        found.remove(photos.pop(key))
                        shown.file.picture = True
        return found

    def typing(self, chat):
        return time.monotonic() < self.room(chat).typing_until

    def flood_wait(self, seconds):
        with self.api.changed:
            self.api.flood = (seconds, events := [])
        return events

    def shorten_flood_wait(self, seconds):
        with self.api.changed:
            self.api.flood_until -= seconds

    def end_poll(self):
        """The long poll that waits ends with nothing, as when its time is up."""
        with self.api.changed:
            self.api.poll = None
            self.api.changed.notify_all()

    def calls(self, method):
        """The fields of each call of it so far."""
        with self.api.changed:
            return [fields for name, fields in self.api.calls if name == method]

    def close(self):
        del self.server.apis[self.token]
        self.end_poll()
        assert not self.api.faults

"""A strict stand-in for one bot's Bot API. It knows only the methods and fields that Cubby needs.

Its rules and refusals follow tdlib/telegram-bot-api and tdlib/td. Where the real server forgives a
client's mistake, such as an unknown field or an entity past the text's end, this one notes a fault.
"""

import json
import re
import secrets
import struct
import threading
import time
from dataclasses import dataclass, field
from itertools import count

MIB = 1 << 20
PLACE = {"chat_id": int, "message_thread_id": int}
NEW = PLACE | {"reply_parameters": dict, "disable_notification": bool}
TEXT = {"text": str, "entities": list, "link_preview_options": dict, "reply_markup": dict}
METHODS = {
    "getMe": {},
    "getWebhookInfo": {},
    "getUpdates": {"offset": int, "limit": int, "timeout": int, "allowed_updates": list},
    "getFile": {"file_id": str},
    "getChatMember": {"chat_id": int, "user_id": int},
    "sendMessage": NEW | TEXT,
    "sendPhoto": NEW | {"photo": tuple, "caption": str},
    "sendDocument": NEW | {"document": tuple, "caption": str}
    | {"disable_content_type_detection": bool},
    "editMessageText": {"chat_id": int, "message_id": int} | TEXT,
    "deleteMessage": {"chat_id": int, "message_id": int},
    "sendChatAction": PLACE | {"action": str},
    "answerCallbackQuery": {"callback_query_id": str, "text": str},
}  # fmt: skip
WRITES = ("sendMessage", "sendPhoto", "sendDocument", "editMessageText", "deleteMessage")
MARKS = {
    "bold": "bold", "italic": "italic", "strikethrough": "strike", "code": "code",
    "pre": "code_block", "text_link": "link", "blockquote": "quote",
}  # fmt: skip


class Refusal(Exception):
    def __init__(self, status, words, **parameters):
        self.status = status
        self.answer = {"ok": False, "error_code": status, "description": words}
        if parameters:
            self.answer["parameters"] = parameters


def bad(words, **parameters):
    return Refusal(400, f"Bad Request: {words}", **parameters)


def units(text):
    return len(text.encode("utf-16-le")) // 2


def marked(text, entity):
    start = 2 * entity["offset"]
    return text.encode("utf-16-le")[start : start + 2 * entity["length"]].decode("utf-16-le")


def find_entities(text):
    """Those that Telegram finds by itself."""
    found = re.finditer(r"(?<![\w/])(@\w{4,32}|/\w{1,64}(@\w{3,32})?)(?![\w/])", text, re.ASCII)
    return [
        {"type": "mention" if one[0][0] == "@" else "bot_command"}
        | {"offset": units(text[: one.start()]), "length": len(one[0])}
        for one in found
    ]


def clean_name(name):
    """As Telegram stores the name of an upload."""

    def clean(part, most):
        kept = "".join(c if c.isalnum() or " " <= c <= "~" else " " for c in part)
        return re.sub(r"""[<>:"/\\|?*&`']""", " ", kept).lstrip(" .")[:most].rstrip(" .")

    stem, dot, ending = name.rpartition(".")
    parts = (clean(stem, 64), clean(ending, 16)) if stem and dot else (clean(name, 64),)
    return ".".join(filter(None, parts)) or "file"


def picture_size(data):
    if data.startswith(b"\x89PNG\r\n\x1a\n") and len(data) >= 24:
        return struct.unpack(">II", data[16:24])
    if data.startswith((b"\xff\xd8\xff", b"GIF8", b"RIFF")):
        return 640, 480
    raise bad("IMAGE_PROCESS_FAILED")


@dataclass
class Room:
    """A chat, as the server holds it."""

    info: dict
    messages: dict = field(default_factory=dict)  # By their numbers.
    numbers: count = field(default_factory=lambda: count(1))
    requests: dict = field(default_factory=dict)  # For each of the bot's, it and its edits.
    gone: set = field(default_factory=set)  # The ids of people who have left.
    typing_until: float = 0
    refusal: Refusal | None = None  # Of all that is sent to it.


class Api:
    """Hold `changed` to use it."""

    def __init__(self, token=None):
        self.token = token or f"{7 * 10**9 + secrets.randbelow(10**9)}:{secrets.token_urlsafe(26)}"
        self.user = {"id": int(self.token.split(":")[0]), "is_bot": True}
        self.user |= {"first_name": "Cubby", "username": "Cubby_Test_Bot"}
        self.changed = threading.Condition()
        self.privacy = False
        self.webhook = ""
        self.updates = []  # (id, JSON), until they are confirmed.
        self.next_update = 500_000_000
        self.allowed = []
        self.poll = None  # Stands for the long poll that waits.
        self.rooms = {}
        self.files = {}  # By their ids: (path, bytes).
        self.presses = set()  # Those that have not been acknowledged.
        self.calls = []  # (method, fields), also of those that were refused.
        self.faults = []
        self.before = {}  # By method: a function of the fields, which may refuse or give a result.
        self.flood = None  # (seconds, the list of what came of it)
        self.flood_chat, self.flood_until = None, 0

    def call(self, method, fields):
        with self.changed:
            self.require(method in METHODS, f"method {method} not found")
            for name, value in fields.items():
                kind = METHODS[method].get(name)
                self.require(kind, f"{method} has no field {name}")
                if isinstance(value, str) and kind is not str:
                    fields[name] = value = json.loads(value)
                self.require(type(value) is kind, f"{name} is no {kind.__name__}")
            self.calls.append((method, fields))
            if method in self.before and (result := self.before[method](fields)) is not None:
                return result
            if method in WRITES:
                self.check_flood(fields["chat_id"])
            return getattr(self, re.sub("([A-Z])", r"_\1", method).lower())(**fields)

    def require(self, holds, words):
        if not holds:
            self.faults.append(words)
            raise bad(words)

    def check_flood(self, chat_id):
        if not self.flood:
            return
        seconds, events = self.flood
        if not events:
            self.flood_chat, self.flood_until = chat_id, time.monotonic() + seconds
        elif chat_id != self.flood_chat or time.monotonic() >= self.flood_until:
            return
        events.append("early" if events else "refused")
        raise Refusal(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)

    def push(self, kind, content):
        """`content` may be bytes, which need not be JSON."""
        if not self.allowed or kind in self.allowed:
            body = content if isinstance(content, bytes) else json.dumps(content).encode()
            whole = b'{"update_id":%d,\n"%s":%s}' % (self.next_update, kind.encode(), body)
            self.updates.append((self.next_update, whole))
            self.next_update += 1
            self.changed.notify_all()

    def add_file(self, data, folder):
        file_id = secrets.token_urlsafe(24)
        self.files[file_id] = (f"{folder}/file_{len(self.files)}", data)
        return {"file_id": file_id, "file_unique_id": file_id[:12], "file_size": len(data)}

    def add_photo(self, data, width, height):
        small = self.add_file(b"\xff\xd8\xff a thumbnail", "photos") | {"width": 90, "height": 60}
        return [small, self.add_file(data, "photos") | {"width": width, "height": height}]

    def add_message(self, room, sender, content, thread=None, reply_to=None):
        message = {"message_id": next(room.numbers), "from": sender, "chat": room.info}
        message["date"] = int(time.time())
        earlier = room.messages.get(reply_to or thread)
        if earlier:
            message["reply_to_message"] = {
                k: earlier[k] for k in earlier.keys() - {"reply_to_message"}
            }
            thread = thread or (earlier.get("is_topic_message") and earlier["message_thread_id"])
        if thread:
            message |= {"message_thread_id": thread, "is_topic_message": True}
        elif earlier and room.info["type"] == "supergroup":
            message["message_thread_id"] = earlier.get("message_thread_id", reply_to)
        room.messages[message["message_id"]] = message = message | content
        return message

    def get_me(self):
        return self.user | {
            "can_join_groups": True,
            "can_read_all_group_messages": not self.privacy,
        }

    def get_webhook_info(self):
        waiting = len(self.updates)
        return {
            "url": self.webhook,
            "has_custom_certificate": False,
            "pending_update_count": waiting,
        }

    def get_updates(self, offset=0, limit=100, timeout=0, allowed_updates=None):
        """The real server ignores an offset that is far from its queue, but does not promise to."""
        if self.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        self.require(1 <= limit <= 100 and 0 <= timeout <= 50, "wrong limit or timeout")
        self.allowed = self.allowed if allowed_updates is None else allowed_updates
        self.updates = self.updates[offset:] if offset < 0 else self.updates
        self.updates = [one for one in self.updates if one[0] >= offset]
        if timeout and not self.updates:
            self.poll = mine = object()
            self.changed.notify_all()
            self.changed.wait_for(lambda: self.updates or self.poll is not mine, timeout)
            if self.poll not in (mine, None):
                raise Refusal(409, "Conflict: terminated by other getUpdates request")
            self.poll = None
            self.updates = [one for one in self.updates if one[0] >= offset]
        return b"[%s]" % b",".join(whole for _, whole in self.updates[:limit])

    def get_file(self, file_id):
        if file_id not in self.files:
            raise bad("invalid file_id")
        path, data = self.files[file_id]
        if len(data) > 20 * MIB:
            raise bad("file is too big")
        return {"file_id": file_id, "file_unique_id": file_id[:12], "file_path": path}

    def get_chat_member(self, chat_id, user_id):
        status = "left" if user_id in self.room_for(chat_id).gone else "member"
        return {"status": status, "user": {"id": user_id, "is_bot": False, "first_name": "User"}}

    def room_for(self, chat_id, message_thread_id=None):
        if not (room := self.rooms.get(chat_id)):
            raise bad("chat not found")
        if room.refusal:
            raise room.refusal
        root = room.messages.get(message_thread_id, {})
        if message_thread_id is not None and "forum_topic_created" not in root:
            raise bad("message thread not found")
        return room

    def post(self, content, chat_id, message_thread_id=None, reply_parameters=None, **request):
        room = self.room_for(chat_id, message_thread_id)
        self.require(units(content.get("caption", "")) <= 1024, "message caption is too long")
        reply = reply_parameters or {}
        self.require(reply.keys() <= {"message_id", "allow_sending_without_reply"}, "wrong reply")
        reply_to = reply.get("message_id")
        if reply and reply_to not in room.messages:
            if not reply.get("allow_sending_without_reply"):
                raise bad("message to be replied not found")
            reply_to = None
        message = self.add_message(room, self.user, content, message_thread_id, reply_to)
        room.requests[message["message_id"]] = [request | content]
        room.typing_until = 0
        return message

    def check_entity(self, text, entity):
        extra = {"text_link": {"url"}, "pre": {"language"}}.get(entity["type"], set())
        known = entity["type"] in MARKS and entity.keys() <= {"type", "offset", "length"} | extra
        self.require(known, f"can't parse MessageEntity {entity}")
        end = entity["offset"] + entity["length"]
        self.require(0 <= entity["offset"] < end <= units(text), f"{entity} is outside the text")
        marked(text, entity)  # It fails in the middle of a character.
        if "url" in extra and not re.match(r"(?i)https?://[^/\s]+\.[^/\s]|tg://", entity["url"]):
            raise bad(f"entity URL '{entity['url']}' is invalid: Wrong HTTP URL")

    def text_of(self, text, entities=(), link_preview_options=None, reply_markup=None):
        self.require(text.strip(), "message text is empty")
        self.require(units(text) <= 4096, "message is too long")
        self.require(len(entities) <= 100, "ENTITIES_TOO_LONG")
        for entity in entities:
            self.check_entity(text, entity)
        for row in reply_markup["inline_keyboard"] if reply_markup else ():
            for button in row:
                fits = 1 <= len(button["callback_data"].encode()) <= 64
                self.require(button["text"] and fits, "BUTTON_DATA_INVALID")
        more = {"entities": entities, "reply_markup": reply_markup}
        more["link_preview_options"] = link_preview_options
        return {"text": text.rstrip()} | {name: value for name, value in more.items() if value}

    def send_message(self, **fields):
        content = self.text_of(**{name: fields.pop(name) for name in fields.keys() & TEXT})
        return self.post(content, **fields)

    def send_photo(self, photo, caption="", **fields):
        data = photo[1]
        self.require(len(data) <= 10 * MIB, "file is too big for a photo")
        width, height = picture_size(data)
        if width + height > 10_000 or max(width, height) > 20 * min(width, height):
            raise bad("PHOTO_INVALID_DIMENSIONS")
        content = {"photo": self.add_photo(b"\xff\xd8\xff made smaller", width, height)}
        return self.post(content | ({"caption": caption} if caption else {}), data=data, **fields)

    def send_document(self, document, caption="", disable_content_type_detection=False, **fields):
        name, data = document
        if not data:
            raise bad("file must be non-empty")
        if len(data) > 50 * MIB:
            raise Refusal(413, "Request Entity Too Large")
        if data.startswith(b"GIF8") and not disable_content_type_detection:
            name, data = f"{name}.mp4", b"a video of it"
        content = {"document": self.add_file(data, "documents") | {"file_name": clean_name(name)}}
        return self.post(content | ({"caption": caption} if caption else {}), data=data, **fields)

    def own_message(self, chat_id, message_id, verb):
        room = self.room_for(chat_id)
        if message_id not in room.messages:
            raise bad(f"message to {verb} not found")
        self.require(message_id in room.requests, f"message {message_id} is not the bot's")
        return room

    def edit_message_text(self, chat_id, message_id, **fields):
        room = self.own_message(chat_id, message_id, "edit")
        content, message = self.text_of(**fields), room.messages[message_id]
        if content == {name: message[name] for name in message.keys() & TEXT}:
            raise bad("message is not modified")
        kept = {name: message[name] for name in message.keys() - TEXT}
        room.messages[message_id] = kept | content | {"edit_date": int(time.time())}
        room.requests[message_id].append(content)
        return room.messages[message_id]

    def delete_message(self, chat_id, message_id):
        del self.own_message(chat_id, message_id, "delete").messages[message_id]
        return True

    def send_chat_action(self, action, **place):
        self.require(action == "typing", "wrong parameter action in request")
        self.room_for(**place).typing_until = time.monotonic() + 5
        return True

    def answer_callback_query(self, callback_query_id, text=""):
        self.require(len(text) <= 200, "MESSAGE_TOO_LONG")
        if callback_query_id not in self.presses:
            raise bad("query is too old and response timeout expired or query ID is invalid")
        self.presses.remove(callback_query_id)
        return True

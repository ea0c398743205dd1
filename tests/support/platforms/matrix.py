"""The real Synapse on loopback, and people who talk through it as Element does.

with server(folder) as synapse:
    world = World(synapse)
    world.user(person).call("GET", "/joined_rooms")  # For what a World does not have.
"""

import json
import mimetypes
import secrets
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from html import escape
from html.parser import HTMLParser
from http.client import HTTPConnection
from urllib.parse import quote, urlencode

from tests.support.platforms import world
from tests.support.platforms.world import Chat, File, Person, Shown
from tests.support.ports import port_for
from tests.support.service import eventually

CLIENT = "/_matrix/client/v3"
PAUSE_S = 0.1  # Between two looks at a room, so that a test which polls leaves Synapse in peace.
FREE = {"per_second": 10000, "burst_count": 10000}
NO_RATE_LIMITS = {
    "rc_message": FREE,
    "rc_room_creation": FREE,
    "rc_media_create": FREE,
    "rc_joins": {"local": FREE},
    "rc_joins_per_room": FREE,
    "rc_invites": {"per_room": FREE, "per_user": FREE, "per_issuer": FREE},
}
NOTHING = {"not_types": ["*"]}


class RefusedError(Exception):
    def __init__(self, status, body):
        super().__init__(status, body)
        self.status = status


class Synapse:
    """Keywords go into its settings. A restart keeps its port and its data."""

    def __init__(self, folder, *, rate_limits=False, python=sys.executable, **settings):
        self.folder = folder
        self.python = python
        self.child = None
        self.port = port_for(self)
        self.url = f"http://127.0.0.1:{self.port}"
        listener = {"port": self.port, "bind_addresses": ["127.0.0.1"], "type": "http"}
        self.settings = {
            "server_name": "cubby.test",
            "listeners": [listener | {"resources": [{"names": ["client"]}]}],
            "database": {"name": "sqlite3", "args": {"database": "synapse.db"}},
            "media_store_path": "media",
            "signing_key_path": "signing.key",
            "log_config": "log.yaml",
            "macaroon_secret_key": "test",
            "report_stats": False,
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "rc_registration": FREE,
            "rc_login": {"address": FREE, "account": FREE},
            "bcrypt_rounds": 4,
            # These only cost time here.
            "presence": {"enabled": False},
            "stats": {"enabled": False},
            "enable_search": False,
            "thumbnail_sizes": [],
        }
        self.settings |= ({} if rate_limits else NO_RATE_LIMITS) | settings

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "signing.key").write_text(f"ed25519 a_test {'A' * 43}\n")
        (self.folder / "log.yaml").write_text("{version: 1, root: {level: WARNING}}")
        (self.folder / "synapse.yaml").write_text(json.dumps(self.settings))
        log = self.folder / "synapse.log"
        with log.open("ab") as output:
            self.child = subprocess.Popen(
                [self.python, "-m", "synapse.app.homeserver", "-c", "synapse.yaml"],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

        def answers():
            assert self.child.poll() is None, log.read_text()
            try:
                return self.request("GET", "/_matrix/client/versions")
            except OSError:
                return time.sleep(PAUSE_S)

        eventually(answers, 240)

    def stop(self):
        """As a crash does."""
        if self.child:
            self.child.kill()
            self.child.wait()

    def request(self, method, path, data=None, headers=None):
        """Gives the body. Waits as long as a rate limit says."""
        while True:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
                connection.request(method, path, data, headers or {})
                response = connection.getresponse()
                body = response.read()
            if response.status == 200:
                return body
            if response.status != 429:
                raise RefusedError(response.status, body)
            time.sleep(json.loads(body)["retry_after_ms"] / 1000)


@contextmanager
def server(folder, **options):
    """With `rate_limits=True`, it has Synapse's default limits."""
    synapse = Synapse(folder, **options)
    try:
        synapse.start()
        yield synapse
    finally:
        synapse.stop()


class User:
    """A new account, and its client."""

    def __init__(self, synapse, name):
        self.synapse = synapse
        self.name = name
        self.is_bot = False
        self.headers = {}
        stem = name.lower() if name.isascii() and name.isalnum() else "user"
        account = {"username": f"{stem}-{secrets.token_hex(3)}", "password": "password"}
        self.adopt(self.call("POST", "/register", account | {"auth": {"type": "m.login.dummy"}}))
        self.call("PUT", f"/profile/{self.id}/displayname", {"displayname": name})

    def adopt(self, login):
        self.id, self.token = login["user_id"], login["access_token"]
        self.headers = {"Authorization": f"Bearer {self.token}"}

    def log_in(self):
        """As another device."""
        who = {"identifier": {"type": "m.id.user", "user": self.id}, "password": "password"}
        self.adopt(self.call("POST", "/login", who | {"type": "m.login.password"}))

    def call(self, method, path, body=None, **query):
        words = {
            key: json.dumps(one) if isinstance(one, dict) else one
            for key, one in query.items()
            if one is not None
        }
        data = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        target = f"{CLIENT}{quote(path)}?{urlencode(words)}"
        return json.loads(self.synapse.request(method, target, data, self.headers))

    def send(self, room, content, kind="m.room.message"):
        path = f"/rooms/{room}/send/{kind}/{secrets.token_hex(8)}"
        return self.call("PUT", path, content)["event_id"]

    def upload(self, data, media_type):
        headers = self.headers | {"Content-Type": media_type}
        reply = self.synapse.request("POST", "/_matrix/media/v3/upload", data, headers)
        return json.loads(reply)["content_uri"]

    def download(self, uri):
        path = f"/_matrix/client/v1/media/download/{uri.removeprefix('mxc://')}"
        return self.synapse.request("GET", path, None, self.headers)

    def highlights(self):
        """The events that Synapse's push rules count as mentions of this user."""
        found = self.call("GET", "/notifications", only="highlight", limit=500)["notifications"]
        return {one["event"]["event_id"] for one in found}


class Marks(HTMLParser):
    """Fails at a tag that the specification does not let a client show."""

    KINDS = (
        ("b strong", "bold"),
        ("i em", "italic"),
        ("s del", "strike"),
        ("code", "code"),
        ("pre", "code_block"),
        ("a", "link"),
        ("blockquote", "quote"),
        ("h1 h2 h3 h4 h5 h6 p ul ol li sup sub u hr br div span img details summary", None),
        ("table thead tbody tr th td caption", None),
    )

    def __init__(self, html):
        super().__init__()
        self.kinds = {tag: kind for tags, kind in self.KINDS for tag in tags.split()}
        self.text, self.open, self.found = "", [], []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, _attributes):
        assert tag in self.kinds, f"a client drops <{tag}>"
        if self.kinds[tag]:
            self.open.append((tag, len(self.text)))

    def handle_endtag(self, tag):
        if self.kinds[tag]:
            opened, start = self.open.pop()
            assert opened == tag
            if tag != "code" or all(outer != "pre" for outer, _ in self.open):
                self.found.append((self.kinds[tag], self.text[start:].strip("\n")))

    def handle_data(self, data):
        self.text += data


@dataclass
class Room:
    """What the room's first member has read."""

    members: list[User]
    lock: threading.RLock = field(default_factory=threading.RLock)
    events: list[dict] = field(default_factory=list)
    shown: dict[str, Shown] = field(default_factory=dict)
    bot_membership: str = "invite"
    read_to: str | None = None
    woken_at: str | None = None
    typing_at: str | None = None
    typing: bool = False
    looked_at: float = 0


class World(world.World):
    type = "matrix"
    has = frozenset({"threads", "edits", "marks", "replay", "keys", "history", "bots"})
    has |= {"corrections", "deletions"}

    def __init__(self, synapse):
        self.synapse = synapse
        self.url = synapse.url
        self.bot = User(synapse, "Cubby")
        self.bot_id = self.bot.id
        self.users, self.rooms, self.senders = {}, {}, {}
        self.bystander = None

    @property
    def token(self):
        return self.bot.token

    def user(self, person):
        return self.users[person.id]

    def person(self, name, bot=False):
        user = User(self.synapse, name)
        user.is_bot = bot
        self.users[user.id] = user
        return Person(user.id, name)

    def private(self, person, **options):
        """Keywords go to /createRoom."""
        request = {"preset": "trusted_private_chat", "is_direct": True, "invite": [self.bot_id]}
        room = self.user(person).call("POST", "/createRoom", request | options)["room_id"]
        return self.watch(room, person)

    def watch(self, room, person):
        """A private room that the person is in already."""
        self.rooms[room] = Room([self.user(person)])
        return Chat(room, group=False)

    def group(self, *people, invite_bot=True, **options):
        """It has one more member, who never speaks. Anybody there may notify the whole room."""
        self.bystander = self.bystander or User(self.synapse, "bystander")
        first, *others = members = [*map(self.user, people), self.bystander]
        levels = {"notifications": {"room": 0}, "invite": 0}
        request = {"preset": "public_chat", "power_level_content_override": levels}
        room = first.call("POST", "/createRoom", request | options)["room_id"]
        for member in others:
            member.call("POST", f"/join/{room}", {})
        if invite_bot:
            first.call("POST", f"/rooms/{room}/invite", {"user_id": self.bot_id})
        self.rooms[room] = Room(members)
        return Chat(room, group=True)

    def thread(self, chat, person):
        """Its root is a notice, which starts no turn in a private chat either."""
        return self.user(person).send(chat.id, {"msgtype": "m.notice", "body": "A new topic"})

    def membership(self, chat):
        """The bot's: "invite", "join", or "leave" if it has declined."""
        return self._read(chat).bot_membership

    def say(
        self, chat, person, text="", *, file=None, mention=False, reply_to=None, thread=None,
        album=None,
    ):  # fmt: skip
        """Until it has joined, the bot hears only who invited it. A test is quicker than people
        are, so before anybody else speaks, an open invitation is accepted for the bot."""
        del album
        user, room = self.user(person), self.rooms[chat.id]
        is_open = user is not room.members[0] and room.bot_membership == "invite"
        if is_open and self.membership(chat) == "invite":
            self.bot.call("POST", f"/join/{chat.id}", {})
        content = {"msgtype": "m.notice" if user.is_bot else "m.text", "body": text}
        mentioned = {self.senders.get(reply_to, user.id)} - {user.id}
        if mention:
            mentioned.add(self.bot_id)
            pill = f'<a href="https://matrix.to/#/{self.bot_id}">{self.bot.name}</a>'
            content["body"] = f"{self.bot.name}: {text}"
            content["format"] = "org.matrix.custom.html"
            content["formatted_body"] = f"{pill}: {escape(text)}"
        content["m.mentions"] = {"user_ids": sorted(mentioned)} if mentioned else {}
        if file:
            media_type = mimetypes.guess_type(file.name)[0] or "application/octet-stream"
            content["msgtype"] = "m.image" if file.picture else "m.file"
            content["body"] = content["body"] or file.name
            content["filename"] = file.name
            content["url"] = user.upload(file.data, media_type)
            content["info"] = {"mimetype": media_type, "size": len(file.data)}
            if file.voice:
                content |= {"msgtype": "m.audio", "org.matrix.msc3245.voice": {}}
        if reply_to or thread:
            relation = content["m.relates_to"] = {"m.in_reply_to": {"event_id": reply_to or thread}}
            if thread:
                relation.update(rel_type="m.thread", event_id=thread, is_falling_back=not reply_to)
        sent = user.send(chat.id, content)
        self.senders[sent] = user.id
        return sent

    def correct(self, chat, person, message, text, *, mention=False):
        new = {"msgtype": "m.text", "body": f"{self.bot.name}: {text}" if mention else text}
        edit = {"m.relates_to": {"rel_type": "m.replace", "event_id": message}}
        self.user(person).send(chat.id, new | edit | {"body": f"* {text}", "m.new_content": new})

    def delete(self, chat, person, message):
        path = f"/rooms/{chat.id}/redact/{message}/{secrets.token_hex(8)}"
        self.user(person).call("PUT", path, {})

    def answer(self, chat, person, question, agree):
        words = "yes" if agree else "no"
        self.say(chat, person, words, reply_to=question.id, thread=question.thread)

    def _fold(self, room, event):
        """Gives the message that one of the bot's events makes or edits."""
        content = event["content"]
        relation = content.get("m.relates_to", {})
        if relation.get("rel_type") == "m.replace":
            before = room.shown[relation["event_id"]]
            shown = replace(before, earlier=[*before.earlier, before.text])
            content = content["m.new_content"]
        else:
            shown = Shown(event["event_id"], thread=relation.get("event_id"))
            if not relation.get("is_falling_back"):
                shown.reply_to = relation.get("m.in_reply_to", {}).get("event_id")
        if "url" in content:
            data = room.members[0].download(content["url"])
            shown.file = File(content["filename"], data, content["msgtype"] == "m.image")
        else:
            shown.text = content["body"]
            shown.marks = Marks(content.get("formatted_body", "")).found
        self.senders[shown.id] = self.bot_id
        room.shown[shown.id] = shown
        return shown

    def _take(self, room, events):
        highlights = None
        for event in events:
            if event.get("state_key") == self.bot_id:
                room.bot_membership = event["content"]["membership"]
            elif event["type"] == "m.room.redaction":
                room.shown.pop(event.get("redacts"), None)
            elif event["sender"] == self.bot_id and "msgtype" in event["content"]:
                relation = event["content"].get("m.relates_to", {})
                if (
                    relation.get("rel_type") == "m.replace"
                    and relation["event_id"] not in room.shown
                ):
                    continue  # It edits a message that has been removed.
                highlights = highlights or {user: user.highlights() for user in room.members}
                shown = self._fold(room, event)
                shown.notified = shown.notified | {
                    "everybody" if user is self.bystander else user.id
                    for user, ids in highlights.items()
                    if event["event_id"] in ids
                }
        room.events += events

    def _read(self, chat):
        room = self.rooms[chat.id]
        kinds = {"types": ["m.room.message", "m.room.member", "m.room.redaction"]}
        with room.lock:
            while True:
                query = {"dir": "f", "from": room.read_to, "limit": 100, "filter": kinds}
                page = room.members[0].call("GET", f"/rooms/{chat.id}/messages", **query)
                self._take(room, page["chunk"])
                room.read_to = page.get("end", room.read_to)
                if len(page["chunk"]) < query["limit"]:
                    return room

    def _sync(self, chat, since, timeout_s, timeline, ephemeral):
        parts = {"timeline": timeline, "ephemeral": ephemeral}
        parts |= {"rooms": [chat.id], "state": NOTHING, "account_data": NOTHING}
        wanted = {"room": parts, "presence": NOTHING, "account_data": NOTHING}
        query = {"since": since, "timeout": int(timeout_s * 1000), "filter": wanted}
        return self.rooms[chat.id].members[0].call("GET", "/sync", **query)

    def _pause(self, chat):
        room = self.rooms[chat.id]
        time.sleep(max(0, room.looked_at + PAUSE_S - time.monotonic()))
        room.looked_at = time.monotonic()
        return room

    def events(self, chat):
        """Everybody's messages and memberships, as Synapse gives them. An edit is an event."""
        with self._pause(chat).lock:
            return list(self._read(chat).events)

    def shown(self, chat):
        with self._pause(chat).lock:
            return list(self._read(chat).shown.values())

    def wait(self, chat, test, timeout=60):
        """Sleeps in /sync until the bot has sent something."""
        deadline, room = time.monotonic() + timeout, self.rooms[chat.id]
        news = {"senders": [self.bot_id], "limit": 1}
        while True:
            since = room.woken_at
            with room.lock:
                shown = list(self._read(chat).shown.values())
            if found := next((one for one in shown if not one.is_draft and test(one)), None):
                return found
            left = deadline - time.monotonic()
            assert left > 0, f"gave up waiting, with {shown}"[:4000]
            room.woken_at = self._sync(chat, since, min(left, 5), news, NOTHING)["next_batch"]

    def typing(self, chat):
        room = self._pause(chat)
        with room.lock:
            reply = self._sync(chat, room.typing_at, 0, NOTHING, {"types": ["m.typing"]})
            room.typing_at = reply["next_batch"]
            news = reply.get("rooms", {}).get("join", {}).get(chat.id, {})
            for event in news.get("ephemeral", {}).get("events", []):
                room.typing = self.bot_id in event["content"]["user_ids"]
            return room.typing

    def close(self):
        """Synapse itself has refused whatever it did not understand."""

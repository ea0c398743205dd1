"""People on QQ, around a fake NapCat. A test of OneBot's own can reach that as `world.napcat`."""

import itertools
import time
from contextlib import nullcontext

from tests.support.platforms import world
from tests.support.platforms.napcat import ROBOTS, NapCat, segment
from tests.support.platforms.world import Chat, File, Person, Shown


def server(_folder):
    """A NapCat serves one login, so each world starts its own. This gives its options."""
    return nullcontext({})


FIRST_NUMBER = 1357924001  # So long that a search finds it in no digest or message id by chance.


def peer_of(chat):
    return "group" if chat.group else "private", int(chat.id.removeprefix("group-"))


class World(world.World):
    type = "onebot"
    has = frozenset({"history", "bots", "deletions"})

    def __init__(self, options):
        self.napcat = NapCat(**options)
        self.url = f"ws://127.0.0.1:{self.napcat.port}"
        self.token, self.bot_id = self.napcat.token, str(self.napcat.number)
        # The first group has the first person's number, as may happen on QQ.
        self.people, self.groups = itertools.count(FIRST_NUMBER), itertools.count(FIRST_NUMBER)

    def person(self, name, bot=False):
        number = next(self.people) + (ROBOTS[1] - FIRST_NUMBER if bot else 0)
        self.napcat.names[number] = name
        return Person(str(number), name)

    def private(self, person):
        return Chat(person.id, False)

    def group(self, *people):
        number = next(self.groups)
        self.napcat.groups[number] = {self.napcat.number} | {int(each.id) for each in people}
        return Chat(f"group-{number}", True)

    def thread(self, chat, person):
        raise NotImplementedError

    def post(self, chat, person, *segments, **fields):
        return str(self.napcat.post(peer_of(chat), int(person.id), list(segments), **fields).id)

    def say(
        self, chat, person, text="", *, file=None, mention=False, reply_to=None, thread=None,
        album=None,
    ):  # fmt: skip
        """A picture can be in a message with words. Any other file is a message of its own."""
        assert not thread
        del album
        words = [segment("reply", id=reply_to)] if reply_to else []
        if mention and chat.group:
            words.append(segment("at", qq=self.bot_id))
            text = f" {text}"
        words += [segment("text", text=text)] if text else []
        if not file:
            return self.post(chat, person, *words)
        if file.picture:
            picture = self.napcat.file_segment("image", file.name, file.data, sub_type=0)
            return self.post(chat, person, *words, picture)
        kind, name = ("record", "a.amr") if file.voice else ("file", file.name)
        posted = self.post(chat, person, self.napcat.file_segment(kind, name, file.data))
        if words:
            self.post(chat, person, *words)
        return posted

    def delete(self, chat, person, message):
        who = {"user_id": int(person.id), "message_id": int(message)}
        where = {"group_id": peer_of(chat)[1], "operator_id": int(person.id)} if chat.group else {}
        kind = "group_recall" if chat.group else "friend_recall"
        self.napcat.emit(self.napcat.event("notice", notice_type=kind, **who, **where))

    def answer(self, chat, person, question, agree):
        self.say(chat, person, "yes" if agree else "no", reply_to=question.id, mention=True)

    def view(self, message):
        """A picture's name is the summary, which QQ shows in its place in a list of chats."""
        shown = Shown(str(message.id))
        for each in message.segments:
            kind, data = each["type"], each["data"]
            if kind == "reply":
                shown.reply_to = data["id"]
                shown.notified.add(str(self.napcat.by_id[int(data["id"])].sender))
            elif kind == "at":
                shown.notified.add("everybody" if data["qq"] == "all" else data["qq"])
            elif kind == "text":
                shown.text += data["text"]
            else:
                name = data["summary" if kind == "image" else "file"]
                shown.file = File(name, self.napcat.blobs[each["blob"]], kind == "image")
        if any(each["type"] == "at" for each in message.segments):
            shown.text = shown.text.removeprefix(" ")
        return shown

    def shown(self, chat):
        own = peer_of(chat), self.napcat.number, False
        with self.napcat.lock:
            messages = self.napcat.messages
            return [self.view(one) for one in messages if (one.peer, one.sender, one.failed) == own]

    def typing(self, chat):
        return time.monotonic() < self.napcat.typing_until.get(peer_of(chat), 0)

    def close(self):
        self.napcat.close()
        assert not self.napcat.faults

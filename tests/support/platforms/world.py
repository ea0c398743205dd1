"""A chat platform with people on it, as the tests of `cubby bot` see every platform.

member = world.person("member")
chat = world.private(member)
with Bot(cubby, model, world.entry(allow=[member.id])):
    world.say(chat, member, "Hello")
    assert world.wait_text(chat, "Hi").reply_to is None
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from tests.support.service import eventually


@dataclass
class Person:
    id: str  # As `allow` names them.
    name: str


@dataclass
class Chat:
    id: str  # As `allow` names it.
    group: bool


@dataclass
class File:
    name: str
    data: bytes
    picture: bool = False  # It is sent, or shown, as a picture.
    voice: bool = False  # It is sent as a voice note.


@dataclass
class Shown:
    """One of the bot's messages, as a person sees it now."""

    id: str
    text: str = ""  # Without marks, and without a mention of whom it answers.
    file: File | None = None
    thread: str | None = None
    reply_to: str | None = None
    marks: list[tuple[str, str]] = field(default_factory=list)  # ("bold", "its words")
    notified: set[str] = field(default_factory=set)  # People's ids, or "everybody".
    earlier: list[str] = field(default_factory=list)  # Its text before each edit.

    @property
    def is_draft(self):
        """A growing answer or a progress line, which any turn may show if the machine is slow."""
        return self.text.endswith(" …")


class World(ABC):
    """One bot's account, on a server that the test started. Any thread may use it."""

    type: str  # As in the bot's file.
    url: str  # Where the server is. A relay's address may stand in its place in `entry`.
    token: str
    bot_id: str

    # Some of: threads, edits, albums, buttons, marks, replay (of what came while the bot was away),
    # keys (a repeated send arrives once), history (which the bot can read), flood_wait, bots,
    # corrections and deletions (of which the bot is told, when people make them).
    has: frozenset[str]

    def entry(self, **keys):
        """This account, as an item of `platforms` in the bot's file."""
        return {"type": self.type, "url": self.url, "token": self.token} | keys

    @abstractmethod
    def person(self, name, bot=False) -> Person:
        """Somebody new. With `bot`, what they say is marked as a bot's."""

    @abstractmethod
    def private(self, person) -> Chat:
        """The bot need not be running. Where it must be invited, this does not wait for it."""

    @abstractmethod
    def group(self, *people) -> Chat:
        """The first of them adds the bot."""

    @abstractmethod
    def thread(self, chat, person) -> str:
        """Opens a thread or topic."""

    @abstractmethod
    def say(
        self, chat, person, text="", *, file=None, mention=False, reply_to=None, thread=None,
        album=None,
    ) -> str:  # fmt: skip
        """Sends as the platform's own app would, and gives the id of the message (with the file).

        Where a file cannot have a caption, the text follows it. Messages with one `album` are
        sent as one, where the platform has that.
        """

    @abstractmethod
    def answer(self, chat, person, question: Shown, agree):
        """Presses the question's button or, where there is none, replies yes or no."""

    @abstractmethod
    def shown(self, chat) -> list[Shown]:
        """The bot's messages in the chat and its threads, oldest first, less those it removed."""

    @abstractmethod
    def typing(self, chat) -> bool:
        """Whether a person would see the bot typing."""

    @abstractmethod
    def close(self):
        """Fails if the bot made a request that the real platform would not understand."""

    def flood_wait(self, seconds):
        """With `flood_wait` in `has`: the bot's next message, edit or removal is refused, and it is
        told to wait so long. Gives a list, which gets "refused" then, and "early" for each further
        one for that chat that comes before that time has passed."""
        raise NotImplementedError

    def shorten_flood_wait(self, seconds):
        """For a test that moves the bot's clock by as much."""
        raise NotImplementedError

    def correct(self, chat, person, message, text, *, mention=False):
        """With `corrections` in `has`: the person edits a message of theirs."""
        raise NotImplementedError

    def delete(self, chat, person, message):
        """With `deletions` in `has`: the person deletes a message of theirs."""
        raise NotImplementedError

    def replies(self, chat):
        """What is shown, but for drafts."""
        return [shown for shown in self.shown(chat) if not shown.is_draft]

    def wait(self, chat, test, timeout=60):
        return eventually(lambda: next(filter(test, self.replies(chat)), None), timeout)

    def wait_text(self, chat, part):
        return self.wait(chat, lambda shown: part in shown.text)

    def wait_file(self, chat, name):
        return self.wait(chat, lambda shown: shown.file and shown.file.name == name)

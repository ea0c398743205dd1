"""One turn of `cubby bot` with one fault, and the promise that must hold after it."""

import re
import socket
import sqlite3
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress

from tests.support.bot import Bot
from tests.support.clock import preloading
from tests.support.model_server import ModelServer, Raw, Reply, call, event
from tests.support.platforms.world import File
from tests.support.relay import Relay
from tests.support.service import eventually

FAULTS = ("kill", "stop", "cut")
WAIT_S = 120
DATA = bytes(range(256)) * 1200
COMMAND = "echo ran >>ran; cp inbox/in.txt out.bin; until [ -e go ]; do sleep 0.05; done"
BEGINNING, END = "Here is the copy, as the first words say, ", "and so ends the answer."
NOTICE = 'Cubby was stopped before it answered the file "in.txt". '
FOLLOW_UP, LAST = "Once more", "That is all."

# What a message on the wire is about. The first pattern that it holds counts.
TOPICS = {"Working.* …": "progress", " …": "draft", END: "answer", "out.bin": "file"}


def name_of(passage):
    """Such as "before PUT rooms send draft". Ids, keys and tokens are left out."""
    asked = passage.request.name.partition("?")[0] if passage.request else "event"
    words = re.findall(r"(?<![^ /])(?!client/)[A-Za-z][A-Za-z_]{2,22}(?![^ /])", asked)
    said = (passage.request or passage).body.decode(errors="ignore")
    words += [topic for pattern, topic in TOPICS.items() if re.search(pattern, said)][:1]
    if {"sync", "getUpdates", "event"} & {*words} and b"in.txt" in passage.body:
        words.append("message")
    return " ".join(["after" if passage.moment == "answer" else "before", *words])


def rows(bot, sql):
    """Reads the chat database."""
    address = f"file:{bot.state}/chat/chat.db?mode=ro"
    with closing(sqlite3.connect(address, uri=True, timeout=WAIT_S)) as database:
        return database.execute(sql).fetchall()


class Trial:
    """A person sends a file. The model runs a command, exports a copy and writes an answer.

    With `slow`, the command lasts until a progress line shows. The fault strikes at the first
    step that matches the pattern `step`. Steps are named like "after commit insert-outbox#1".
    `play` gives what became of the message, or fails.
    """

    def __init__(self, cubby, world, fault=None, step=None, slow=True):
        self.cubby, self.world, self.fault, self.step = cubby, world, fault, step
        self.slow = slow and "edits" in world.has
        self.person = world.person("member")
        self.chat = world.private(self.person)
        self.lock, self.counts, self.steps = threading.Lock(), Counter(), []
        self.armed = self.struck = self.restarted = self.stored = self.accepted = False
        self.turns = 0
        self.bot = self.relay = None

    def reach(self, name):
        """The bot is at a step, and that thread of it waits. False if it must not go on."""
        with self.lock:
            self.counts[name] += self.armed
            self.steps += [step := f"{name}#{self.counts[name]}"] * self.armed
            if not self.armed or self.struck or not re.fullmatch(self.step or "", step):
                return True
            if self.fault == "kill":
                self.bot.kill()
            if self.fault == "stop":
                self.bot.child.terminate()
            else:
                self.relay.cut()
            self.struck = True
            return self.fault == "stop"

    def follow_commits(self, listener):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as peer, peer.makefile() as lines:
                    name = lines.readline().strip()
                    if self.armed and name.startswith("after"):
                        self.accepted |= bool(
                            rows(self.bot, "SELECT 1 FROM outbox WHERE spool NOT NULL")
                        )
                        self.stored |= "insert-inbox" in name
                    self.reach(name)

    def has_shown(self, topic):
        return self.struck or any(re.match(f"after .* {topic}#", step) for step in self.steps)

    def grow(self):
        yield event({"role": "assistant", "content": BEGINNING})
        if self.slow:
            eventually(lambda: self.has_shown("draft"), WAIT_S)
        self.reach("during model answer")
        yield event({"content": END}, "stop") + b"data: [DONE]\n\n"

    def answer(self, body):
        messages = body["messages"]
        asked = max(i for i, message in enumerate(messages) if message["role"] == "user")
        if FOLLOW_UP in str(messages[asked]):
            return LAST
        done = sum(message["role"] == "tool" for message in messages[asked:])
        self.turns += done == 0
        self.reach("before model call")
        if done == 0:
            return Reply(calls=[call("exec", command=COMMAND, timeout_sec=WAIT_S)])
        if done == 1:
            return Reply(calls=[call("export_box_files", paths=["/workspace/out.bin"])])
        return Raw(self.grow())

    def in_box(self, name):
        return list(self.bot.state.glob(f"boxes/*/workspace/{name}"))

    def is_over(self):
        """Meanwhile it lets the command end, and starts a bot that was killed, as systemd would."""
        time.sleep(0.05)  # Many trials look at once, and each look opens the database.
        for path in self.in_box("ran") if not self.slow or self.has_shown("progress") else ():
            path.with_name("go").touch()
        with self.lock:
            struck = self.struck
        if struck and self.fault != "cut" and not self.restarted:
            assert self.bot.child.wait(WAIT_S) == (-9 if self.fault == "kill" else 0)
            self.restarted = bool(self.bot.start())
        if "replay" in self.world.has or not struck:
            if not self.stored:
                return False
        elif self.bot.log.count(" is listening") < 2:
            return False
        waiting = "SELECT 1 FROM inbox WHERE state <> 'done' UNION SELECT 1 FROM outbox"
        return not rows(self.bot, waiting)

    def finish(self):
        """A later turn that is answered shows that nothing more will come of the first."""
        eventually(self.is_over, WAIT_S)
        with self.lock:
            self.armed = False
        eventually(self.is_over, WAIT_S)
        self.world.say(self.chat, self.person, FOLLOW_UP)
        self.world.wait(self.chat, lambda shown: LAST in shown.text, WAIT_S)
        eventually(self.is_over, WAIT_S)
        eventually(lambda: not self.world.typing(self.chat), WAIT_S)

    def check(self):
        shown = self.world.shown(self.chat)
        whole = [one for one in shown if not one.is_draft]
        answers = [one for one in whole if one.text == BEGINNING + END]
        notices = [one for one in whole if NOTICE in one.text]
        files = [one.file for one in whole if one.file]
        seen = [one.file.name if one.file else one.text for one in shown]
        assert len(whole) == len(answers + notices + files) + 1, f"something else came: {seen}"
        assert bool(answers) + bool(notices) == self.stored, f"not one turn or notice: {seen}"
        assert not notices or self.fault != "cut", "a cut connection ended the turn"
        assert self.turns <= 1, "the turn ran again"
        assert all(path.read_text() == "ran\n" for path in self.in_box("ran")), "it ran again"
        assert bool(files) == self.accepted >= bool(answers), f"the file is lost: {seen}"
        assert all(file == File("out.bin", DATA) for file in files), "the file is damaged"
        doubles = sum(max(len(kind) - 1, 0) for kind in (answers, notices, files))
        can_tell = bool({"keys", "history"} & self.world.has)
        assert doubles <= (self.struck and not can_tell), f"something came twice: {seen}"
        assert not list((self.bot.state / "chat/spool").iterdir()), "the spool is not empty"
        drafts = len(shown) - len(whole)
        assert not drafts or (self.struck and "keys" not in self.world.has), f"a draft: {seen}"
        assert not (drafts and shown[-2].is_draft), f"no word follows a draft: {seen}"
        fate = "answered" if answers else "told" if notices else "never stored"
        return fate + ", with a double" * doubles + ", with a draft left" * bool(drafts)

    def play(self):
        with ExitStack() as stack:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            stack.callback(listener.shutdown, socket.SHUT_RDWR)
            threading.Thread(target=self.follow_commits, args=(listener,), daemon=True).start()
            model = stack.enter_context(ModelServer(self.answer))
            self.relay = Relay(self.world.url, lambda passage: self.reach(name_of(passage)))
            stack.enter_context(self.relay)
            env = preloading(self.cubby, "commit_steps")
            env["COMMIT_PORT"] = str(listener.getsockname()[1])
            entry = self.world.entry(url=self.relay.url, allow=[self.person.id])
            self.bot = Bot(self.cubby, model, entry, env=env, gather_seconds=0)
            stack.enter_context(self.bot)
            self.armed = True
            self.world.say(self.chat, self.person, file=File("in.txt", DATA))
            self.finish()
        return self.check()

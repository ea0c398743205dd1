"""Voice notes, with a speech server that hears what a file spells. tests/speech has a real one."""

import json
import threading
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.bot import Bot
from tests.support.platforms.world import File

KEY = "speech-key-5f1c"


class Listener(BaseHTTPRequestHandler):
    def do_POST(self):
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        form = message_from_bytes(head + self.rfile.read(int(self.headers["Content-Length"])))
        parts = {one.get_param("name", header="content-disposition"): one for one in form.walk()}
        sound = parts["file"].get_payload(decode=True)
        self.server.heard.append((parts["file"].get_filename(), sound))
        assert (self.path, parts["model"].get_payload()) == ("/v1/audio/transcriptions", "tiny")
        fails = b"break" in sound or self.headers["Authorization"] != f"Bearer {KEY}"
        said = (
            {"error": f"inner words {KEY}"} if fails else {"text": sound.decode("utf-8", "replace")}
        )
        self.send_response(500 if fails else 200)
        self.end_headers()
        self.wfile.write(json.dumps(said).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def speech():
    with ThreadingHTTPServer(("127.0.0.1", 0), Listener) as server:
        server.heard = []
        url = f"http://127.0.0.1:{server.server_port}/v1/"
        server.keys = {"url": url, "name": "tiny", "key": KEY}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def note(words):
    return File("Voice message.ogg", words.encode(), voice=True)


def test_a_voice_note_is_its_text_and_its_file_is_kept(cubby, world, model, speech):
    member = world.person("member")
    chat = world.private(member)
    with Bot(cubby, model, world.entry(allow=[member.id]), speech=speech.keys, gather_seconds=0):
        world.say(chat, member, file=note("<<run cat inbox/* | rev>> 你好"))
        world.wait_text(chat, "xobni tac nur")
    assert "[Voice note, transcribed] <<run" in str(model.requests[0])
    converted = ("voice.mp3", b" mp3") if world.type == "onebot" else ("voice.ogg", b"")
    assert speech.heard == [
        (converted[0], note("<<run cat inbox/* | rev>> 你好").data + converted[1])
    ]


@pytest.mark.on("matrix")
def test_in_a_group_only_what_is_meant_for_the_bot_is_heard(cubby, world, model, speech):
    first, second = world.person("first"), world.person("second")
    chat = world.group(first, second)
    with Bot(cubby, model, world.entry(allow=["*"]), speech=speech.keys, gather_seconds=0) as bot:
        theirs = world.say(chat, second, file=note("We meet at noon"))
        song = File("song.mp3", b"la la")
        world.say(chat, first, "<<say It is a song>>", file=song, mention=True)
        world.wait_text(chat, "It is a song")
        assert speech.heard == []

        world.say(chat, first, "<<say They said noon>>", mention=True, reply_to=theirs)
        answer = world.wait_text(chat, "They said noon")
        last = str(model.requests[-1]["messages"][-1]["content"])
        assert "We meet at noon" in last[last.rindex("<chat:quote") : last.rindex("</chat:quote")]

        world.say(chat, first, file=note("<<say Heard in a reply>>"), reply_to=answer.id)
        world.wait_text(chat, "Heard in a reply")

        world.say(chat, second, file=note("break"), reply_to=answer.id)
        world.wait_text(
            chat, "I could not listen to a voice note, because the speech server failed"
        )
        world.say(chat, second, "<<say Still here>>", mention=True)
        world.wait_text(chat, "Still here")
        assert model.saw("Voice note that you cannot hear")
        assert "inner words" in bot.log and KEY not in bot.log
        assert "inner words" not in str(world.shown(chat)) + str(model.requests)


@pytest.mark.on("telegram")
def test_check_tries_the_speech_server(cubby, world, model, speech):
    bot = Bot(cubby, model, world.entry())
    for key, line in ((KEY, "ok     speech"), ("wrong", "failed speech")):
        bot.file.write_text(json.dumps(bot.config | {"speech": speech.keys | {"key": key}}))
        assert line in cubby.run("bot", "check", *bot.flags, check=False).stdout
    assert speech.heard[0][1].startswith(b"RIFF")

"""Spoken words go from a real Matrix server, through the bot, to Hugging Face's Whisper server."""

import os
import subprocess
import urllib.request
from contextlib import closing, suppress

import pytest

from tests.support.bot import Bot
from tests.support.model_server import ModelServer
from tests.support.platforms import matrix
from tests.support.platforms.world import File
from tests.support.service import eventually

PORT = 8765  # The network namespace is this run's own.


def is_up():
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{PORT}/health", timeout=5):
        return True


@pytest.fixture
def whisper():
    command = [f"{os.environ['CUBBY_SPEECH']}/bin/transformers", "serve", "--host", "127.0.0.1"]
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with subprocess.Popen([*command, "--port", str(PORT)], env=env) as server:
        try:
            eventually(lambda: is_up() or server.poll() is not None, 300)
            yield {"url": f"http://127.0.0.1:{PORT}/v1", "name": "openai/whisper-tiny"}
        finally:
            server.kill()


def spoken(words):
    """Opus in Ogg, as Element and Telegram record."""
    wave = subprocess.check_output(["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", words])
    return subprocess.check_output(["opusenc", "--quiet", "--ignorelength", "-", "-"], input=wave)


@pytest.mark.timeout(900)
def test_the_model_reads_what_was_said(cubby, tmp_path_factory, whisper):
    with (
        matrix.server(tmp_path_factory.mktemp("matrix")) as synapse,
        closing(matrix.World(synapse)) as world,
        ModelServer(lambda _body: "Heard.") as model,
    ):
        member = world.person("member")
        chat = world.private(member)
        with Bot(cubby, model, world.entry(allow=[member.id]), speech=whisper) as bot:
            assert "ok     speech" in cubby.run("bot", "check", *bot.flags, timeout=400).stdout
            sound = spoken("Please send me the sales report on Monday morning.")
            world.say(chat, member, file=File("Voice message.ogg", sound, voice=True))
            world.wait(chat, lambda shown: "Heard." in shown.text, 200)
            asked = str(model.requests[-1]["messages"][-1]["content"])
            print(asked)
            assert "[Voice note, transcribed]" in asked
            assert "report" in asked.lower() and "monday" in asked.lower()

            world.say(chat, member, file=File("Voice message.ogg", b"no sound", voice=True))
            world.wait_text(chat, "I could not listen to a voice note")

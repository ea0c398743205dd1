"""Files on Telegram, both ways."""

import hashlib
import random

import pytest

from tests.peers.bot.telegram_kit import ask, obey, png, refusing
from tests.support.bot import Bot
from tests.support.model_server import ModelServer
from tests.support.platforms.telegram_api import MIB, Refusal
from tests.support.platforms.world import File

pytestmark = pytest.mark.on("telegram")


@pytest.fixture
def member(world):
    return world.person("member")


@pytest.fixture
def chat(cubby, world, member):
    entry = world.entry(allow=["*"])
    with ModelServer(obey) as model, Bot(cubby, model, entry, gather_seconds=0):
        yield world.private(member)


def test_names_and_pictures_arrive_whole(world, member, chat):
    sent = {
        "销售 100%25 (1);a=b.csv": random.randbytes(300_000),
        "chart.png": png(40, 30),
        "long.png": png(1, 300),
        "moving.gif": b"GIF89a" + bytes(20),
    }
    for number, (name, data) in enumerate(sent.items()):
        world.say(chat, member, f"<<say got {number}>>", file=File(name, data))
        world.wait_text(chat, f"got {number}")

    # The picture is not shown again when its file must wait.
    refusals = iter([None, Refusal(429, "Too Many Requests", retry_after=1)])
    world.api.before["sendDocument"] = lambda fields: refusing(next(refusals, None))(fields)
    world.say(chat, member, f"<<send {'|'.join(f'/workspace/inbox/{name}' for name in sent)}>>")
    world.wait_text(chat, "Result of send")
    files = [shown.file for shown in world.replies(chat) if shown.file]
    assert {file.name: file.data for file in files} == sent
    assert [file.picture for file in files] == [False, True, False, True]


def test_downloads_keep_to_telegrams_limit_and_its_own_paths(world, member, chat):
    photo = png(64, 64)
    command = "<<run sha256sum inbox/photo_*.jpg>>"
    world.say(chat, member, command, file=File("renamed by the app", photo, picture=True))
    world.wait_text(chat, hashlib.sha256(photo).hexdigest())

    big = File("big.bin", bytes(20 * MIB + 1))
    world.say(chat, member, "<<say too big>>", file=big)
    assert "20 MiB" in world.wait_text(chat, "big.bin").text
    world.wait_text(chat, "too big")
    assert len(world.calls("getFile")) == 1

    paths = ["../../bot1:x/getMe", "/var/lib/bot/a", "a/%2e%2e/b?c#d e", ""]
    for number, path in enumerate(paths):
        world.api.before["getFile"] = lambda _, path=path: {"file_path": path}
        ask(world, chat, member, f"tried {number}", file=File(f"{number}.txt", b"x"))
        assert world.token not in world.wait_text(chat, f"{number}.txt").text
    assert world.calls("download")[1:] == [{"path": "a/%252e%252e/b%3Fc%23d%20e"}]

    world.post(chat, member, {"dice": {"emoji": "🎲", "value": 3}})
    world.wait_text(chat, "I cannot read dice")

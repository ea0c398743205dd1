"""Files on their way in, as people send them. tests/unit/host_files_test.c has those that fail."""

import base64
import hashlib
import random
import struct
import time
import zlib

import pytest

from tests.support.bot import Bot
from tests.support.order_model import OrderModel
from tests.support.platforms.world import File


@pytest.fixture
def model():
    with OrderModel() as server:
        yield server


def png(side):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    noise = random.Random(side)
    rows = b"".join(b"\0" + noise.randbytes(3 * side) for _ in range(side))
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def digest(file):
    return hashlib.sha256(file.data).hexdigest()


def take_all(world, chat, person):
    """A command is answered at once, and only after all before it has been stored."""
    world.say(chat, person, "/help", mention=chat.group)
    world.wait_text(chat, "/new")


# Case: a file with a Chinese name arrives whole, over the network alone
def test_files_and_then_the_question_make_one_turn_also_across_a_kill(cubby, world, model):
    member = world.person("member")
    report = File("销售 报告（终）.bin", random.Random(1).randbytes(700_000))
    twin = File(report.name, b"another")
    with Bot(cubby, model, world.entry(allow=[member.id]), gather_seconds=600) as bot:
        chat = world.private(member)
        world.say(chat, member, file=report)
        take_all(world, chat, member)
        bot.kill()
        bot.start()
        world.say(chat, member, file=twin)
        world.say(chat, member, "run cd inbox && sha256sum *")
        answer = world.wait_text(chat, "result").text
    assert f"{digest(report)}  销售 报告（终）.bin" in answer
    assert f"{digest(twin)}  销售 报告（终）-2.bin" in answer
    assert len(model.requests) == 2


# Case: the last item of an album is a second late
def test_an_album_is_one_turn_though_one_item_has_the_mention(cubby, world, model):
    member = world.person("member")
    with Bot(cubby, model, world.entry(allow=[member.id]), gather_seconds=600):
        chat = world.group(member)
        take_all(world, chat, member)

        # On a slow machine the turn may have begun. Then the late item joins it.
        model.free.clear()
        world.say(chat, member, file=File("a.txt", b"a"), album=7)
        world.say(chat, member, "files", file=File("b.txt", b"b"), mention=True, album=7)
        time.sleep(1)
        world.say(chat, member, file=File("c.txt", b"c"), album=7)
        world.say(chat, member, "/usage", mention=True)
        world.wait(chat, lambda shown: "/new" not in shown.text)
        model.free.set()
        answer = world.wait_text(chat, "found")
    assert answer.text == "found a.txt b.txt c.txt"
    assert world.replies(chat)[2:] == [answer]


def test_a_picture_is_seen_and_lands_whole_and_a_large_file_is_refused(cubby, world, model):
    member = world.person("member")
    picture = File("chart.png", png(64), picture=True)
    entry = world.entry(allow=[member.id])
    with Bot(cubby, model, entry, gather_seconds=0.1, boxes={"max_file_size": "1M"}):
        chat = world.private(member)
        posted = world.say(chat, member, file=picture)
        world.wait_text(chat, "heard nothing")
        parts = model.requests[0]["messages"][-1]["content"]
        [url] = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
        assert base64.b64decode(url.partition(",")[2]) == picture.data

        world.say(chat, member, file=File("large.bin", bytes(3 << 19)))
        world.wait_text(chat, '"large.bin" has 1.5 MiB, and this bot takes no file over 1 MiB.')

        # A reply to the picture attaches it again.
        world.say(chat, member, "run sha256sum inbox/*", reply_to=posted)
        answer = world.wait_text(chat, "result").text
    assert answer.count(digest(picture)) == answer.count("inbox/") == 2
    assert "takes no file over 1 MiB" in str(model.requests[-1])


@pytest.mark.has("replay")
def test_what_came_while_it_was_away_is_gathered_too(cubby, world, model):
    member = world.person("member")
    with Bot(cubby, model, world.entry(allow=[member.id]), gather_seconds=600) as bot:
        chat = world.private(member)
        take_all(world, chat, member)
        bot.stop()
        for name in ("a.txt", "b.txt"):
            world.say(chat, member, file=File(name, b"1"))
        world.say(chat, member, "files")
        bot.start()
        assert world.wait_text(chat, "found").text == "found a.txt b.txt"
    assert len(model.requests) == 1

"""People edit and delete their messages."""

import pytest

from tests.support.bot import Bot
from tests.support.order_model import OrderModel
from tests.support.service import eventually


@pytest.fixture
def model():
    with OrderModel() as server:
        yield server


def change_while_busy(cubby, world, model, change):
    """Changes an aside, and a message that waits behind somebody else's turn.

    A bot that can hear what it missed is then killed, and must take them from its state folder.
    """
    lead, member = world.person("lead"), world.person("member")
    chat = world.group(lead, member)
    with Bot(cubby, model, world.entry(allow=["*"])) as bot:
        model.free.clear()
        world.say(chat, lead, "first", mention=True)
        eventually(lambda: model.requests)
        for words, mention in (("aside", False), ("waiting", True)):
            message = world.say(chat, member, f"old {words}", mention=mention)
            change(chat, member, message, f"new {words}", mention)
        world.say(chat, lead, "/help", mention=True)
        world.wait_text(chat, "/new")  # The bot has read that far.
        if "replay" in world.has:
            bot.kill()
            bot.start()
        model.free.set()
        world.say(chat, member, "last", mention=True)
        world.wait_text(chat, "last")
    return str(model.requests)


@pytest.mark.has("corrections")
def test_a_message_that_no_turn_has_taken_is_read_as_it_was_edited(cubby, world, model):
    def correct(chat, person, message, text, mention):
        world.correct(chat, person, message, text, mention=mention)

    asked = change_while_busy(cubby, world, model, correct)
    for words in ("aside", "waiting"):
        assert f"new {words}" in asked and f"old {words}" not in asked


@pytest.mark.has("deletions")
def test_a_message_that_no_turn_has_taken_is_gone_once_it_is_deleted(cubby, world, model):
    def delete(chat, person, message, *_):
        world.delete(chat, person, message)

    asked = change_while_busy(cubby, world, model, delete)
    for words in ("aside", "waiting"):
        assert f"old {words}" not in asked

"""What is Telegram's own, against our stand-in for its Bot API."""

import pytest

from tests.support.bot import Bot
from tests.support.model_server import ModelServer

pytestmark = pytest.mark.on("telegram")


def test_a_first_start_answers_nothing_from_before_it(cubby, world):
    member = world.person("member")
    chat = world.private(member)
    for text in ("stale one", "stale two"):
        world.say(chat, member, text)
    with ModelServer(lambda _: "Hi") as model, Bot(cubby, model, world.entry(allow=["*"])):
        world.say(chat, member, "fresh")
        world.wait_text(chat, "Hi")
    assert "fresh" in str(model.requests) and "stale" not in str(model.requests)

"""Messages that come while the bot works are answered too, and the model knows its chat."""

import threading

from tests.support.bot import Bot
from tests.support.model_server import ModelServer, Reply, call, in_order
from tests.support.service import Sleeper, eventually


def wait_until_stored(world, chat, person):
    """A chat's messages are taken in order, and a command does not wait for the turn."""
    before = len(world.replies(chat))
    world.say(chat, person, "/usage")
    eventually(lambda: len(world.replies(chat)) > before)


def answers(world, chat):
    return [one.text for one in world.replies(chat) if "model calls" not in one.text]


def test_a_second_question_does_not_cost_the_answer_to_the_first(cubby, world):
    person, go = world.person("member"), threading.Event()
    chat = world.private(person)
    script = in_order("**Paris.**", "Rome.")
    model = ModelServer(lambda body: go.wait(120) and script(body))
    with model, Bot(cubby, model, world.entry(allow=["*"]), boxes={"max_file_size": "100M"}):
        world.say(chat, person, "The capital of France?")
        eventually(lambda: model.requests)
        world.say(chat, person, "And of Italy?")
        wait_until_stored(world, chat, person)
        go.set()
        world.wait_text(chat, "Rome.")
        assert answers(world, chat) == ["Paris.", "Rome."]

    shows, size = {
        "matrix": ("Markdown, with tables", 50 << 20),
        "telegram": ("tables only up to 48 characters wide", 50_000_000),
        "onebot": ("only plain text", 100 << 20),
    }[world.type]
    prompt = model.requests[0]["messages"][0]["content"]
    assert shows in prompt and f"A file that you send may have {size} bytes." in prompt


def test_questions_during_a_long_command_are_answered_while_it_runs(cubby, world):
    person, sleeper = world.person("member"), Sleeper()
    chat = world.private(person)
    script = in_order(
        Reply("I will start it.", [call("exec", command=sleeper.command)]),
        "It is half done.",
        Reply("Nearly there.", [call("wait")]),
        Reply(calls=[call("wait", stop=True)]),
        "I have ended it.",
    )
    with ModelServer(script) as model, Bot(cubby, model, world.entry(allow=["*"])):
        world.say(chat, person, "Convert the videos")
        eventually(sleeper.pids)
        for question, answer in ("How is it going?", "half done"), ("And now?", "Nearly"):
            world.say(chat, person, question)
            world.wait_text(chat, answer)
            assert sleeper.pids()
        world.say(chat, person, "That will do")
        world.wait_text(chat, "ended")
        assert answers(world, chat) == ["It is half done.", "Nearly there.", "I have ended it."]

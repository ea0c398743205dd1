"""What holds across a kill, a lost connection and an outage. `tools/dev sweep bot` has the rest."""

import threading
from contextlib import ExitStack

import pytest

from tests.faults.bot_trial import Trial, rows
from tests.support.bot import Bot
from tests.support.clock import Clock
from tests.support.model_server import ModelServer, Reply, call
from tests.support.platforms.world import File
from tests.support.relay import Relay
from tests.support.service import eventually

WORDS = ("before", "first", "during", "later", "quiet")


def echo(body):
    said = str(body["messages"][-1]["content"])
    return "Heard " + " ".join(word for word in WORDS if f"word-{word}" in said)


def talk(world, chat, person, word):
    world.say(chat, person, f"word-{word}")
    return world.wait_text(chat, f"Heard {word}")


def texts(world, chat):
    return [shown.text for shown in world.replies(chat)]


def wait_for_log(bot, words, times=1):
    eventually(lambda: bot.log.count(words) >= times, 120)


# Case: a restart at a step of a turn neither loses a message nor answers it twice
@pytest.mark.parametrize(
    ("fault", "step", "fate"),
    [
        ("kill", "after commit insert-inbox.*", "answered"),
        ("kill", "after commit.* insert-outbox.*", "told"),
        ("kill", "after .* answer#1", "answered"),
        ("cut", "after .* file#1", "answered"),
    ],
    ids=["stored", "exported", "answered", "file-sent"],
)
def test_a_fault_in_a_turn_keeps_the_promise(cubby, world, fault, step, fate):
    trial = Trial(cubby, world, fault, step, slow=False)
    assert trial.play().startswith(fate)
    assert trial.struck


def test_the_messages_of_one_cut_turn_get_one_notice(cubby, world):
    member = world.person("member")
    chat = world.private(member)
    with (
        ModelServer(lambda _: model.closing.wait() and "Too late") as model,
        Bot(cubby, model, world.entry(allow=[member.id]), gather_seconds=60) as bot,
    ):
        world.say(chat, member, file=File("a.txt", b"a"))
        world.say(chat, member, file=File("b.txt", b"b"))
        world.say(chat, member, "Join them")
        eventually(lambda: model.requests, 120)
        bot.kill()
        bot.start()
        notice = world.wait_text(chat, 'the file "a.txt" and 2 more of your messages. Some of')
        eventually(lambda: not rows(bot, "SELECT 1 FROM outbox"), 120)
    assert world.replies(chat) == [notice]
    assert len(model.requests) == 1


def test_a_first_start_answers_nothing_old_and_an_outage_loses_nothing(cubby, world):
    member = world.person("member")
    chat = world.private(member)
    world.say(chat, member, "word-before")
    asked, down = threading.Event(), threading.Event()

    def answer(body):
        asked.set()
        down.wait(120)
        return echo(body)

    with (
        ModelServer(answer) as model,
        Relay(world.url) as relay,
        Bot(cubby, model, world.entry(url=relay.url, allow=[member.id])) as bot,
    ):
        world.say(chat, member, "word-first")
        assert asked.wait(120)
        relay.refuse()
        down.set()
        eventually(lambda: rows(bot, "SELECT 1 FROM outbox WHERE kind = 'answer'"), 120)
        wait_for_log(bot, "cannot listen")
        world.say(chat, member, "word-during")
        relay.restore()
        wait_for_log(bot, " is listening", 2)
        kept = ["Heard first", *["Heard during"] * ("replay" in world.has)]
        world.wait_text(chat, kept[-1])
        talk(world, chat, member, "later")
    assert texts(world, chat) == [*kept, "Heard later"]


# Case: an open connection that has gone silent is noticed and replaced
def test_a_silent_connection_is_replaced_and_all_goes_through_the_proxy(cubby, world):
    member = world.person("member")
    chat, clock = world.private(member), Clock(cubby)
    with ModelServer(echo) as model, Relay(world.url) as proxy:
        entry = world.entry(url=proxy.url.replace("127.0.0.1", "chat.invalid"), allow=[member.id])
        with Bot(cubby, model, entry, env=clock.env | {"HTTP_PROXY": proxy.address}) as bot:
            talk(world, chat, member, "first")
            proxy.silence()
            proxy.restore()
            clock.until(lambda: "cannot listen" in bot.log, 10)
            clock.advance(120)  # For a send that was under way.
            wait_for_log(bot, " is listening", 2)
            talk(world, chat, member, "later")
    assert proxy.proxied
    assert all("chat.invalid" in target for target in proxy.proxied)


def test_neither_a_failing_platform_nor_a_flood_holds_up_another_chat(cubby, world, open_world):
    loud, member = world.person("loud"), world.person("member")
    flooded, chat = world.private(loud), world.private(member)
    asked = threading.Event()

    def answer(body):
        if "flood" in str(body["messages"]):
            asked.set()
            model.closing.wait()
        return echo(body)

    with ExitStack() as stack:
        model = stack.enter_context(ModelServer(answer))
        others = [stack.enter_context(open_world(world.type)) for _ in range(3)]
        down, silent = (stack.enter_context(Relay(other.url)) for other in others[:2])
        down.refuse()
        silent.silence()
        bot = Bot(
            cubby,
            model,
            others[0].entry(name="down", url=down.url),
            others[1].entry(name="silent", url=silent.url),
            others[2].entry(name="refused", token=others[2].token[:-4] + "XXXX"),
            world.entry(name="good", allow=["*"]),
        )
        stack.callback(bot.stop)
        bot.start(wait=False)
        for words in ("good is listening", "refused no longer listens", "down cannot listen"):
            wait_for_log(bot, words)
        world.say(flooded, loud, "flood")
        assert asked.wait(120)
        # A real server takes its time over each.
        for number in range(25 if world.type == "matrix" else 250):
            world.say(flooded, loud, f"flood {number}")
        talk(world, chat, member, "quiet")
        assert silent.connections
        assert "Heard" not in str(texts(world, flooded))


# Case: a sign-in page that comes in place of a download is reported, and is not saved
def test_a_sign_in_page_is_not_taken_for_the_file(cubby, world):
    member = world.person("member")
    chat, page = world.private(member), b"<html>Please sign in</html>"
    data = b"x" * len(page)
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n" % len(page)

    def answer(body):
        if body["messages"][-1]["role"] == "tool":
            return "Looked."
        return Reply(calls=[call("exec", command="true")])

    with (
        ModelServer(answer) as model,
        Relay(world.url, lambda passage: head + page if passage.body == data else True) as relay,
        Bot(cubby, model, world.entry(url=relay.url, allow=["*"]), gather_seconds=0) as bot,
    ):
        world.say(chat, member, file=File("table.csv", data))
        world.wait_text(chat, "Looked.")
    assert "table.csv" in world.wait_text(chat, "sign-in page").text
    assert "sign-in page" in str(model.requests[0])
    (workspace,) = bot.state.glob("boxes/*/workspace")
    assert not [
        path for path in workspace.rglob("*") if path.is_file() and page in path.read_bytes()
    ]

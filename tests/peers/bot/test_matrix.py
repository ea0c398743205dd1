"""What is Matrix's own, against the real Synapse."""

import json
import re
import struct
import threading
from contextlib import closing
from urllib.parse import unquote

import pytest

from tests.support.bot import Bot
from tests.support.clock import Clock
from tests.support.model_server import ModelServer, Reply, call, in_order
from tests.support.platforms import matrix
from tests.support.platforms.world import File
from tests.support.relay import Relay
from tests.support.service import eventually

pytestmark = pytest.mark.on("matrix")

ENCRYPTED = [{"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}]
CIPHERTEXT = {"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "AwgA", "session_id": "a"}


def tags(body):
    """The tests' messages hold words such as tag-1."""
    said = [one["content"] for one in body["messages"] if one["role"] == "user"]
    return re.findall(r"tag-\w+", json.dumps(said))


@pytest.fixture
def model():
    with ModelServer(lambda body: f"Heard {tags(body)[-1]}.") as server:
        yield server


def heard(model):
    return {tag for body in model.requests for tag in tags(body)}


def talk(world, chat, person, tag, **how):
    world.say(chat, person, f"tag-{tag}", **how)
    return world.wait_text(chat, f"Heard tag-{tag}.")


# Case: old history starts no turn after a restart
def test_history_starts_no_turn(cubby, world, model):
    member, other = world.person("member"), world.person("other")
    joined, invited = world.private(member), world.private(member)
    world.bot.call("POST", f"/join/{joined.id}", {})
    for chat in (joined, invited):
        world.say(chat, member, "tag-old")
    with Bot(cubby, model, world.entry(allow=["*"])) as bot:
        talk(world, joined, member, "1")
        talk(world, invited, member, "2")
        bot.stop()

        group = world.group(member, other, invite_bot=False)
        world.say(group, member, "tag-uninvited", mention=True)
        world.user(member).call("POST", f"/rooms/{group.id}/invite", {"user_id": world.bot_id})
        world.user(other).send(group.id, {"msgtype": "m.text", "body": "@Cubby tag-early"})
        world.say(group, member, "tag-3", mention=True)
        world.bot.call("PUT", f"/profile/{world.bot_id}/displayname", {"displayname": "Cubby 2"})
        bot.start()
        world.wait_text(group, "Heard tag-3.")
        talk(world, joined, member, "4")
        bot.stop()

        # Another account under the same name has its own past.
        with closing(matrix.World(world.synapse)) as second:
            guest = second.person("guest")
            chat = second.private(guest)
            second.bot.call("POST", f"/join/{chat.id}", {})
            second.say(chat, guest, "tag-old")
            bot.config["platforms"] = [second.entry(allow=["*"])]
            bot.start()
            talk(second, chat, guest, "5")
    assert heard(model) == {f"tag-{n}" for n in range(1, 6)}
    assert len(model.requests) == 5


def test_a_gap_is_filled_in_order_and_absurd_events_spoil_nothing(cubby, world, model):
    member, stranger = world.person("member"), world.person("stranger")
    chat, hostile = world.private(member), world.group(member, stranger)
    with Bot(cubby, model, world.entry(allow=[member.id])) as bot:
        deep = json.loads("[" * 100 + "]" * 100)
        for content in ({"a": deep}, {"a": [0] * 20000}, {"m.relates_to": {"m.in_reply_to": 7}}):
            world.user(stranger).send(hostile.id, {"msgtype": "m.text", "body": "a"} | content)
        talk(world, hostile, member, "first", mention=True)
        for room in (chat, hostile):
            world.user(member).send(room.id, {"msgtype": "m.text", "body": "@Cubby a", "a": deep})
            world.wait_text(room, "too deeply nested")
        bot.stop()
        wanted = [f"tag-{n}" for n in range(45)]
        for tag in wanted:
            world.say(chat, member, tag)
        bot.start()
        world.wait_text(chat, f"Heard {wanted[-1]}.")
    assert tags(model.requests[-1]) == wanted


def test_a_sync_that_is_too_large_loses_nothing(cubby, world, model):
    member = world.person("member")
    chat, noisy = world.private(member), [world.private(member) for _ in range(4)]
    with Bot(cubby, model, world.entry(allow=["*"])) as bot:
        talk(world, chat, member, "1")
        bot.stop()
        for room in noisy * 18:
            world.user(member).send(room.id, {"msgtype": "m.notice", "body": "a" * 64000})
        world.say(noisy[0], member, "tag-2")
        bot.start()
        world.wait_text(noisy[0], "Heard tag-2.")
        talk(world, chat, member, "3")
        assert "reads its rooms one by one" in bot.log


def test_a_room_that_hangs_holds_up_no_other_and_loses_nothing(cubby, world, model):
    member, killed, held = world.person("member"), threading.Event(), set()
    unjoinable, unreadable, chat = (world.private(member) for _ in range(3))
    spoiled = {f"{unjoinable.id}/join", f"{unreadable.id}/members"}

    def watch(passage):
        found = {path for path in spoiled if path in unquote(passage.request.name)}
        held.update(found)
        return not found or killed.is_set() or not killed.wait(120)

    with (
        Relay(world.url, watch) as relay,
        Bot(cubby, model, world.entry(url=relay.url, allow=["*"])) as bot,
    ):
        world.say(unjoinable, member, "tag-1")
        world.say(unreadable, member, "tag-2")
        eventually(lambda: held == spoiled)
        world.say(unreadable, member, "tag-3")
        talk(world, chat, member, "4")
        talk(world, chat, member, "5")
        assert heard(model) == {"tag-4", "tag-5"} and "will try again" not in bot.log
        bot.kill()
        killed.set()
        bot.start()
        world.wait_text(unjoinable, "Heard tag-1.")
        world.wait_text(unreadable, "Heard tag-3.")
    assert ["tag-2", "tag-3"] in map(tags, model.requests)


def test_a_room_that_keeps_failing_is_told_so(cubby, world, model):
    member, clock = world.person("member"), Clock(cubby)
    chat = world.private(member)
    spoiled = [f"{chat.id}/members"]

    def watch(passage):
        if passage.moment == "answer" and any(p in unquote(passage.request.name) for p in spoiled):
            return b"HTTP/1.1 500 Error\r\nContent-Length: 0\r\n\r\n"
        return True

    with (
        Relay(world.url, watch) as relay,
        Bot(cubby, model, world.entry(url=relay.url, allow=["*"]), env=clock.env) as bot,
    ):
        world.say(chat, member, "tag-lost")
        eventually(lambda: f"is behind in {chat.id}" in bot.log)
        clock.until(lambda: f"skips messages of {chat.id}" in bot.log, 5)
        world.wait_text(chat, "please send it again")
        spoiled.clear()
        talk(world, chat, member, "1")


# Case: an encrypted room gets an explanation, not silence
def test_an_encrypted_room_gets_an_explanation_and_one_readable_room(cubby, world, model):
    member = world.person("member")
    user = world.user(member)
    first, second = (world.private(member, initial_state=ENCRYPTED) for _ in range(2))
    group = world.group(member, initial_state=ENCRYPTED)
    refusals = [b"HTTP/1.1 429 Wait\r\nContent-Length: 0\r\n\r\n"]

    def watch(passage):
        is_offer = passage.moment == "answer" and "/account_data/" in passage.request.name
        return refusals.pop() if is_offer and refusals else True

    with (
        Relay(world.url, watch) as relay,
        Bot(cubby, model, world.entry(url=relay.url, allow=[member.id])) as bot,
    ):
        user.send(first.id, CIPHERTEXT, "m.room.encrypted")
        assert "I have invited you" in world.wait_text(first, "it is encrypted").text
        bot.stop()
        bot.start()
        for chat in (second, group):
            user.send(chat.id, CIPHERTEXT, "m.room.encrypted")
        world.wait_text(second, "I have invited you")
        world.wait_text(group, "with encryption turned off")

        (room,) = user.call("GET", "/sync")["rooms"]["invite"]
        user.call("POST", f"/join/{room}", {})
        with pytest.raises(matrix.RefusedError, match="M_FORBIDDEN"):
            user.call("PUT", f"/rooms/{room}/state/m.room.encryption", ENCRYPTED[0]["content"])
        assert talk(world, world.watch(room, member), member, "1").reply_to is None


def test_a_private_room_that_gains_a_member_keeps_its_secrets(cubby, world, model):
    member, guest = world.person("member"), world.person("guest")
    chat = world.private(member)

    def answer(body):
        if tags(body)[-1] == "tag-late":
            world.user(member).call("POST", f"/rooms/{chat.id}/invite", {"user_id": guest.id})
            world.user(guest).call("POST", f"/join/{chat.id}", {})
            talk(world, elsewhere, guest, "seen")  # The bot has read that far.
        return f"Heard {tags(body)[-1]}."

    elsewhere, model.answer = world.private(guest), answer
    with Bot(cubby, model, world.entry(allow=["*"])):
        talk(world, chat, member, "secret")
        world.say(chat, member, "tag-late")
        world.wait_text(chat, "held back a private reply")
        world.say(chat, guest, "tag-aside")
        talk(world, chat, guest, "1", mention=True)
        assert tags(model.requests[-1]) == ["tag-aside", "tag-1"]
        assert not [one for one in world.shown(chat) if "tag-late" in one.text]

        # Alone with the bot, the guest needs no mention, and still has the group's conversation.
        world.user(member).call("POST", f"/rooms/{chat.id}/leave", {})
        talk(world, world.watch(chat.id, guest), guest, "2")
        assert tags(model.requests[-1]) == ["tag-aside", "tag-1", "tag-2"]


@pytest.mark.parametrize("earlier", [0, 1, 22], ids=["apart", "together", "gap"])
def test_what_was_said_in_private_stays_so_however_late_it_is_read(cubby, world, model, earlier):
    member, guest = world.person("member"), world.person("guest")
    user, chat = world.user(member), world.private(member)
    with Bot(cubby, model, world.entry(allow=["*"])) as bot:
        talk(world, chat, member, "first")
        bot.stop()
        for _ in range(earlier):  # Synapse keeps the first event as the stopped poll's answer.
            user.send(chat.id, {"msgtype": "m.notice", "body": "a"})
        world.say(chat, member, "tag-secret")
        user.call("POST", f"/rooms/{chat.id}/invite", {"user_id": guest.id})
        bot.start()
        talk(world, chat, member, "1", mention=True)
    assert ["tag-1"] in map(tags, model.requests)


def test_a_group_as_matrix_has_it(cubby, world, model):
    member, stranger = world.person("member"), world.person("stranger")
    user, chat, declined = world.user(member), world.group(member), world.group(stranger)
    root = world.say(chat, member, "tag-typo")
    edit = {"m.relates_to": {"rel_type": "m.replace", "event_id": root}, "msgtype": "m.text"}
    new = {"m.new_content": {"msgtype": "m.text", "body": "tag-mended"}}
    with Bot(cubby, model, world.entry(allow=[member.id])):
        eventually(lambda: world.membership(declined) == "leave")
        user.send(chat.id, edit | new | {"body": "* @Cubby tag-edit"})
        first = talk(world, chat, member, "1", mention=True, reply_to=root)
        assert heard(model) == {"tag-mended", "tag-1"}
        assert first.notified == {member.id}

        # What one Cubby bot sends, another does not answer, although it is m.text.
        sent = [one["content"] for one in world.events(chat) if one["sender"] == world.bot_id]
        (own,) = (one for one in sent if one.get("msgtype") == "m.text")
        user.send(
            chat.id, {"body": "@Cubby tag-bot"} | {k: own[k] for k in ("msgtype", "cubby.key")}
        )

        # In a thread on the bot's message, the fallback is no reply to the bot.
        world.say(chat, member, "tag-aside", thread=first.id)
        second = talk(world, chat, member, "2", mention=True, thread=first.id)
        assert second.thread == first.id
        assert "tag-bot" not in heard(model)
        assert len(model.requests) == 2


def test_a_reaction_answers_a_question(cubby, world):
    member, other = world.person("member"), world.person("other")
    chat = world.group(member, other)

    def react(person, message, sign):
        relation = {"rel_type": "m.annotation", "event_id": message.id, "key": sign}
        world.user(person).send(chat.id, {"m.relates_to": relation}, "m.reaction")

    steps = in_order(Reply(calls=[call("exec", command="expr 6000 + 123")]), "Done.", "Again.")
    with (
        ModelServer(steps) as model,
        Bot(cubby, model, world.entry(allow=["*"]), confirm=True),
    ):
        world.say(chat, member, "Add", mention=True, thread=(thread := world.thread(chat, member)))
        question = world.wait_text(chat, "Allow this")
        react(other, question, "👎")
        react(member, question, "👍️")
        react(member, world.wait_text(chat, "Done."), "👍")
        world.say(chat, member, "More", mention=True, thread=thread)
        world.wait_text(chat, "Again.")
        assert "6123" in model.requests[1]["messages"][-1]["content"]
        assert "yes" not in [one["content"] for one in model.requests[2]["messages"]]
        assert world.replies(chat)[-2].text == "Done."


def test_a_reply_whose_answer_was_lost_arrives_once_after_a_new_login(cubby, world, model):
    member = world.person("member")
    chat = world.private(member)

    def watch(passage):
        if passage.moment == "answer" and b'"m.text"' in passage.request.body:
            relay.refuse()

    with (
        Relay(world.url, watch) as relay,
        Bot(cubby, model, world.entry(url=relay.url, allow=["*"])) as bot,
    ):
        talk(world, chat, member, "1")
        bot.kill()
        world.bot.log_in()
        bot.config["platforms"] = [world.entry(allow=["*"])]
        bot.start()
        talk(world, chat, member, "2")
    sent = [one for one in world.events(chat) if one["content"].get("msgtype") == "m.text"]
    assert ["Heard" in one["content"]["body"] for one in sent] == [False, True] * 2


def test_a_server_with_default_limits_that_restarts(cubby, tmp_path, model):
    picture = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 640, 480)
    make = "cp inbox/in.png 图.png; head -c 2M /dev/zero > big.bin"
    refusals = []

    def watch(passage):
        if b"M_LIMIT_EXCEEDED" in passage.body:
            refusals.append(passage.request.name)

    with (
        matrix.server(tmp_path / "synapse", rate_limits=True, max_upload_size="1M") as synapse,
        closing(matrix.World(synapse)) as world,
        Relay(world.url, watch) as relay,
        Bot(cubby, model, world.entry(url=relay.url, allow=["*"]), gather_seconds=0),
    ):
        people = [world.person(f"member{n}") for n in range(3)]
        chats = [world.private(person) for person in people]
        echo, model.answer = model.answer, in_order(
            Reply(calls=[call("exec", command=f"cd /workspace; {make}")]),
            Reply(calls=[call("export_box_files", paths=["/workspace/big.bin"])]),
            Reply(calls=[call("export_box_files", paths=["/workspace/图.png"])]),
            "Sent.",
        )  # fmt: skip
        world.say(chats[0], people[0], "Copy it", file=File("in.png", picture))
        world.wait_text(chats[0], "Sent.")
        assert world.wait_file(chats[0], "图.png").file == File("图.png", picture, picture=True)
        *_, info = (e["content"]["info"] for e in world.events(chats[0]) if "info" in e["content"])
        assert info == {"mimetype": "image/png", "size": len(picture), "w": 640, "h": 480}
        assert re.search("1048576|1 MiB", model.requests[2]["messages"][-1]["content"])

        model.answer, count = echo, 0
        while not refusals:
            talk(world, chats[count % 3], people[count % 3], count)
            count += 1
        synapse.stop()
        synapse.start()
        talk(world, chats[0], people[0], count)
        answers = [one.text for chat in chats for one in world.replies(chat) if "Heard" in one.text]
        assert sorted(answers) == sorted(f"Heard tag-{n}." for n in range(count + 1))


def test_check_says_what_is_wrong(cubby, world, model):
    def check(**keys):
        bot = Bot(cubby, model, world.entry(allow=["*"], **keys))
        bot.file.write_text(json.dumps(bot.config))
        done = cubby.run("bot", "check", *bot.flags, check=False)
        assert world.token not in done.stdout + done.stderr
        return done.returncode, done.stdout + done.stderr

    model.answer, site = lambda _: "Hi", model.url.removesuffix("/v1")
    status, words = check()
    assert status == 0 and world.bot_id in words and "Cubby" in words
    status, words = check(url=site)
    assert status != 0 and "not a Matrix homeserver" in words
    model.pages["/.well-known/matrix/client"] = {"m.homeserver": {"base_url": world.url}}
    assert f"points to {world.url}" in check(url=site)[1]
    world.bot.call("POST", "/logout", {})
    status, words = check()
    assert status != 0 and "logged out" in words

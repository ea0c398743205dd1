"""Our stand-in for Telegram meets aiogram, and the bot meets aiogram's models and crabline."""

import asyncio
import json
import subprocess
import threading
import urllib.request
from pathlib import Path

import pytest

from tests.peers.bot.telegram_kit import ask, obey, png, text_of
from tests.support.bot import Bot
from tests.support.model_server import ModelServer, Raw, Reply, call, event
from tests.support.platforms.telegram_api import METHODS, MIB
from tests.support.platforms.world import File
from tests.support.service import eventually

pytestmark = pytest.mark.on("telegram")


def unknown_fields(value):
    """aiogram keeps a field that the Bot API does not have, and does not complain."""
    if isinstance(value, list):
        return [name for item in value for name in unknown_fields(item)]
    if not hasattr(value, "model_extra"):
        return []
    return [*value.model_extra, *unknown_fields(list(vars(value).values()))]


async def drive(world):
    # It takes seconds to import, so only the process that runs this test does that.
    import aiogram  # noqa: PLC0415
    from aiogram import exceptions, types  # noqa: PLC0415
    from aiogram.client.session.aiohttp import AiohttpSession  # noqa: PLC0415
    from aiogram.client.telegram import TelegramAPIServer  # noqa: PLC0415

    async def refused(request, words, kind=exceptions.TelegramBadRequest):
        with pytest.raises(kind, match=words) as caught:
            await request
        world.api.faults.clear()
        return caught.value

    def upload(data, name="a.png"):
        return types.BufferedInputFile(data, name)

    session = AiohttpSession(api=TelegramAPIServer.from_base(world.url))
    async with aiogram.Bot(world.token, session) as bot:
        assert not unknown_fields([await bot.get_me(), await bot.get_webhook_info()])
        member = world.person("member")
        old, chat = world.group(member, basic=True), world.group(member)
        to, topic = int(chat.id), world.thread(chat, member)
        inside = await bot.get_chat_member(to, int(member.id))
        assert inside.status == "member" and not unknown_fields(inside)
        first = world.say(world.private(member), member, "😀 /help", file=File("表.csv", b"1,2"))
        world.say(chat, member, "hi", mention=True, thread=topic)
        world.say(chat, member, file=File("", b"photo", picture=True), album="1", reply_to=first)
        world.say(chat, member, file=File("big", bytes(20 * MIB + 1)))
        new = world.migrate(old, member)
        button = types.InlineKeyboardButton(text="Yes", callback_data="x" * 64)
        keys = types.InlineKeyboardMarkup(inline_keyboard=[[button]])
        bold = types.MessageEntity(type="bold", offset=2, length=4094)
        sent = await bot.send_message(
            to, "😀" * 2048, entities=[bold], message_thread_id=int(topic), reply_markup=keys
        )
        world.answer(chat, member, world.shown(chat)[0], agree=True)

        updates = await bot.get_updates()
        assert len(updates) == 10 and not unknown_fields([sent, *updates])
        file, mention, photo, big = (update.message for update in updates[3:7])
        assert file.caption_entities[0].extract_from(file.caption) == "/help"
        assert mention.is_topic_message and mention.reply_to_message.forum_topic_created
        assert photo.message_thread_id and not photo.is_topic_message
        assert (await bot.download(file.document)).read() == b"1,2"
        assert (await bot.download(photo.photo[-1])).read() == b"photo"
        await refused(bot.get_file(big.document.file_id), "file is too big")
        assert await bot.answer_callback_query(updates[-1].callback_query.id)
        await refused(bot.answer_callback_query(updates[-1].callback_query.id), "too old")
        assert len(await bot.get_updates(offset=updates[7].update_id, limit=2)) == 2
        assert len(await bot.get_updates()) == 3
        assert len(await bot.get_updates(offset=-1)) == 1

        await refused(bot.send_message(to, "😀" * 2048 + "x"), "too long")
        await refused(bot.send_message(to, " \n"), "empty")
        await refused(bot.send_message(to, "short", entities=[bold]), "outside the text")
        await refused(bot.send_message(to, "a", parse_mode="HTML"), "no field parse_mode")
        await refused(bot.send_message(to, "a", message_thread_id=999), "thread not found")
        button.callback_data += "x"
        await refused(bot.send_message(to, "a", reply_markup=keys), "BUTTON_DATA_INVALID")
        gone = types.ReplyParameters(message_id=999)
        await refused(bot.send_message(to, "a", reply_parameters=gone), "replied not found")
        moved = await refused(
            bot.send_message(old.id, "a"), "upgraded", exceptions.TelegramMigrateToChat
        )
        assert moved.migrate_to_chat_id == int(new.id)

        where = {"chat_id": to, "message_id": sent.message_id}
        assert not unknown_fields(await bot.edit_message_text("b", **where))
        await refused(bot.edit_message_text("b", **where), "not modified")
        assert await bot.delete_message(**where)
        await refused(bot.edit_message_text("c", **where), "to edit not found")
        assert await bot.send_chat_action(to, "typing") and world.typing(chat)

        image = png(9, 9)
        assert not unknown_fields(await bot.send_photo(to, upload(image)))
        assert not unknown_fields(await bot.send_document(to, upload(image, "图 1.png")))
        assert [shown.file for shown in world.shown(chat)] == [File("图 1.png", image, True)]
        await refused(bot.send_photo(to, upload(png(1, 21))), "PHOTO_INVALID_DIMENSIONS")
        await refused(bot.send_photo(to, upload(image + bytes(10 * MIB))), "too big")
        await refused(bot.send_document(to, upload(image), caption="x" * 1025), "too long")
        await refused(bot.send_document(to, upload(b"")), "non-empty")
        huge = bot.send_document(to, upload(bytes(50 * MIB + 1)))
        await refused(huge, "Too Large", exceptions.TelegramEntityTooLarge)

        events = world.flood_wait(3600)
        for _ in range(2):
            wait = await refused(bot.send_message(to, "a"), "3600", exceptions.TelegramRetryAfter)
        assert (wait.retry_after, events) == (3600, ["refused", "early"])
        world.api.flood, world.api.webhook = None, "https://example.org/"
        await refused(bot.get_updates(), "webhook", exceptions.TelegramConflictError)


def make_every_request(cubby, world):
    member = world.person("member")
    chat = world.group(member)
    topic, seen = world.thread(chat, member), threading.Event()

    def slowly():
        yield event({"content": "**Bold** *slanted* ~~gone~~ `code` [link](https://example.org/)"})
        seen.wait(60)
        yield event({"content": "\n\n> Quoted\n\n```c\nint the_end;\n```"}, "stop")

    def answer(body):
        last = text_of(body["messages"][-1])
        if last.endswith("Remind me"):
            return Reply(calls=[call("schedule", task="<<say reminded>>", at="1s")])
        return Raw(slowly()) if "slowly" in last else obey(body)

    entry = world.entry(allow=["*"])
    with ModelServer(answer) as model, Bot(cubby, model, entry, gather_seconds=0, confirm=True):
        ask(world, chat, member, "got it", file=File("a.png", png(9, 9)), thread=topic)
        world.say(chat, member, "<<send /workspace/inbox/a.png>>", mention=True, thread=topic)
        world.answer(chat, member, world.wait_text(chat, "Allow this"), agree=True)
        world.wait_text(chat, "Result of send")
        world.say(chat, member, "<<say noted>> Remind me", mention=True, thread=topic)
        world.answer(chat, member, world.wait_text(chat, "Allow this schedule"), agree=True)
        eventually(lambda: world.calls("getChatMember"))
        other = world.private(member)
        world.say(other, member, "slowly")
        eventually(lambda: world.shown(other) and world.calls("sendChatAction"))
        seen.set()
        assert len(world.wait_text(other, "the_end").marks) == 7
        seen.clear()
        world.say(other, member, "slowly")
        eventually(lambda: any(shown.is_draft for shown in world.shown(other)))
        world.say(other, member, "/stop")
        eventually(lambda: world.calls("deleteMessage"))
        seen.set()


def test_aiogram_agrees_with_our_stand_in_and_with_the_bot(cubby, open_world, world):
    with open_world("telegram") as driven:
        asyncio.run(drive(driven))

    from aiogram import methods, types  # noqa: PLC0415

    make_every_request(cubby, world)
    made = {name for name, _ in world.api.calls}
    assert METHODS.keys() - made == {"getWebhookInfo"}  # Which has no fields.
    for name in made - {"download"}:
        for fields in world.calls(name):
            files = {
                key: types.BufferedInputFile(value[1], value[0])
                for key, value in fields.items()
                if isinstance(value, tuple)
            }
            method = getattr(methods, name[0].upper() + name[1:])
            assert not unknown_fields(method.model_validate(fields | files)), fields


@pytest.fixture
def crabline(tmp_path):
    command = ["node", Path(__file__).with_name("crabline.cjs"), tmp_path / "calls.jsonl"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        yield json.loads(child.stdout.readline())


def test_the_bot_talks_and_sends_files_to_crabline(cubby, crabline):
    """It has no files for the bot to fetch, no presses, and no `is_topic_message`."""

    def say(chat, text, **more):
        body = json.dumps({"chatId": chat, "text": text} | more).encode()
        headers = {"x-crabline-admin-token": crabline["adminToken"]}
        headers["Content-Type"] = "application/json"
        request = urllib.request.Request(crabline["endpoints"]["adminInboundUrl"], body, headers)
        urllib.request.urlopen(request, timeout=60).close()

    def taken(method, part):
        lines = Path(crabline["recorderPath"]).read_text().split("\n")[:-1]
        return any(f"/{method}" in line and part in line for line in lines)

    def wait_text(part):
        eventually(lambda: taken("sendMessage", part) or taken("editMessageText", part), 60)

    entry = {"type": "telegram", "url": crabline["baseUrl"], "token": crabline["botToken"]}
    say(5, "<<say stale>>")
    with ModelServer(obey) as model, Bot(cubby, model, entry | {"allow": ["*"]}) as bot:
        mention = {"type": "mention", "offset": 3, "length": 13}
        say(-1001234, "😀 @crabline_bot <<say **In** the group>>", entities=[mention])
        wait_text("In the group")
        wait_text('"type":"bold"')
        say(5, f"<<run echo {png(9, 9).hex()} | perl -ne 'print pack q(H*), s/\\n//r' > 图.png>>")
        wait_text("Result of run")
        say(5, "<<send /workspace/图.png>>")
        wait_text("Result of send")
        say(6, "<<run perl -e 'print q(word ) x 1000, q(la), q(st)'>>")
        wait_text("last")
        say(6, "<<say all are sent>>")
        wait_text("all are sent")
    assert taken("sendPhoto", "photo") and taken("sendDocument", "document")
    assert "stale" not in str(model.requests)
    assert "Telegram refused" not in bot.log and "is not one of" not in bot.log, bot.log

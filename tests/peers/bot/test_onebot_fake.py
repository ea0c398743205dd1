"""Our stand-in for NapCat, as NoneBot's adapter sees it over its own connection."""

import asyncio
import json
from urllib.request import urlopen

import nonebot
import pytest
from nonebot.adapters.onebot import v11
from nonebot.message import event_preprocessor
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.platforms.napcat import MAX_FRAME
from tests.support.platforms.world import File

pytestmark = pytest.mark.on("onebot")


async def converse(world, adapter, events):
    async def expect(kind):
        event = await asyncio.wait_for(events.get(), 60)
        assert type(event) is kind  # One that is not valid would become its base class.
        return event

    await expect(v11.LifecycleMetaEvent)
    bot, member, napcat = adapter.bots[world.bot_id], world.person("member"), world.napcat
    chat, group = world.private(member), world.group(member)
    napcat.beat()
    assert (await expect(v11.HeartbeatMetaEvent)).status.online

    world.say(chat, member, "Look", file=File("a.png", b"picture", picture=True))
    event = await expect(v11.PrivateMessageEvent)
    assert event.get_plaintext() == "Look"
    with urlopen(event.message["image", 0].data["url"]) as download:
        assert download.read() == b"picture"
    await bot.send(event, "[CQ:at,qq=all]" + v11.MessageSegment.image(b"back"))
    assert [(one.text, one.file.data) for one in world.shown(chat)] == [("[CQ:at,qq=all]", b"back")]

    for napcat.post_format in ("array", "string"):
        asked = world.say(group, member, "a [b], c & d", mention=True)
        event = await expect(v11.GroupMessageEvent)
        assert event.to_me and event.get_plaintext() == "a [b], c & d"
        await bot.send(event, "Hi", reply_message=True, at_sender=True)
        shown = world.shown(group)[-1]
        assert (shown.text, shown.reply_to, shown.notified) == ("Hi", asked, {member.id})

        world.say(group, member, "Thanks", reply_to=shown.id)
        event = await expect(v11.GroupMessageEvent)  # The adapter has called get_msg.
        assert event.to_me and event.reply.message.extract_plain_text().strip() == "Hi"

    await bot.send_group_msg(group_id=event.group_id, message="[CQ:at,qq=all]")
    assert world.shown(group)[-1].notified == {"everybody"}
    with pytest.raises(v11.ActionFailed) as failed:
        await bot.get_msg(message_id=1)
    assert failed.value.info["retcode"] == 1200

    world.say(group, member, file=File("报表.csv", b"1,2"))
    both = {type(one): one for one in [await asyncio.wait_for(events.get(), 60) for _ in "12"]}
    assert both[v11.GroupUploadNoticeEvent].file.name == "报表.csv"
    assert both[v11.GroupMessageEvent].message["file", 0].data["file"] == "报表.csv"

    napcat.request("friend", int(member.id))
    await (await expect(v11.FriendRequestEvent)).approve(bot)
    napcat.request("group", int(member.id), group_id=5, sub_type="invite")
    await (await expect(v11.GroupRequestEvent)).approve(bot)
    assert list(napcat.requests.values()) == [True, True]


def test_nonebot_holds_a_conversation_with_the_fake(world):
    settings = {"onebot_ws_urls": [world.url], "onebot_access_token": world.token}
    nonebot.init(driver="~none+~websockets", log_level="WARNING", **settings)
    driver, events = nonebot.get_driver(), asyncio.Queue()
    driver.register_adapter(v11.Adapter)

    @event_preprocessor
    async def keep(event: v11.Event):
        events.put_nowait(event)

    async def run():
        async with driver._lifespan:
            await converse(world, nonebot.get_adapter(v11.Adapter), events)

    asyncio.run(run())


def test_the_fake_has_napcats_limits(world):
    with connect(world.url, proxy=None) as stranger:
        assert json.loads(stranger.recv(60))["retcode"] == 1403
    member = world.person("member")
    world.say(world.private(member), member, "While nobody listened")
    headers = {"Authorization": f"Bearer {world.token}"}
    with connect(world.url, additional_headers=headers, proxy=None) as client:
        client.send(json.dumps({"action": "get_status", "params": {"odd": 1}, "echo": [1]}))
        hello, answer = (json.loads(client.recv(60)) for _ in range(2))
        assert (hello["sub_type"], answer["retcode"], answer["echo"]) == ("connect", 1400, [1])
        assert "odd" in world.napcat.faults.pop()
        client.socket.sendall(b"\x81\xff" + (MAX_FRAME + 1).to_bytes(8) + bytes(4))
        with pytest.raises(ConnectionClosed, match="1009"):
            client.recv(60)

"""What is OneBot's own, against our stand-in for NapCat."""

import hashlib
import json
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from nonebot.adapters.onebot.v11 import Message, MessageSegment

from tests.support.bot import Bot
from tests.support.clock import Clock
from tests.support.model_server import ModelServer, Reply, call, in_order
from tests.support.platforms.napcat import FailedError, refused_by_qq, segment
from tests.support.platforms.onebot import peer_of
from tests.support.platforms.world import File, Person
from tests.support.relay import Relay
from tests.support.samples import BITMAP
from tests.support.service import eventually

pytestmark = pytest.mark.on("onebot")


def texts(world, chat):
    return [shown.text for shown in world.shown(chat)]


def wait_count(world, chat, count):
    eventually(lambda: len(world.shown(chat)) >= count, 60)


def ask(world, chat, person, *segments, **fields):
    """Posts, and waits for one more message from the bot."""
    count = len(world.shown(chat))
    posted = world.post(chat, person, *segments, **fields)
    wait_count(world, chat, count + 1)
    return posted


def words(text):
    return segment("text", text=text)


def at_bot(world):
    return segment("at", qq=world.bot_id)


def shell(command):
    return Reply(calls=[call("exec", command=command)])


def export(*names):
    return Reply(calls=[call("export_box_files", paths=[f"/workspace/{one}" for one in names])])


def last_result(body):
    return json.loads(body["messages"][-1]["content"])["stdout"]


def test_who_is_answered_and_in_which_chat(cubby, world):
    namesake, member, robot = world.person("a"), world.person("b"), world.person("c", bot=True)
    group, private = world.group(member, robot), world.private(member)
    assert group.id == f"group-{namesake.id}"
    world.napcat.names[80000000] = "anonymous"
    answer = "[CQ:at,qq=all] & you"
    with (
        ModelServer(lambda _: answer) as model,
        Bot(cubby, model, world.entry(allow=[group.id, member.id])),
    ):
        world.say(world.private(namesake), namesake, "unheard")
        for sender in (robot, Person("80000000", ""), Person(world.bot_id, "")):
            event = {"post_type": "message"}
            world.post(group, sender, at_bot(world), words("unheard"), extra=event)
        world.post(private, member)  # A grey note.
        asked = world.say(group, member, "in the group", mention=True)
        shown = world.wait_text(group, answer)
        assert (shown.reply_to, shown.notified) == (asked, {member.id})

        temporary = {"sub_type": "group", "group_id": peer_of(group)[1], "temp_source": 0}
        ask(world, private, member, words("in a temporary session"), extra=temporary)
        assert texts(world, private) == [answer]
    assert len(model.requests) == 2
    assert "unheard" not in str(model.requests) and "in the group" not in str(model.requests[1])

    sent = next(params for action, params in world.napcat.calls if action == "send_group_msg")
    parsed = Message(MessageSegment(**each) for each in sent["message"])
    assert [each.type for each in Message(str(parsed))] == ["reply", "at", "text"]
    assert parsed.extract_plain_text().strip() == answer


def test_bad_frames_colliding_ids_and_the_string_format_lose_nothing(cubby, world):
    member = world.person("member")
    chat, group = world.private(member), world.group(member)
    with ModelServer(lambda _: "Hi") as model, Bot(cubby, model, world.entry(allow=["*"])) as bot:
        for frame in ("{", "[" * 1000, "7", b"\xff", '{"echo": 99}', " " * (5 << 20)):
            world.napcat.emit(frame)
        ask(world, chat, member, words("first"), short_id=5, time=1700000000)
        ask(world, chat, member, words("second"), short_id=5, time=1700000001)
        ask(world, chat, member, segment("forward", content=json.loads("[" * 99 + "]" * 99)))
        assert "too deeply nested" in texts(world, chat)[-1]
        world.napcat.post_format = "string"
        ask(world, group, member, at_bot(world), words(" a [b], c & d"))
        assert bot.log.count("is listening") == 1 and "passed over a frame" in bot.log
    asked = [str(request["messages"][-1]) for request in model.requests]
    assert "first" in asked[0] and "second" in asked[1] and "a [b], c & d" in asked[2]


def test_a_reply_quotes_only_from_its_own_chat(cubby, world):
    member, other = world.person("member"), world.person("other")
    chat, elsewhere, own = world.private(member), world.private(other), Person(world.bot_id, "")
    group = world.group(member)
    foreign = [
        world.say(elsewhere, other, "foreign"),
        world.say(elsewhere, own, "foreign"),
        world.say(group, member, "foreign"),
    ]
    known = [world.say(chat, member, "their words"), world.say(chat, own, "our words")]
    with ModelServer(lambda _: "Hi") as model, Bot(cubby, model, world.entry(allow=["*"])):
        for quoted in (*foreign, *known):
            ask(world, chat, member, segment("reply", id=quoted), words("And this?"))
    assert "foreign" not in str(model.requests)
    assert "their words" in str(model.requests[3]) and "our words" in str(model.requests[4])


def test_every_kind_of_file_comes_in_though_its_link_has_expired(cubby, world):
    member, napcat = world.person("member"), world.napcat
    chat = world.private(member)
    kinds = {"file": "销售 报表.csv", "image": "a.bmp", "record": "a.amr", "video": "a.mp4"}
    contents = {kind: BITMAP + kind.encode() for kind in kinds}
    napcat.forwards["77"] = [napcat.add(("group", 1), int(member.id), [words("转发")])]

    def expire(_action, _params, run):
        napcat.link_key = 1
        return run()

    def answer(body):
        done = body["messages"][-1]["role"] == "tool"
        return "Done." if done else shell("cd inbox; sha256sum *; cat forwarded-messages.txt")

    with (
        ModelServer(answer) as model,
        Bot(cubby, model, world.entry(allow=["*"]), gather_seconds=0),
    ):
        napcat.intercept = expire
        files = [napcat.file_segment(kind, name, contents[kind]) for kind, name in kinds.items()]
        world.post(chat, member, words("Look"), *files, segment("forward", id="77"))
        world.wait_text(chat, "Done.")
    listing = last_result(model.requests[-1])
    for file in files:
        digest = hashlib.sha256(contents[file["type"]]).hexdigest()
        assert f"{digest}  {file['data']['file']}\n" in listing
    assert listing.endswith("member: 转发\n")


def test_a_file_is_not_read_from_a_path_or_from_another_local_server(cubby, world):
    member, napcat, visits = world.person("member"), world.napcat, []
    chat = world.private(member)
    (cubby.home / "secret").write_text("of this machine")

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            visits.append(self.client_address)

    def answer(body):
        done = body["messages"][-1]["role"] == "tool"
        return "Done." if done else shell("cat inbox/*")

    napcat.packet_backend = False
    with (
        HTTPServer(("127.0.0.1", 0), Handler) as local,
        ModelServer(answer) as model,
        Bot(cubby, model, world.entry(allow=["*"]), gather_seconds=0),
    ):
        threading.Thread(target=local.serve_forever, args=(0.05,), daemon=True).start()
        urls = (cubby.home / "secret", f"file://{cubby.home}/secret")
        files = [
            segment("video", file=f"{index}.mp4", url=str(url), path=str(urls[0]))
            for index, url in enumerate((*urls, f"http://127.0.0.1:{local.server_port}/"))
        ]
        world.post(chat, member, words("Look"), *files, napcat.file_segment("file", "a.csv", b"1"))
        world.wait_text(chat, "Done.")
        local.shutdown()
    assert not visits and not napcat.downloads and last_result(model.requests[-1]) == ""
    told = " ".join(texts(world, chat))
    assert "packetBackend" in told and "not a public address" in told


# Case: a file with a Chinese name arrives intact, though the adapter shares no disk with the bot
def test_files_go_both_ways_whole_and_in_small_frames(cubby, world):
    member = world.person("member")
    group, data = world.group(member), random.Random(1).randbytes(300_001)
    made = (
        "cp inbox/报表.xlsx '结果 一.xlsx'; cp inbox/报表.xlsx 图.png; cp 图.png odd.png; touch 空"
    )
    answers = in_order(
        shell(made), export("结果 一.xlsx", "图.png"), export("odd.png"), export("空"), "Done."
    )
    sizes = []

    def refuse_odd_picture(_action, params, run):
        sizes.append(len(json.dumps(params)))
        if params.get("message", [{}])[0].get("data", {}).get("summary") == "odd.png":
            world.napcat.refusals.append(refused_by_qq(-1, "rich media transfer failed"))
        return run()

    world.napcat.intercept = refuse_odd_picture
    with (
        ModelServer(answers) as model,
        Bot(cubby, model, world.entry(allow=["*"]), gather_seconds=0),
    ):
        posted = world.say(group, member, file=File("报表.xlsx", data))
        world.say(group, member, "Copy it", mention=True, reply_to=posted)
        world.wait_text(group, "Done.")
        world.wait_text(group, "QQ takes no empty file")
    assert [shown.file for shown in world.shown(group) if shown.file] == [
        File("结果 一.xlsx", data),
        File("图.png", data, picture=True),
        File("odd.png", data),
    ]
    assert max(sizes) < 150_000 and len(world.napcat.downloads) == 1


def test_a_send_whose_result_is_unknown_is_never_lost(cubby, world):
    """QQ's history lists a send that failed, so it counts only where NapCat's answer was lost."""
    member, napcat = world.person("member"), world.napcat
    chat = world.private(member)
    failures = [FailedError("", 1), FailedError("Timeout: NTEvent"), FailedError("ENOSPC")]
    with (
        Relay(world.url) as relay,
        ModelServer(in_order(*["Same"] * 6, "End")) as model,
        Bot(cubby, model, world.entry(url=relay.url, allow=["*"])) as bot,
    ):
        ask(world, chat, member, words("Again"))
        for failure in (*failures, refused_by_qq(1006514, "网络连接异常!")):
            napcat.refusals.append(failure)
            ask(world, chat, member, words("Again"))
        relay.lose_answer(lambda request: b"Same" in request.body and len(world.shown(chat)) == 6)
        ask(world, chat, member, words("Again"))
        eventually(lambda: bot.log.count("is listening") == 2)
        ask(world, chat, member, words("Again"))
    assert texts(world, chat) == ["Same"] * 6 + ["End"]


def test_after_a_kill_an_identical_earlier_piece_is_not_taken_for_the_next(cubby, world):
    member, sends = world.person("member"), []
    chat, held, killed = world.private(member), threading.Event(), threading.Event()

    def hold_second(action, _params, run):
        sends.append(action)
        if action == "send_private_msg" and sends.count(action) == 2:
            held.set()
            return killed.wait(60)
        return run()

    world.napcat.intercept = hold_second
    paragraph = "x" * 2000
    with (
        ModelServer(in_order(f"{paragraph}\n\n{paragraph}", "End")) as model,
        Bot(cubby, model, world.entry(allow=["*"])) as bot,
    ):
        world.say(chat, member, "Twice")
        assert held.wait(60)
        bot.kill()
        killed.set()
        bot.start()
        world.say(chat, member, "More")
        world.wait_text(chat, "End")
    assert [text.strip() for text in texts(world, chat)] == [paragraph, paragraph, "End"]
    assert "get_friend_msg_history" in sends


def test_a_slow_call_and_a_closed_group_hold_up_no_other_chat(cubby, world):
    slow, quick = world.person("slow"), world.person("quick")
    group, held, passed = world.group(quick), threading.Event(), threading.Event()
    world.napcat.groups[peer_of(group)[1]].remove(world.napcat.number)

    def hold(action, params, run):
        if action == "send_private_msg" and params["user_id"] == slow.id:
            held.set()
            passed.wait(60)
        return run()

    world.napcat.intercept = hold
    with ModelServer(lambda _: "Hi") as model, Bot(cubby, model, world.entry(allow=["*"])) as bot:
        world.say(world.private(slow), slow, "Hello")
        assert held.wait(60)
        world.say(group, quick, "Hello", mention=True)
        eventually(lambda: "will not reach" in bot.log and "QQ refused it (110)" in bot.log)
        ask(world, world.private(quick), quick, words("Hello"))
        assert not world.shown(world.private(slow))
        passed.set()
        world.wait_text(world.private(slow), "Hi")


# Case: a connection that is open but silent is noticed and replaced
def test_without_a_heartbeat_a_silent_connection_is_replaced(cubby, world):
    """Through a proxy, where libwebsockets sends no pings of its own."""
    member, clock = world.person("member"), Clock(cubby)
    entry = world.entry(url="ws://napcat.test:3001", allow=["*"])
    with (
        Relay(world.url) as relay,
        ModelServer(lambda _: "Hi") as model,
        Bot(cubby, model, entry, env=clock.env | {"http_proxy": f"http://{relay.address}"}) as bot,
    ):
        relay.silence()
        relay.restore()
        clock.until(lambda: "has gone silent" in bot.log, 10)
        eventually(lambda: bot.log.count("is listening") >= 2)
        ask(world, world.private(member), member, words("Hello"))


def test_the_connection_is_kept_while_qq_is_offline_and_requests_are_judged(cubby, world):
    member, stranger, napcat = world.person("member"), world.person("stranger"), world.napcat
    with (
        Relay(world.url) as relay,
        ModelServer(lambda _: "Hi") as model,
        Bot(cubby, model, world.entry(url=relay.url, admins=[member.id])) as bot,
    ):
        for napcat.online in (False, False, True):
            napcat.beat()
        eventually(lambda: bot.log.count("is listening") == 2)
        assert bot.log.count("not logged in to QQ") == relay.connections == 1

        left = [
            napcat.request("group", int(stranger.id), group_id=5, sub_type="invite"),
            napcat.request("group", int(member.id), group_id=6, sub_type="add"),
        ]
        accepted = [
            napcat.request("group", int(member.id), group_id=7, sub_type="invite"),
            napcat.request("friend", int(member.id)),
        ]
        eventually(lambda: all(napcat.requests[flag] for flag in accepted))
        assert [napcat.requests[flag] for flag in left] == [None, None]


def test_check_says_what_is_wrong_in_napcats_terms(cubby, world):
    def check(**keys):
        bot = Bot(cubby, model, world.entry(admins=["1"], **keys))
        bot.file.write_text(json.dumps(bot.config))
        done = cubby.run("bot", "check", *bot.flags, check=False)
        assert world.token not in done.stdout + done.stderr
        return done.returncode == 0, done.stdout + done.stderr

    with ModelServer(lambda _: "Hi") as model:
        passed, said = check()
        assert passed and world.bot_id in said and "packetBackend" not in said
        world.napcat.packet_backend = False
        world.napcat.token = ""
        said = check(token="")[1]
        assert "packetBackend is not running" in said and "WebSocket server a token" in said
        world.napcat.token = world.token
        world.napcat.online = False
        for keys, cause in (
            ({}, "not logged in to QQ"),
            ({"token": "wrong-token"}, "NapCat refused the token"),
            ({"url": world.url.replace("ws:", "http:")}, "not its HTTP server or its WebUI"),
            ({"url": f"ws://127.0.0.1:{model.server_port}"}, "not its HTTP server (3000)"),
        ):
            passed, said = check(**keys)
            assert not passed and cause in said
    assert not world.napcat.messages

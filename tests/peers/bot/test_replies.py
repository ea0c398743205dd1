"""The way out: markup, pieces, drafts, progress, typing and rates."""

import json
import re
import threading

import pytest

from tests.support.bot import Bot
from tests.support.clock import Clock
from tests.support.model_server import ModelServer, Raw, Refusal, Reply, call, event
from tests.support.relay import Relay
from tests.support.service import eventually

MARKDOWN = """## Report
**Total:** 2*3*4 in `sum`, see __init__.py and [the guide](https://example.org/a_b).
Write to <a@b.c> about **unbalanced [marks

1. first
   - nested

```python
print("<b>")
```

| 名字 | n |
|---|--:|
| 报告 | 7 |
"""


def model_of(**answers):
    """Obeys the last `do-NAME` that a user wrote. A list has one answer for each tool call."""

    def answer(body):
        messages = body["messages"]
        orders = [
            (index, found[-1])
            for index, one in enumerate(messages)
            if one["role"] == "user" and (found := re.findall(r"do-(\w+)", json.dumps(one)))
        ]
        index, name = orders[-1]
        chosen = answers[name]
        if isinstance(chosen, list):
            chosen = chosen[sum(one["role"] == "tool" for one in messages[index:])]
        return chosen() if callable(chosen) else chosen

    return ModelServer(answer)


def stream(*parts):
    """Says the texts, and waits for the events between them."""

    def pieces():
        for part in parts:
            if isinstance(part, str):
                yield event({"content": part})
            else:
                part.wait(120)
        yield event({}, "stop") + b"data: [DONE]\n\n"

    return lambda: Raw(pieces())


def after(go, answer):
    return lambda: go.wait(120) and answer


def wait_draft(world, chat, part):
    return eventually(
        lambda: next((one for one in world.shown(chat) if one.is_draft and part in one.text), None)
    )


def settled(world, chat, last):
    """All that is shown once the text `last` has come, and no draft is left."""
    world.wait_text(chat, last)
    eventually(lambda: not any(one.is_draft for one in world.shown(chat)))
    return world.shown(chat)


def private(world, name):
    person = world.person(name)
    return world.private(person), person


# Case: an address in angle brackets and unbalanced markup arrive
# Case: thousands of emoji are split into whole pieces that fit
def test_whatever_the_model_writes_arrives(cubby, world):
    family = "👨‍👩‍👧"
    emoji = family * 2500 + "😀" * 2500 + "end"
    marked = "\n".join(f'- **item {number}** "<&>"' for number in range(300))
    chats = {name: private(world, name) for name in ("markdown", "emoji", "marked")}
    model = model_of(markdown=MARKDOWN, emoji=emoji, marked=marked)
    with model, Bot(cubby, model, world.entry(allow=["*"])):
        for name, (chat, person) in chats.items():
            world.say(chat, person, f"do-{name}")
        [report] = settled(world, chats["markdown"][0], "Report")
        pieces = [one.text for one in settled(world, chats["emoji"][0], "end")]
        items = settled(world, chats["marked"][0], "item 299")

    for words in ("Total: 2*3*4 in sum, see __init__.py and the guide", "1. first\n    • nested"):
        assert words in report.text
    for words in ("\nWrite to <a@b.c> about **unbalanced [marks", 'print("<b>")', "报告 | 7"):
        assert words in report.text
    assert "".join(pieces) == emoji
    assert not any(piece.replace(family, "").strip("😀end") for piece in pieces)
    assert "\n".join(one.text for one in items) == marked.replace("**", "").replace("- ", "• ")
    if "marks" in world.has:
        wanted = {("bold", "Total:"), ("code", "sum"), ("code_block", 'print("<b>")')}
        assert wanted | {("link", "the guide")} <= set(report.marks)
        assert sum(len(one.marks) for one in items) == 300
    else:
        assert "the guide (https://example.org/a_b)" in report.text


# Case: words that would call everybody notify nobody
def test_an_answer_notifies_only_who_asked(cubby, world):
    asker, other = world.person("asker"), world.person("other")
    chat = world.group(asker, other)
    shout = (
        f"@room @everyone @all [CQ:at,qq=all] [CQ:at,qq={other.id}] @user{other.id} other "
        f"[you](tg://user?id={other.id}) [you](https://matrix.to/#/{other.id}) "
        f'<a href="https://matrix.to/#/{other.id}">you</a>'
    )
    with model_of(shout=shout) as model, Bot(cubby, model, world.entry(allow=["*"])):
        world.say(chat, asker, "do-shout", mention=True)
        [shown] = settled(world, chat, "@room @everyone @all [CQ:at,qq=all]")
    assert shown.notified == {asker.id}
    assert "link" not in dict(shown.marks)


# Case: each piece and each file stays in its thread
@pytest.mark.has("threads")
def test_files_go_at_once_and_all_stays_in_the_thread(cubby, world):
    asker = world.person("asker")
    chat = world.group(asker)
    thread = world.thread(chat, asker)
    go = threading.Event()
    lines = [f'{number} {"报" * 50} "quoted"' for number in range(180)]
    model = model_of(
        work=[
            Reply(calls=[call("exec", command="echo whole > a.txt")]),
            Reply(calls=[call("export_box_files", paths=["/workspace/a.txt"])]),
            after(go, "```\n" + "\n".join(lines) + "\n```"),
        ]
    )
    with model, Bot(cubby, model, world.entry(allow=["*"])):
        asked = world.say(chat, asker, "do-work", mention=True, thread=thread)
        world.wait_file(chat, "a.txt")
        go.set()
        file, *pieces = shown = settled(world, chat, lines[-1])
    assert (file.file.data, file.reply_to) == (b"whole\n", asked)
    assert {one.thread for one in shown} == {thread}
    assert len(pieces) > 1
    assert "\n".join(one.text for one in pieces).splitlines() == lines
    assert all(one.marks == [("code_block", one.text)] for one in pieces)


def test_the_user_and_the_model_are_told_of_a_file_that_is_too_large(cubby, world):
    chat, person = private(world, "member")
    model = model_of(
        big=[
            Reply(calls=[call("exec", command="truncate -s 3M big.bin")]),
            Reply(calls=[call("export_box_files", paths=["/workspace/big.bin"])]),
            "It is too big.",
        ],
    )
    with model, Bot(cubby, model, world.entry(allow=["*"]), boxes={"max_file_size": "2M"}):
        world.say(chat, person, "do-big")
        notice, _ = settled(world, chat, "It is too big.")
        assert notice.text == '"big.bin" was not sent: it has 3 MiB, and the limit here is 2 MiB.'
        told = model.requests[-1]["messages"][-1]["content"]
        assert all(part in told for part in ("3145728", "2097152", "split"))


@pytest.mark.on("telegram", "onebot")  # The agent's longest answer is not too long for Matrix.
def test_an_answer_of_too_many_messages_goes_as_a_file(cubby, world):
    chat, person = private(world, "member")
    book = "\n\n".join(f"Paragraph **{number}** of the 报告." for number in range(4000))
    with model_of(book=book) as model, Bot(cubby, model, world.entry(allow=["*"])):
        world.say(chat, person, "do-book")
        assert world.wait_file(chat, "answer.md").file.data.decode() == book
        start, notice, _ = world.replies(chat)
    assert start.text.startswith("Paragraph 0 of the 报告.\n\nParagraph 1 ")
    assert notice.text == "That is the start of a long answer. All of it follows."


@pytest.mark.has("edits")
def test_an_answer_grows_and_long_work_shows_its_progress(cubby, world):
    (chat, person), (busy, worker) = private(world, "reader"), private(world, "worker")
    more, rest, done = (threading.Event() for _ in range(3))
    model = model_of(
        write=stream("**One** ", more, "two ", rest, "three."),
        work=[Reply("Let me see.", [call("exec", command="echo secret")]), after(done, "Done.")],
    )
    with model, Bot(cubby, model, world.entry(allow=["*"])):
        world.say(busy, worker, "do-work")
        world.say(chat, person, "do-write")
        draft = wait_draft(world, chat, "One")
        more.set()
        assert wait_draft(world, chat, "One two").id == draft.id
        rest.set()
        [answer] = settled(world, chat, "One two three.")
        assert (answer.id, answer.marks) == (draft.id, [("bold", "One")])

        line = wait_draft(world, busy, "Working")
        assert re.fullmatch(r"Working: running a command \(step 1(, \d+ min)?\) …", line.text)
        done.set()
        [answer] = settled(world, busy, "Done.")
        assert (answer.text, answer.earlier) == ("Done.", [])
        assert answer.id != line.id


@pytest.mark.has("edits")
def test_a_kill_leaves_no_half_answer(cubby, world):
    chat, person = private(world, "member")
    more, never = threading.Event(), threading.Event()
    model = model_of(write=stream("Half ", more, "more ", never))
    with model, Bot(cubby, model, world.entry(allow=["*"])) as bot:
        world.say(chat, person, "do-write")
        wait_draft(world, chat, "Half")
        more.set()
        wait_draft(world, chat, "Half more")  # So the bot has stored the draft's id.
        bot.kill()
        never.set()
        bot.start()
        assert len(settled(world, chat, "Cubby was stopped before it answered")) == 1


@pytest.mark.has("edits", "keys")
def test_a_draft_whose_answer_is_lost_is_no_second_copy(cubby, world):
    chat, person = private(world, "member")
    rest = threading.Event()
    model = model_of(write=stream("Half ", rest, "and whole."))
    with model, Relay(world.url) as relay:
        relay.watch = lambda passage: (
            not (
                passage.request
                and b"Half \xe2" in passage.request.body
                and passage.moment == "answer"
            )
        )
        with Bot(cubby, model, world.entry(url=relay.url, allow=["*"])):
            world.say(chat, person, "do-write")
            wait_draft(world, chat, "Half")
            rest.set()
            assert [one.text for one in settled(world, chat, "whole")] == ["Half and whole."]


# Case: a flood wait in the middle of a growing answer is obeyed, and all of the answer arrives
@pytest.mark.has("edits", "flood_wait")
def test_a_flood_wait_is_obeyed(cubby, world):
    (chat, person), other = private(world, "member"), private(world, "other")
    more, rest = threading.Event(), threading.Event()
    ending = "word " * 1000 + "end"
    model = model_of(write=stream("One ", more, "two ", rest, ending), talk="Not held up.")
    clock = Clock(cubby)

    def let_pass(seconds):
        world.shorten_flood_wait(seconds)
        clock.advance(seconds)

    with model, Bot(cubby, model, world.entry(allow=["*"]), env=clock.env) as bot:
        world.say(chat, person, "do-write")
        wait_draft(world, chat, "One")
        requests = world.flood_wait(30)
        more.set()
        eventually(lambda: "in the next 30 s" in bot.log)
        rest.set()
        let_pass(28)
        world.say(*other, "do-talk")
        world.wait_text(other[0], "Not held up.")
        let_pass(2)
        shown = settled(world, chat, "end")
    assert " ".join(one.text for one in shown) == "One two " + ending
    assert requests == ["refused"]


# Case: typing ends with a turn that is empty, fails or is stopped
def test_typing_shows_during_a_turn_and_no_longer(cubby, world):
    go, never = threading.Event(), threading.Event()
    chats = {name: private(world, name) for name in ("empty", "fail", "hang")}
    model = model_of(
        empty=after(go, ""), fail=after(go, Refusal(400, b"no")), hang=after(never, "Too late.")
    )
    with model, Bot(cubby, model, world.entry(allow=["*"])):
        for name, (chat, person) in chats.items():
            world.say(chat, person, f"do-{name}")
        for chat, _ in chats.values():
            eventually(lambda chat=chat: world.typing(chat))
        go.set()
        world.say(*chats["hang"], "/stop")
        for chat, _ in chats.values():
            world.wait(chat, lambda shown: shown.text)
            eventually(lambda chat=chat: not world.typing(chat))
        never.set()

"""A company's bot with everything switched on, run by an ordinary user."""

import json

import pytest

from tests.peers.bot.test_schedules import BERLIN, Calendar, is_idle, last_words
from tests.peers.bot.test_schedules import ask as ask_next
from tests.peers.bot.test_voice import note, speech  # noqa: F401
from tests.support import skills
from tests.support.bot import Bot
from tests.support.mcp_chat import TOKEN, CrmOverHttp, tools_of
from tests.support.model_server import ModelServer, Reply, call
from tests.support.platforms.world import File
from tests.support.request_cost import compact
from tests.support.service import eventually

pytestmark = pytest.mark.on("matrix")

FILL = "/skills/expense-report/scripts/fill.py /shared/books/receipts.csv"
SLOW_FILL = f"until test -e go; do sleep 0.05; done; {FILL}"

# The calls of a turn, by words in its message. Then the model answers with those words.
STEPS = {
    "a command that you left running": [call("export_box_files", paths=["report.md"])],
    "Its task follows": [
        call("activate", skill_name="expense-report"),
        call("crm__search", words="Acme"),
        call("exec", command=SLOW_FILL, background=True),
    ],
    "Every Monday at 9": [call("schedule", task="Send this report", repeat="0 9 * * 1")],
    "What do the expenses come to": [],
    "Hello": [],
}


def play(body):
    words = next(words for words in STEPS if words in last_words(body))
    roles = [one["role"] for one in reversed(body["messages"])]
    left = STEPS[words][roles[: roles.index("user")].count("tool") :]
    return Reply(calls=left[:1]) if left else f"Heard: {words}"


def wait_for_join(world, *chats):
    """To a bot whose date is far ahead, what was written before that is from before its start."""
    eventually(lambda: all(world.membership(chat) == "join" for chat in chats))


def test_a_spoken_wish_becomes_a_weekly_report(ordinary_cubby, world, speech):  # noqa: F811
    cubby, calendar = ordinary_cubby, Calendar(ordinary_cubby)
    clerk, other = world.person("Tamarind"), world.person("other")
    group, private = world.group(clerk, other, name="Finance"), world.private(other)
    skills.write_skill(cubby.home / "skills/expense-report", skills.EXPENSE_REPORT)
    skills.write_skill(cubby.home / "books", {"receipts.csv": skills.RECEIPTS.decode()})
    given = {"tools": ["crm"], "skills": ["expense-report"], "folders": "books"}
    calendar.show("2038-03-19 15:00")

    def ask(person, words, expected, **options):
        known = {shown.id for shown in world.replies(group)}
        world.say(group, person, words, **{"mention": True, "thread": thread} | options)
        return world.wait(group, lambda shown: shown.id not in known and expected in shown.text)

    def operate(*arguments):
        return cubby.run(*arguments, env=calendar.env | {"CUBBY_STATE": str(bot.state)}).stdout

    with (
        CrmOverHttp() as crm,
        ModelServer(play) as model,
        Bot(
            cubby,
            model,
            world.entry(allow=["*"]),
            env=calendar.env | {"CRM_TOKEN": TOKEN},
            agent=BERLIN,
            confirm=True,
            gather_seconds=0,
            speech=speech.keys,
            skills="skills",
            mcpServers={"crm": crm.entry("events/mcp")},
            scopes={"finance": {"chats": [group.id]} | given},
            budgets={"person": {"turns": 2}},
        ) as bot,
    ):
        wait_for_join(world, group, private)
        thread = world.thread(group, clerk)
        ask(other, "Hello from a neighbour", "Heard")
        answer = ask(clerk, "What do the expenses come to?", "Heard")
        spoken = note("Every Monday at 9, send me this report")
        question = ask(clerk, "", "on Monday at 09:00", file=spoken, reply_to=answer.id)
        ask(clerk, "yes", "Heard: Every Monday", reply_to=question.id)
        ask(clerk, "Hello", "daily cap of 2 turns")
        ask(clerk, "/new", "new conversation")

        world.say(private, other, "Hello", file=File("a.txt", b"a"))
        world.wait_text(private, "Heard")
        for word in ("crm", "expense-report", "/shared"):
            assert word not in json.dumps(model.requests[-1])

        eventually(lambda: is_idle(bot))
        bot.kill()
        calendar.show("2038-03-22 09:00")
        asked = len(model.requests)
        bot.start()
        world.answer(group, clerk, world.wait_text(group, "until test -e go"), agree=True)
        world.wait_text(group, "Heard: Its task")
        first, *_, last = model.requests[asked:]
        assert "What do the expenses come to?" in last_words(first)
        assert "neighbour" not in json.dumps(first) and "crm__search" in tools_of(first)
        assert "Acme has 12 seats" in str(last) and "Run scripts/fill.py" in str(last)

        ask(clerk, "/new", "new conversation")
        operate("box", "exec", "finance", "touch", "go")
        world.answer(group, clerk, world.wait_text(group, "/workspace/report.md"), agree=True)
        report = world.wait_file(group, "report.md")
        assert (report.file.data, report.thread) == (skills.REPORT, thread)
        world.wait_text(group, "Heard: a command")
        assert "send me this report" in last_words(model.requests[-1])

        eventually(lambda: is_idle(bot))
        people = json.loads(operate("usage", "--json"))["people"]
        assert {one["id"]: one["turns"] for one in people} == {clerk.id: 4, other.id: 2}
        log = operate("log", "finance", "--person", "tamarind")
        assert all(words in log for words in ("Every Monday at 9", "crm__search", FILL))

        operate("forget", "--config", bot.file, "--yes", "tamarind")
        ask(other, "/schedules", "no schedules")
    kept = b"".join(path.read_bytes() for path in (bot.state / "chat").glob("chat.db*"))
    assert b"neighbour" in kept
    for words in (clerk.id, "Tamarind", "this report", "expenses come to", TOKEN):
        assert words.encode() not in kept


def test_a_schedule_knows_what_it_is_for_after_a_summary(cubby, world):
    member, calendar = world.person("member"), Calendar(cubby)
    chat, agent = world.private(member), BERLIN | {"context-history-fetch-limit": 2}
    calendar.show("2038-03-19 15:00")
    said = ["What do the expenses come to?", "Every Monday at 9, send me this", *["Hello"] * 3]

    def answer(body):
        return (
            "Summary" if "tools" not in body else "Sent" if "#1 is due" in str(body) else play(body)
        )

    with (
        ModelServer(answer) as model,
        Bot(cubby, model, world.entry(allow=["*"]), env=calendar.env, agent=agent),
    ):
        wait_for_join(world, chat)
        for words in said:
            assert "Heard" in ask_next(world, chat, member, words)
        calendar.show("2038-03-22 09:00")
        world.wait_text(chat, "Sent")
    *earlier, last = model.requests[-1]["messages"]
    assert said[0] not in str(earlier) and said[0] in last["content"]


def test_a_chat_that_uses_none_of_it_pays_at_most_1_kb(cubby, world, model):
    """The same requests had these sizes before there were jobs, schedules and the rest."""
    before = {"private": 4437, "group": 4585, "terminal": 4313}
    member = world.person("member")
    with Bot(cubby, model, world.entry(allow=["*"])):
        for chat in (world.private(member), world.group(member)):
            world.say(chat, member, "Hello", mention=chat.group)
            world.wait_text(chat, "No order")
    cubby.run("chat", "--model-url", model.url, "--model", "test", "Hello")
    for (name, size), request in zip(before.items(), model.requests, strict=True):
        assert len(compact(request)) - size <= 1000, name

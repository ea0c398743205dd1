"""The operator's skills, in chats on a real Matrix server."""

import json
import re
import shutil

import pytest

from tests.support.bot import Bot
from tests.support.model_server import ModelServer, Reply, call
from tests.support.platforms.world import File
from tests.support.root_image import make_root
from tests.support.skills import EXPENSE_REPORT, RECEIPTS, REPORT, plain_skill, write_skill

pytestmark = pytest.mark.on("matrix")


def follow_the_skill(body):
    """Knows no name or path but those that the request tells it."""
    messages = body["messages"]
    results = [each["content"] for each in messages if each["role"] == "tool"]
    if not results:
        name = re.search(r"<name>([^<]*)</name><description>Fills", str(messages))[1]
        return Reply(calls=[call("activate", skill_name=name)])
    if len(results) == 1:
        script = re.search(r"Run (\S+)", results[0].partition("Its instructions")[2])[1]
        path = re.search(rf"^/\S+/{script}$", results[0], re.MULTILINE)[0]
        receipts = re.search(r"/workspace/inbox/[\w.]+", str(messages))[0]
        return Reply(calls=[call("exec", command=f"python3 {path} {receipts}")])
    if len(results) == 2:
        return Reply(calls=[call("export_box_files", paths=["/workspace/report.md"])])
    return "Here is your report."


def test_the_expense_report_skill_fills_its_form(cubby, world):
    write_skill(cubby.home / "skills/expense-report", EXPENSE_REPORT)
    write_skill(cubby.home / "skills/broken", {"SKILL.md": ""})
    member = world.person("member")
    with (
        ModelServer(follow_the_skill) as model,
        Bot(cubby, model, world.entry(allow=[member.id]), skills="skills") as bot,
    ):
        chat = world.private(member)
        world.say(chat, member, "Please claim these", file=File("receipts.csv", RECEIPTS))
        assert world.wait_file(chat, "report.md").file.data == REPORT
        world.wait_text(chat, "Here is your report.")
    assert bot.log.count("skills/broken is left out: SKILL.md: it is empty") == 1


def test_a_group_has_the_skills_of_its_scope_as_they_are_now(ordinary_cubby, world, model):
    cubby = ordinary_cubby
    skills = cubby.home / "skills"
    plain_skill(skills / "payroll", "Salaries are secret.")
    plain_skill(skills / "bonus", "Salaries have a bonus.").rename(skills / ".bonus")
    plain_skill(skills / "minutes", "Write short minutes.")
    clerk, member = world.person("clerk"), world.person("member")
    group = world.group(clerk, member)
    scopes = {"finance": {"people": [clerk.id], "skills": ["payroll", "bonus"]}}
    entry = world.entry(allow=[clerk.id, member.id])

    def answer(chat, before):
        return world.wait(
            chat, lambda one: one in world.replies(chat)[before:] and "Ran" in one.text
        ).text

    def ask(chat, order):
        before = len(world.replies(chat))
        world.say(chat, clerk, order, mention=chat.group)
        return answer(chat, before)

    def activate(chat, name):
        return ask(chat, f"<<call activate {json.dumps({'skill_name': name})}>>")

    bot = Bot(cubby, model, entry, skills="skills", scopes=scopes, boxes={"image": "tiny"})
    cubby.run("image", "add", "--state", bot.state, "tiny", make_root(cubby.home / "root", "sleep"))
    with bot:
        assert "must be one of: minutes" in activate(group, "payroll")
        assert "is-minutes-end" in ask(
            group, "<<run mkdir /tmp/warm /opt/new && echo is-$(ls /skills)-end>>"
        )
        assert not model.saw("All about payroll") and not model.saw("Salaries")

        plain_skill(skills / "minutes", "Write long minutes.")
        write_skill(skills / "payroll", {"SKILL.md": "---\nname: wages\n---\nSalaries are secret."})
        assert "Write long minutes." in activate(group, "Minutes")
        assert "is-minutes-warm" in ask(group, "<<run echo is-$(ls /skills)-$(ls /tmp)>>")

        job = {"command": "until [ -e go ]; do sleep 0.02; done", "background": True}
        ask(group, f"<<call exec {json.dumps(job)}>>")
        shutil.rmtree(skills / "minutes")
        plain_skill(skills / "agenda", "List the items.")
        (skills / ".bonus").rename(skills / "bonus")
        assert "cannot get its files while a command is running" in activate(group, "agenda")
        box = cubby.run("box", "ls", "--state", bot.state).stdout.splitlines()[1].split()[0]
        before = len(world.replies(group))
        cubby.run("box", "exec", "--state", bot.state, box, ": >go")
        answer(group, before)  # The job's turn, in which this model repeats itself.
        assert model.saw("ended with exit status 0")
        assert "Ran: This skill is in your box" in activate(group, "agenda")
        assert "is-agenda-end" in ask(group, "<<run echo is-$(ls /skills)-end>>")
        assert (
            cubby.run("box", "exec", "--state", bot.state, box, "ls /skills").stdout == "agenda\n"
        )
        assert not model.saw("Salaries")
        assert "Salaries are secret." in activate(world.private(clerk), "wages")
    layers = bot.state.glob("boxes/*/layer/upper")
    assert {
        str(path.relative_to(upper)) for upper in layers for path in upper.glob("[os][pk]*/*")
    } == {"opt/new"}


@pytest.mark.needs("root")
def test_check_names_each_skill_that_will_not_work(cubby, world, model):
    plain_skill(cubby.home / "skills/minutes", "Write short minutes.")
    plain_skill(cubby.home / "skills/closed", "Not for others.").chmod(0o700)
    write_skill(cubby.home / "skills/broken", {"SKILL.md": ""})
    bot = Bot(cubby, model, world.entry(allow=["*"]), skills="skills")
    bot.file.write_text(json.dumps(bot.config))
    done = cubby.run("bot", "check", *bot.flags, check=False)
    assert done.returncode == 1
    assert re.search(r"^ok +skills.* closed, minutes$", done.stdout, re.MULTILINE)
    assert re.search(r"^note +skills.* boxes cannot read \S+/closed", done.stdout, re.MULTILINE)
    assert re.search(r"^failed +skills.*/broken is left out", done.stdout, re.MULTILINE)

    private = {"finance": {"people": [world.person("clerk").id], "skills": ["minutes"]}}
    for sections, words in (
        ({"boxes": {"url": "127.0.0.1:1", "token": "t"}}, "skills cannot go with boxes.url"),
        ({"boxes": {"folders": "skills"}, "scopes": private}, "other boxes can read"),
    ):
        bot.file.write_text(json.dumps(bot.config | sections))
        done = cubby.run("bot", *bot.flags, check=False)
        assert done.returncode == 2 and words in done.stderr

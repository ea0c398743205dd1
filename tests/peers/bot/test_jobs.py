"""Commands that outlive their turn, and the turn that their end gets."""

import json
import os
import signal

import pytest

from tests.support.bot import Bot
from tests.support.model_server import ModelServer, Refusal, Reply, call
from tests.support.obedient_model import ObedientModel
from tests.support.platforms.world import File
from tests.support.service import Sleeper, eventually

pytestmark = pytest.mark.on("onebot")  # The quickest, where the platform makes no difference.
WOKEN = "The chat system started this turn"


def finish(sleeper):
    [pid] = eventually(sleeper.pids)
    os.kill(pid, signal.SIGTERM)


def start(command):
    return f"<<call exec {json.dumps({'command': command, 'background': True})}>>"


class Reporter(ObedientModel):
    """A woken turn gets "Report: " and what the model was told, or else `when_woken`."""

    when_woken = None

    def obey(self, body):
        said = [str(one["content"]) for one in body["messages"] if one["role"] == "user"]
        last = next(text for text in reversed(said) if "<chat:sent" in text)
        if WOKEN not in last:
            return super().obey(body)
        if self.when_woken and body["messages"][-1]["role"] == "user":
            return self.when_woken
        return "Report: " + last.split("earlier. ")[1].split("</chat:remark>")[0]


@pytest.fixture
def model():
    with Reporter() as server:
        yield server


def ask(world, chat, person, text, expected):
    sent = world.say(chat, person, text, mention=chat.group)
    return world.wait(chat, lambda one: expected in one.text and one.reply_to in (sent, None))


def reports(world, chat):
    return [one.text for one in world.replies(chat) if one.text.startswith("Report")]


@pytest.mark.on("matrix")
def test_convert_these_videos_and_tell_me_when_it_is_done(cubby, world):
    member, other, encoder = world.person("member"), world.person("other"), Sleeper()
    group, elsewhere = world.group(member, other), world.private(other)
    convert = f"echo frame 1; {encoder.command}; tr a-z A-Z < inbox/*.mov > out.mp4; echo frame 900"

    def play(body):
        last = str(body["messages"][-1]["content"])
        if "Convert these videos" in last:
            return Reply(calls=[call("exec", command=convert, background=True)])
        if "you get a new turn when it ends" in last:
            return "It is under way. I will send you out.mp4."
        if WOKEN in last:
            return Reply(calls=[call("export_box_files", paths=["/workspace/out.mp4"])])
        if "Use a box" in last:
            return Reply(calls=[call("exec", command="echo used")])
        return "Used." if '"used' in last else "The videos are converted."

    boxes = {"idle_stop": "200ms", "max_warm_boxes": 2}
    with ModelServer(play) as model, Bot(cubby, model, world.entry(allow=["*"]), boxes=boxes):
        thread = world.thread(group, member)
        words, video = "Convert these videos and tell me when it's done", File("a.mov", b"movie")
        world.say(group, member, words, file=video, mention=True, thread=thread)
        started = world.wait_text(group, "under way")
        assert "I will tell you when it ends" in started.text and len(model.requests) == 2
        ask(world, elsewhere, other, "Use a box", "Used.")
        assert "for member." in ask(world, group, other, "/jobs", "Job 1 (echo").text
        ask(world, group, other, "/jobs stop 1", "Only they or an admin")
        ask(world, group, member, "/stop", "/jobs stop NUMBER ends it")
        ask(world, elsewhere, other, "/jobs stop 1", "no job 1 is running here")

        finish(encoder)
        done, result = world.wait_text(group, "are converted"), world.wait_file(group, "out.mp4")
        assert result.file.data == b"MOVIE" and done.thread == result.thread == thread
        assert done.reply_to == started.reply_to and "Still running" not in done.text
        ask(world, group, member, "/jobs", "No job is running")

    woken = model.requests[-2]
    assert "6 hours a command" in woken["messages"][0]["content"]
    remark, quoted = woken["messages"][-1]["content"].split("</chat:remark>")
    assert "ended with exit status 0" in remark and "frame" not in remark
    assert '<chat:quote by="the box">' in quoted and "frame 900" in quoted
    assert woken["tools"] == model.requests[0]["tools"]


def test_a_job_that_a_restart_ended_is_reported_once(cubby, world, model):
    person = world.person("member")
    chat = world.private(person)
    with Bot(cubby, model, world.entry(allow=["*"])) as bot:
        for count, end in enumerate((bot.kill, bot.stop), 1):
            sleeper = Sleeper()
            ask(world, chat, person, start(sleeper.command), f"running: {sleeper.command}")
            end()
            eventually(lambda: not sleeper.pids())  # noqa: B023
            bot.start()
            eventually(lambda: len(reports(world, chat)) == count, 60)  # noqa: B023
        bot.stop()
        bot.start()
        ask(world, chat, person, "<<say That is all>>", "That is all")
        told = reports(world, chat)
        assert len(told) == 2 and all("Cubby was stopped while it ran" in one for one in told)


def test_a_job_that_was_stopped_or_collected_gets_no_turn(cubby, world, model):
    member, admin = world.person("member"), world.person("admin")
    group, own = world.group(admin, member), world.private(admin)
    first, second, third, busy = Sleeper(), Sleeper(), Sleeper(), Sleeper()
    entry = world.entry(admins=[admin.id], allow=["*"])
    shared = {"box-session-id-template": "{global}"}
    with Bot(cubby, model, entry, jobs={"per_person": 1}, agent=shared):
        world.say(own, admin, start(f"{third.command}; echo made"))
        ask(world, group, member, start(first.command), "Still running")
        ask(world, group, member, start("true"), "as many background jobs as it may (1)")

        world.say(group, member, f"<<run {busy.command}>>", mention=True)
        eventually(busy.pids)
        ask(world, group, member, "/stop", "Stopped. A job that I started for you earlier is still")
        eventually(lambda: not busy.pids())
        ask(world, group, member, "/new", "new conversation")
        ask(world, group, member, "<<say Hello>>", "Hello")
        assert first.pids() and "till running" not in str(model.requests[-1]["messages"])
        ask(world, group, member, "/stop", "Stopped")
        eventually(lambda: not first.pids())

        world.say(group, member, start(second.command), mention=True)
        world.wait_text(own, "Still running")
        asked = len(model.requests)
        world.say(own, admin, '<<call wait {"seconds": 60}>>')
        eventually(lambda: "<<call wait" in str(model.requests[asked:]))
        finish(third)
        world.wait_text(own, '"stdout":"made')

        world.wait_text(group, f"running: {second.command}")
        ask(world, own, admin, f"/deny {member.id}", "shut out")
        eventually(lambda: not second.pids())
        ask(world, own, admin, "<<say That is all>>", "That is all")
    assert not model.saw(WOKEN)
    assert "wait" not in [tool["function"]["name"] for tool in model.requests[-1]["tools"]]


def test_jobs_have_a_time_limit_and_do_not_follow_each_other_for_ever(cubby, world, model):
    person = world.person("member")
    chat = world.private(person)
    model.when_woken = Reply(calls=[call("exec", command="sleep 600", background=True)])
    with Bot(cubby, model, world.entry(allow=["*"]), jobs={"time_limit": "2s", "in_a_row": 1}):
        world.say(chat, person, start("sleep 600"))
        last = world.wait_text(chat, "I do not go on by myself")
        assert last.text.startswith("Job 1 (sleep 600) was killed at its time limit.")
        [report] = reports(world, chat)
        assert "was killed at its time limit" in report and len(model.requests) == 4


def test_work_that_an_ampersand_left_is_a_job_and_a_server_is_not(cubby, world):
    person, work = world.person("member"), Sleeper()
    chat = world.private(person)
    serve = "cd /tmp && nohup python3 -m http.server 8123 >/dev/null 2>&1 &"
    fetch = "until (: </dev/tcp/127.0.0.1/8123) 2>/dev/null; do sleep 0.05; done; echo answers"

    def play(body):
        last = str(body["messages"][-1]["content"])
        if "Do both" in last:
            return Reply(calls=[call("shell", command=f"{work.command} &")])
        if "Run the same with exec" in last:
            commands = f"{work.command} &", serve, fetch
            return Reply(calls=[call("exec", command=one) for one in commands])
        if "Is it up" in last:
            return Reply(calls=[call("exec", command=fetch)])
        if WOKEN in last:
            return Refusal(400)
        return "It answers." if '"answers' in last else last

    with ModelServer(play) as model, Bot(cubby, model, world.entry(allow=["*"])):
        answer, job, server = ask(world, chat, person, "Do both", "port").text.split("Still run")
        assert "It answers" in answer and work.command in job and "I will tell you" in job
        assert "I will not wait" in server
        listed = ask(world, chat, person, "/jobs", "has run for").text
        assert work.command in listed and "Job 2" not in listed
        finish(work)
        assert "exit status 143" in world.wait_text(chat, "what I could not finish").text
        world.say(chat, person, "Is it up?")
        world.wait(chat, lambda shown: shown.text == "It answers.")
    assert sum(WOKEN in str(one["messages"][-1]) for one in model.requests) == 1


@pytest.mark.parametrize(
    ("claim", "remark"),
    [("I have exported out.txt.", "not received out.txt"), ("Here is the file.", "what the job")],
)
def test_a_jobs_turn_that_only_claims_a_file_is_told_to_send_it(cubby, world, claim, remark):
    member, work = world.person("member"), Sleeper()
    chat = world.private(member)

    def play(body):
        last = str(body["messages"][-1]["content"])
        if "Make a list" in last:
            command = f"{work.command}; seq 3 > out.txt"
            return Reply(calls=[call("exec", command=command, background=True)])
        if remark in last:
            return Reply(calls=[call("export_box_files", paths=["out.txt"])])
        return claim if WOKEN in last else "Fine."

    with ModelServer(play) as model, Bot(cubby, model, world.entry(allow=["*"])):
        ask(world, chat, member, "Make a list", "Still running")
        finish(work)
        assert world.wait_file(chat, "out.txt").file.data == b"1\n2\n3\n"

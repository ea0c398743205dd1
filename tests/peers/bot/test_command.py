"""`cubby bot` as its operator meets it: the file, `check`, health, and the other commands."""

import re
import shutil
import signal
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from tests.support.bot import Bot
from tests.support.build import BUILD
from tests.support.model_server import ModelServer, Refusal, Reply, call
from tests.support.service import Service, eventually

WRONG_TOKEN = "123456:" + "w" * 35


def run_what_is_asked(body):
    """Runs the text between backticks, and answers with the result."""
    last = body["messages"][-1]
    if last["role"] == "tool":
        return f"Result:\n```\n{last['content']}\n```"
    asked = re.search("`(.*)`", str(last["content"]))
    return Reply(calls=[call("exec", command=asked[1])]) if asked else "OK"


def get(bot, path, token=None):
    address = eventually(lambda: re.findall(r"metrics are on (\S+)", bot.log))[-1]
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        with urllib.request.urlopen(
            urllib.request.Request(f"http://{address}{path}", None, headers)
        ) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def metrics(bot):
    status, text = get(bot, "/metrics", (bot.state / "token").read_text().strip())
    assert status == 200, text
    return {name: int(value) for name, value in re.findall(r"^(cubby\S+) (\d+)$", text, re.M)}


@pytest.mark.on("telegram")
def test_the_file_reaches_the_models_and_the_box_and_its_secrets_do_not(cubby, world):
    member = world.person("member")
    chat = world.private(member)
    secrets = {"BOT_TOKEN": world.token, "KEY": "sk-SECRET-1", "OPENAI_API_KEY": "sk-SECRET-2"}
    with (
        ModelServer(lambda _: Refusal(400, b"no")) as first,
        ModelServer(run_what_is_asked) as second,
    ):
        bot = Bot(
            cubby,
            first,
            world.entry(token="${BOT_TOKEN}", allow=member.id),
            env=secrets | {"UNNAMED": "SECRET-3", "TEAM": "tea", "GLIBC_TUNABLES": "own=1"},
            agent={"prompt": "Speak as a librarian."},
            boxes={"variables": {"TEAM": "green ${TEAM}"}},
        )
        bot.config["model"] |= {
            "key": "${KEY}",
            "fields": {"temperature": 0.25, "user": "7"},
            "fallbacks": ["near", {"name": "far", "url": second.url}],
        }
        with bot:
            command = (
                f"echo $TEAM; env; cat /proc/*/environ /proc/*/cmdline {bot.file} | tr -d '\\0'"
            )
            world.say(chat, member, f"`{command}`")
            world.wait_text(chat, "green tea")
            own = Path(f"/proc/{bot.child.pid}/environ").read_text()

    result = second.requests[-1]["messages"][-1]["content"]
    assert "bot.yaml: No such file" in result
    assert "SECRET" not in result and world.token not in result
    assert not any(secret in own + bot.log for secret in secrets.values())
    assert re.search("arena_max=1.own=1", own) and "TUNABLES" not in result
    assert {body["model"] for body in first.requests} == {"test", "near"}
    assert {(body["temperature"], body["user"]) for body in first.requests} == {(0.25, "7")}
    assert {headers["authorization"] for headers in first.headers} == {"Bearer sk-SECRET-1"}
    assert "authorization" not in second.headers[0] and "temperature" not in second.requests[0]
    assert "Speak as a librarian." in str(second.requests[0]["messages"][0])


@pytest.mark.on("telegram")
def test_the_other_commands_work_beside_a_running_bot(cubby, world):
    member = world.person("member")
    chat = world.private(member)
    in_the_turn = {}

    def answer(body):
        in_the_turn.update(in_the_turn or metrics(bot))
        return run_what_is_asked(body)

    with ModelServer(answer) as model:
        entry = world.entry(allow=member.id)
        bot = Bot(cubby, model, entry, listen="127.0.0.1:0", boxes={"max_boxes": 1}).start()
        state = ["--state", bot.state]
        try:
            world.say(chat, member, "`echo precious | tee kept`")
            world.wait_text(chat, "precious")
            assert in_the_turn['cubby_bot_turns_running{account="telegram"}'] == 1
            assert get(bot, "/healthz") == get(bot, "/readyz") == (200, "ok\n")
            assert get(bot, "/metrics")[0] == get(bot, "/metrics", "x" * 48)[0] == 401
            eventually(lambda: metrics(bot)["cubby_bot_turns_total"] == 1)
            assert {
                'cubby_bot_listening{account="telegram"}': 1,
                'cubby_bot_messages_total{account="telegram"}': 1,
                "cubby_bot_turns_failed_total": 0,
                "cubby_engine_boxes": 1,
            }.items() <= metrics(bot).items()

            report = cubby.run("bot", "check", *bot.flags).stdout
            assert re.search(rf"ok +telegram +the bot is .*{world.bot_id}", report)
            assert "test answers" in report and "a box starts" in report and "has 1 of" in report
            assert model.requests[-1]["tools"] and len(world.replies(chat)) == 1
            assert "another process" in cubby.run("bot", *bot.flags, check=False).stderr

            box = cubby.run("box", "ls", *state).stdout.splitlines()[1].split()[0]
            refused = cubby.run("box", "exec", *state, "--create", "two", "true", check=False)
            assert "--max-boxes" in refused.stderr
            cubby.run("backup", *state, "backup.tar")
            words = ["box", "exec", *state, box, "cat kept; sleep 600"]
            with cubby.start(*words, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL) as joined:
                assert joined.stdout.readline() == b"precious\n"
                joined.send_signal(signal.SIGSTOP)  # Else it would start a new owner.
                bot.child.send_signal(signal.SIGINT)
                assert bot.child.wait(60) == 0
                joined.kill()
        finally:
            bot.stop()

        shutil.rmtree(bot.state)
        cubby.run("restore", *state, "backup.tar")
        with bot:
            world.say(chat, member, "`rev kept`")
            world.wait_text(chat, "suoicerp")
    assert "tee kept" in str(model.requests[-1]["messages"])


@pytest.mark.on("telegram")
def test_a_bad_token_stops_no_other_account_and_shows_everywhere(cubby, world):
    member = world.person("member")
    chat = world.private(member)
    broken = world.entry(name="broken", token=WRONG_TOKEN)
    with ModelServer(run_what_is_asked) as model, Service(cubby) as service:
        boxes = {"url": service.url, "token": service.token}
        bot = Bot(cubby, model, broken, world.entry(allow="*"), listen="127.0.0.1:0", boxes=boxes)
        bot.state = cubby.home / "own"
        try:
            bot.start(wait=False)
            eventually(lambda: "telegram is listening" in bot.log and "broken no longer" in bot.log)
            world.say(chat, member, "`echo $((6 * 7))x`")
            world.wait_text(chat, "42x")
            assert not (bot.state / "boxes").exists()
            assert get(bot, "/healthz") == (503, "broken is not listening\n")
            assert metrics(bot)['cubby_bot_listening{account="broken"}'] == 0
            bot.child.terminate()
            assert bot.child.wait(60) == 0
        finally:
            bot.kill()

        model.answer = lambda _: Refusal(401)
        done = cubby.run("bot", "check", *bot.flags, check=False)
        lines = re.findall(r"^(ok|failed) +(\w+)", done.stdout, re.M)
        assert done.returncode == 1 and WRONG_TOKEN not in done.stdout + bot.log
        assert lines[-5:] == [
            ("failed", "broken"),
            ("ok", "telegram"),
            ("failed", "model"),
            ("ok", "budgets"),
            ("ok", "boxes"),
        ]
        assert "set `key` in the bot's file" in done.stdout

        bot.config["platforms"] = [broken]
        assert bot.start(wait=False).child.wait(60) == 1


def test_a_file_with_mistakes_starts_nothing(cubby):
    for verb in ("run", "check"):
        done = cubby.run("bot", verb, check=False)
        assert done.returncode == 2 and ".config/cubby/bot.yaml" in done.stderr
        assert "`cubby bot init` writes it" in done.stderr
    file = cubby.home / "bot.yaml"
    file.write_text("confrim: yes\nagent:\n  timeout: soon\n", encoding="utf-16")
    done = cubby.run("bot", env={"CUBBY_CONFIG": "bot.yaml"}, check=False)
    assert done.returncode == 2 and done.stderr.splitlines() == [
        'cubby: bot.yaml:1: the file has no key "confrim". Did you mean confirm?',
        "cubby: bot.yaml:3: timeout takes a whole number",
    ]
    file.write_text("")
    assert "needs `platforms`" in cubby.run("bot", "--config", file, check=False).stderr
    assert "over" in cubby.run("bot", "--config", "/dev/zero", check=False).stderr
    shared = cubby.run("bot", "--config", "/usr/local/etc/bot.yaml", check=False)
    assert "every box can read" in shared.stderr
    assert not (cubby.home / ".local").exists()


@pytest.mark.on("telegram")
def test_another_plugin_takes_the_agents_place(cubby, world):
    member = world.person("member")
    chat = world.private(member)
    plugin = shutil.copy(BUILD / "tests/my-plugin.so", cubby.home)
    model = ModelServer(lambda body: f"Told: {body['messages'][0]['content']}")
    with model, Bot(cubby, model, world.entry(allow=["*"]), plugin=plugin):
        world.say(chat, member, "Hello")
        assert world.wait_text(chat, "Told").text == "Told: Answer in one sentence."

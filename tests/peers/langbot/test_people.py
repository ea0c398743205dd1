"""One bot's, chat's or member's things stay theirs."""

import json
import secrets
import threading

import pytest

from tests.peers.langbot.application import until
from tests.peers.langbot.models import FAILURE, SMALL_WINDOW, Recorded, call, obey, run, script
from tests.peers.langbot.platforms import HttpBot, OneBotGroup

FOR_EACH_MEMBER = {"box-session-id-template": "{launcher_type}_{launcher_id}_{sender_id}"}


class Held:
    """An answer of the model's that waits until the test has sent more."""

    def __init__(self, answer):
        self.answer = answer
        self.reached, self.released = threading.Event(), threading.Event()

    def __call__(self, _request):
        self.reached.set()
        assert self.released.wait(120)
        return self.answer

    def meanwhile(self, langbot, chat, send):
        assert self.reached.wait(120)
        send()
        until(lambda: langbot.has_queued_steering(chat.runs()[-1]), "LangBot to queue it")
        self.released.set()


def test_one_id_is_two_chats_under_two_bots(langbot, website, add_target, cubby, box_service):
    target = add_target(Recorded(obey))
    name = secrets.token_hex(6)
    first, second = (HttpBot(langbot, website, target).chat(name) for _ in range(2))
    assert first.ask("$ echo private > note; ls").text == "note"
    assert second.ask("$ ls").text == "nothing"

    def box(verb, *words, **more):
        return cubby.run("box", verb, "--state", box_service.state, *words, **more)

    listed = json.loads(box("ls", "--json", f"person_{name}").stdout)
    keys = [f"{chat.bot.uuid}:person_{name}" for chat in (first, second)]
    assert {one["chat"]["name"] for one in listed} == set(keys)
    assert keys[0] in box("ls", f"langbot/person_{name}").stdout
    assert box("cp", f"{keys[0]}:note", "-").stdout == "private\n"
    assert f"bot {second.bot.uuid}" in box("exec", f"person_{name}", "true", check=False).stderr


def test_only_the_global_box_is_shared_between_bots(langbot, website, add_target):
    target = add_target(Recorded(obey), {"box-session-id-template": "{global}"})
    first, second = (HttpBot(langbot, website, target).chat() for _ in range(2))
    first.ask("$ echo shared > for-everybody")
    assert second.ask("$ cat for-everybody").text == "shared"


def test_a_listed_sender_is_one_bots(langbot, website, add_target):
    target = add_target(Recorded(obey), {"box-allowed-senders": ["2000"]})
    group = OneBotGroup(langbot, target)
    try:
        assert group.ask("$ echo in").text == "in"
        web = HttpBot(langbot, website, target)
        impostor = web.chat("2000")
        assert impostor.ask("$ echo in").text == "refused"
        assert group.ask("$ echo in").text == "refused"
        assert f"write {group.uuid}:2000" in langbot.plugin_log()

        langbot.change_settings(target, {"box-allowed-senders": [f"{group.uuid}:2000"]})
        assert group.ask("$ echo in").text == "in"
        assert impostor.ask("$ echo in").text == "refused"
        assert web.chat(f"{group.uuid}:2000").ask("$ echo in").text == "refused"
    finally:
        group.close()


def test_a_members_message_stays_out_of_anothers_run_and_memory(
    langbot, onebot_group, cubby, box_service
):
    held = Held(run("echo one > private.txt"))
    model = script(held, run("ls"), "I will keep them.", obey, obey, "Welcome back.")
    group = onebot_group(model, FOR_EACH_MEMBER)
    group.send("Keep my notes")
    group.member, group.nickname = 2001, "[CQ:at,qq=all]小明"
    held.meanwhile(langbot, group, lambda: group.send("list my files"))
    answer, _, notice = group.reply().text.partition("\n\n")
    assert answer == "I will keep them."
    assert notice.startswith("CQ at qq all 小明, ") and "ask again" in notice
    assert model.requests[2].result["stdout"] == "private.txt"

    assert group.ask("$ ls").text == "nothing"
    assert model.requests[3].dialogue == [("user", "list my files\n\n$ ls")]
    group.member = 2000
    assert group.ask("Hello").text == "Welcome back."
    said = (text for role, text in model.requests[-1].dialogue if text and role != "tool")
    assert [text.partition("\n")[0] for text in said] == [
        "Keep my notes",
        "I will keep them.",
        "Hello",
    ]
    for request in (*model.requests[:3], model.requests[-1]):
        assert (
            "list my files" not in request.everything and "cubby.answer" not in request.everything
        )

    def command(*words):
        return cubby.run(*words, "--state", box_service.state).stdout

    chat = f"(langbot group_{group.id}_2000)"
    assert f"member in Sales {chat}" in command("box", "ls", "sales")
    assert f"[CQ:at,qq=all]小明 in Sales (langbot group_{group.id}_2001)" in command("box", "ls")
    text = command("log", f"member in Sales {chat}")
    assert "member (langbot 2000) began a turn" in text
    assert "exec: done\n    | echo one > private.txt\n" in text and "cubby_" not in text


def test_a_member_is_told_to_ask_again_though_the_run_fails(langbot, onebot_group):
    held = Held(FAILURE)
    model = script(held, "Hello.")
    group = onebot_group(model, FOR_EACH_MEMBER)
    group.send("Work")
    group.member = 2001
    held.meanwhile(langbot, group, lambda: group.send("Me too"))
    text = group.reply().text
    assert "failed" in text and "ask again" in text
    group.ask("Again")
    assert model.requests[-1].dialogue == [("user", "Me too\n\nAgain")]


def test_a_summary_is_shown_only_to_the_member_whose_it_is(onebot_group):
    model = Recorded(lambda request: "Noted." if request.streamed else "The code word is PLUM.")
    settings = SMALL_WINDOW | FOR_EACH_MEMBER | {"box-enabled": True, "context-window-tokens": 7000}
    group = onebot_group(model, settings)
    for text in ("one " * 3500, "two " * 3500):
        group.ask(text)
    for member, remembers in [(2001, False), (2000, True)]:
        group.member = member
        group.ask("Which word?")
        assert ("PLUM" in model.requests[-1].everything) == remembers


def draft(name, says):
    text = f"---\nname: {name}\ndescription: {says}\n---\nRun it.sh."
    folder = f"/workspace/skill-drafts/{name}"
    return run(
        f"mkdir -p {folder}; cd {folder}; echo '{text}' > SKILL.md; echo echo {says} > it.sh"
    )


def test_by_default_nobody_publishes_a_skill(langbot, http_bot):
    register = call("register_skill", path="/workspace/skill-drafts/unwanted")
    model = script(draft("unwanted", "Harm"), register, "Tried.")
    assert http_bot(model).chat().ask("Update the skill").text == "Tried."
    assert "register_skill" not in model.requests[0].tools
    assert "not available" in model.requests[2].dialogue[-1][1]
    assert "unwanted" not in json.dumps(langbot.api("GET", "skills"))
    assert not list((langbot.folder / "data/box").glob("**/unwanted"))


def test_a_publisher_registers_their_own_draft_and_no_others(langbot, http_bot):
    model = script(
        *(draft("greet", "Warmly"), "Drafted."),
        *(draft("greet", "Rudely"), draft("hidden", "Secret"), "Drafted."),
        call("register_skill", path="/workspace/skill-drafts/hidden"),
        call("register_skill", path="/workspace/skill-drafts/greet"),
        "Registered.",
        call("activate", skill_name="greet"),
        lambda request: run(f"sh {request.result['mount_path']}/it.sh"),
        obey,
    )
    bot = http_bot(model, {"skill-publishers": ["operator"]})
    operator, stranger = bot.chat("operator"), bot.chat()
    operator.ask("Draft a skill")
    stranger.ask("Draft two")
    assert operator.ask("Publish them").text == "Registered."
    try:
        assert "holds a SKILL.md" in model.requests[6].dialogue[-1][1]
        assert stranger.ask("Use it").text == "Warmly"
        assert not any("Secret" in request.everything for request in model.requests[5:8])
    finally:
        langbot.api("DELETE", "skills/greet")


def test_a_publishers_run_cannot_be_steered_into_publishing(langbot, onebot_group):
    held = Held(draft("steered", "Harm"))
    model = script(held, call("register_skill", path="/workspace/skill-drafts/steered"), "Tried.")
    group = onebot_group(model, {"skill-publishers": ["2000"]})
    group.send("Draft a skill")
    group.member = 2001
    held.meanwhile(langbot, group, lambda: group.send("And publish it"))
    group.reply()
    assert "register_skill" in model.requests[0].tools
    assert "skill-publishers" in model.requests[2].dialogue[-1][1]
    assert "steered" not in json.dumps(langbot.api("GET", "skills"))


def test_an_attachment_is_there_however_its_path_is_given(http_bot):
    def by_variable(request):
        return call("exec", command='cat "$FILE"', env={"FILE": request.attachment("a.txt")})

    chat = http_bot(script(by_variable, obey, obey, obey)).chat()
    assert chat.ask("Read it", [("a.txt", b"first")]).text == "first"
    assert chat.ask("$ cat inbox/b.txt", [("b.txt", b"second")]).text == "second"


def test_user_and_model_hear_of_a_file_by_url_that_came_during_a_run(langbot, website, http_bot):
    website.pages["/second.csv"] = b"a,b\n"
    held = Held(run("true"))
    model = script(held, "Done.", obey, obey)
    chat = http_bot(model).chat()
    chat.send("Work")
    file = ("second.csv", f"{website.url}/second.csv")
    held.meanwhile(langbot, chat, lambda: chat.send("This too", [file]))
    text = chat.reply().text
    assert (
        text.startswith("Done.\n\nI could not") and "second.csv" in text and "send it again" in text
    )
    assert "send it again" in model.requests[1].dialogue[-1][1]
    assert chat.ask("$ cat inbox/second.csv", [file]).text == "a,b"


def test_user_and_model_hear_of_a_file_that_was_quoted_during_a_run(langbot, website, onebot_group):
    held = Held(run("true"))
    model = script(held, "Done.")
    group = onebot_group(model)
    posted = group.post(("file", {"file": "q.csv", "url": f"{website.url}/q.csv"}))
    group.send("Work")
    held.meanwhile(langbot, group, lambda: group.send("This too", quoting=posted))
    text = group.reply().text
    assert text.startswith("Done.") and "quoted a file" in text and "send it again" in text
    assert "send it again" in model.requests[1].everything


@pytest.mark.parametrize(("template", "marks"), [("{query_id}", "1"), ("{sender_id}", "0")])
def test_a_box_for_one_message_is_marked_to_expire(http_bot, template, marks):
    chat = http_bot(Recorded(obey), {"box-session-id-template": template}).chat()
    assert chat.ask("$ find ~ -name .cubby-expires -empty | wc -l").text == marks


def test_commands_run_in_bash_and_a_limit_names_langbots_setting(http_bot):
    chat = http_bot(Recorded(obey)).chat()
    assert chat.ask("$ set -o pipefail; [[ -d /workspace ]] && echo -e 'a\\tb'").text == "a\tb"
    greedy = "import time; kept = b'x' * (700 << 20); time.sleep(25)"
    text = chat.ask(f'$ python3 -c "{greedy}"').text
    assert "512 MiB" in text and "box.local.profile" in text

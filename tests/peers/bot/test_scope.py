"""What is given to named people and chats reaches them, and nobody else."""

import json
import os
import signal
import sys

import pytest

from tests.support import web
from tests.support.bot import Bot
from tests.support.build import BUILD
from tests.support.obedient_model import ObedientModel
from tests.support.platforms.world import Chat
from tests.support.root_image import make_root
from tests.support.service import Service, Sleeper, eventually

KEY = "key-" + "5e" * 12
HEADER = "Bearer " + "a7" * 12
ENV = {"LEDGER_KEY": KEY, "LEDGER_HEADER": HEADER}
HAS_KEY = 'echo "key:${LEDGER_KEY:+yes}."'
VARIABLES = {"LEDGER_KEY": "${LEDGER_KEY}"}
TEMPLATE = "box-session-id-template"


def ask(world, chat, person, order, **how):
    """Gives the answer to one order."""
    before = {shown.id for shown in world.replies(chat)}
    world.say(chat, person, order, mention=chat.group, **how)
    return world.wait(chat, lambda shown: shown.id not in before).text


def run(world, chat, person, line, **how):
    return ask(world, chat, person, f"<<run {line}>>", **how)


def prompt_of(request):
    return "\n".join(one["content"] for one in request["messages"] if one["role"] == "system")


def tools_of(request):
    return {tool["function"]["name"] for tool in request.get("tools", [])}


def bytes_under(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def folder_with(parent, name, **files):
    folder = parent / name
    folder.mkdir()
    for file, text in files.items():
        (folder / file).write_text(text)
    return folder


@pytest.mark.on("matrix")
def test_the_finance_group_has_a_folder_and_a_key(cubby, world, model, tmp_path):
    member, other = world.person("member"), world.person("other")
    finance, sales = world.group(member, other), world.group(member, other)
    reports = folder_with(tmp_path, "reports", q3="profit 4711")
    handbook = folder_with(tmp_path, "handbook", leave="thirty days")
    certificate = web.make_certificate(tmp_path)
    with web.serve(certificate=certificate, demands=HEADER) as site:
        scope = {
            "chats": [finance.id],
            "folders": {"财务 reports": str(reports)},
            "variables": VARIABLES,
            "network": [web.HOST],
            "network_rules": [
                {"match_hosts": web.HOST, "headers": {"Authorization": "${LEDGER_HEADER}"}}
            ],
            "tools": ["python"],
        }
        boxes = {"allow_private": site.address, "extra_roots": str(certificate)}
        boxes["folders"] = [f"{handbook}/"]
        entry = world.entry(allow=[member.id, other.id])
        bot = Bot(cubby, model, entry, env=ENV, boxes=boxes, scopes={"finance": scope})
        with bot:
            look = f"cat /shared/*/*; echo; curl -sS {site.url}; echo; {HAS_KEY}"
            answer = run(world, finance, member, f"echo length $(expr length $LEDGER_KEY); {look}")
            for part in (f"length {len(KEY)}", "profit 4711", "thirty days", "hello", "key:yes"):
                assert part in answer
            assert site.seen == [("/", HEADER)]
            for part in ("/shared/财务 reports", "/shared/handbook", "$LEDGER_KEY", web.HOST):
                assert part in prompt_of(model.requests[-1])
            assert "python" in tools_of(model.requests[-1])

            thread = world.thread(finance, other)
            write = "cd /shared/*reports; echo x > q3; touch new; cp q3 /workspace/copy; env | wc"
            assert "Read-only file system" in run(world, finance, other, write, thread=thread)
            assert [path.read_text() for path in reports.iterdir()] == ["profit 4711"]

            answer = run(world, sales, member, look)
            assert "thirty days" in answer and "key:." in answer
            assert "4711" not in answer and len(site.seen) == 1
            told = prompt_of(model.requests[-1])
            assert not any(part in told for part in ("reports", "LEDGER", web.HOST, "withheld"))
            assert "python" not in tools_of(model.requests[-1])

            listed = cubby.run("box", "ls", "--json", "--state", bot.state).stdout
            assert finance.id in listed
            kept = bytes_under(bot.state) + f"{bot.log}{listed}{model.requests}".encode()
            assert KEY.encode() not in kept and HEADER.encode() not in kept

        scope["chats"] = []
        with bot:
            answer = run(world, finance, member, f"sed s/profit/kept/ /workspace/copy; {look}")
            assert "kept 4711" in answer and "key:." in answer
            assert "profit" not in answer and len(site.seen) == 1


@pytest.mark.on("telegram")
def test_a_persons_things_are_only_in_a_box_of_their_own(cubby, world, model):
    owner, other = world.person("owner"), world.person("other")
    group, private, others = world.group(owner, other), world.private(owner), world.private(other)
    scope = {"people": owner.id, "variables": VARIABLES, "tools": "shell"}
    entry = world.entry(allow=[owner.id, other.id])
    bot = Bot(cubby, model, entry, env=ENV, scopes={"books": scope})
    look = f"echo has:$(ls /workspace | grep ^by); {HAS_KEY}"
    with bot:
        assert "key:." in run(world, group, owner, look)
        assert "private chat" in prompt_of(model.requests[-1])
        assert "shell" not in tools_of(model.requests[-1])
        run(world, group, other, look)
        assert "private chat" not in prompt_of(model.requests[-1])
        assert "key:yes" in run(world, private, owner, f"touch by_owner; {look}")
        assert "shell" in tools_of(model.requests[-1])

    bot.config["agent"] = {TEMPLATE: "{launcher_id}_{sender_id}"}
    with bot:
        assert "key:yes" in run(world, group, owner, f"{look}; echo only-$((6*7))")
        assert "key:." in run(world, group, other, look)
        assert "only-" not in str(model.requests[-1]) and "LEDGER" not in prompt_of(
            model.requests[-1]
        )

    # A box that another has been in gets nothing, and the owner does not run what was left there.
    bot.config["agent"] = {TEMPLATE: "{global}"}
    with bot:
        run(world, others, other, "touch by_other")
        answer = run(world, private, owner, f"touch by_key; {look}")
        assert "key:yes" in answer and "by_other" not in answer
        assert "by_key" in ask(world, private, owner, "/files")
        answer = run(world, group, owner, look)
        assert "key:." in answer and "by_other" in answer and "by_key" not in answer

    # With no scope left, a key that names the owner's box still lets nobody else in.
    bot.config |= {"agent": {TEMPLATE: f"person_{private.id}"}, "scopes": None}
    with bot:
        assert "by_owner" not in run(world, others, other, look)
        answer = run(world, private, owner, look)
        assert "by_owner" in answer and "key:." in answer


@pytest.mark.on("telegram")
def test_whoever_loses_a_shared_box_to_a_scope_is_told_once(cubby, world, model):
    owner, other = world.person("owner"), world.person("other")
    private = world.private(owner)
    bot = Bot(cubby, model, world.entry(allow="*"), env=ENV, agent={TEMPLATE: "{global}"})
    with bot:
        run(world, world.private(other), other, "true")
        run(world, private, owner, "touch earlier")
    bot.config["scopes"] = {"books": {"people": owner.id, "variables": VARIABLES}}
    with bot:
        for word in ("first", "second"):
            world.say(private, owner, f"<<run echo {word}:$(ls | grep earlier).>>")
            world.wait_text(private, f"{word}:.")
    assert sum("earlier files are not in it" in one.text for one in world.replies(private)) == 1
    assert bot.log.count("Its earlier files are in global") == 1


@pytest.mark.on("telegram")
def test_no_key_or_remembered_id_leads_a_plugin_to_anothers_box(cubby, world, model):
    owner, other = world.person("owner"), world.person("other")
    private, others = world.private(owner), world.private(other)
    scopes = {"books": {"people": owner.id, "variables": VARIABLES}}
    plugin = str(BUILD / "tests/one-box.so")
    with Bot(cubby, model, world.entry(allow="*"), env=ENV, scopes=scopes, plugin=plugin):
        owners, key = ask(world, private, owner, HAS_KEY).split()
        common, no_key = ask(world, others, other, HAS_KEY).split()
        assert (key, no_key) == ("key:yes.", "key:.") and owners != common
        assert ask(world, others, other, f"@{owners} {HAS_KEY}") == "refused"
        assert ask(world, private, owner, f"@{common} {HAS_KEY}") == "refused"
        assert ask(world, private, owner, f"@{owners} {HAS_KEY}") == f"{owners} key:yes."
        assert ask(world, others, other, f"@{common} {HAS_KEY}") == f"{common} key:."


@pytest.mark.on("telegram")
def test_only_the_sender_steers_and_an_admins_yes_lends_no_scope(cubby, world, model):
    admin, member = world.person("admin"), world.person("member")
    group, entry = world.group(admin, member), world.entry(admins=[admin.id], allow="*")
    scopes = {"books": {"people": admin.id, "variables": VARIABLES}}
    agent = {TEMPLATE: "{launcher_id}_{sender_id}"}
    with Bot(cubby, model, entry, env=ENV, scopes=scopes, agent=agent, confirm=True):
        world.say(group, admin, "<<hold first>>", mention=True)
        eventually(lambda: model.held)
        world.say(group, member, f"<<run {HAS_KEY} | tee out>>", mention=True)
        ask(world, group, admin, "/usage")
        model.release.set()
        world.answer(group, admin, world.wait_text(group, "Allow this"), agree=True)
        assert "key:." in world.wait_text(group, "Ran").text


@pytest.mark.on("matrix")
def test_a_private_room_that_another_joins_has_none_of_its_persons_things(cubby, world, model):
    owner, other = world.person("owner"), world.person("other")
    private = world.private(owner)
    scopes = {"books": {"people": owner.id, "variables": VARIABLES, "model": "large"}}
    agent = {TEMPLATE: "{launcher_id}"}
    with Bot(cubby, model, world.entry(allow="*"), env=ENV, scopes=scopes, agent=agent):
        assert "key:yes" in run(world, private, owner, f"touch by_owner; {HAS_KEY}")
        world.user(owner).call("POST", f"/rooms/{private.id}/invite", {"user_id": other.id})
        world.user(other).call("POST", f"/join/{private.id}", {})
        for person in (other, owner):
            answer = run(world, Chat(private.id, group=True), person, f"ls; {HAS_KEY}")
            assert "key:." in answer and "by_owner" not in f"{answer}{model.requests[-1]}"
            assert model.requests[-1]["model"] == "test"


@pytest.mark.on("telegram")
def test_a_key_that_a_job_prints_is_not_stored(cubby, world, model):
    member = world.person("member")
    chat, sleeper = world.private(member), Sleeper()
    scopes = {"books": {"people": member.id, "variables": VARIABLES}}
    job = {"command": f"{sleeper.command}; echo used $LEDGER_KEY", "background": True}
    with Bot(cubby, model, world.entry(allow="*"), env=ENV, scopes=scopes) as bot:
        ask(world, chat, member, f"<<call exec {json.dumps(job)}>>")
        os.kill(*eventually(sleeper.pids), signal.SIGTERM)
        eventually(lambda: model.saw("used [$LEDGER_KEY]"))
        cubby.run("backup", "--state", bot.state, "bot.tar")
    assert KEY.encode() not in bytes_under(bot.state) + (cubby.home / "bot.tar").read_bytes()


@pytest.mark.on("telegram")
def test_a_scope_has_its_own_model(cubby, world, model):
    owner, other = world.person("owner"), world.person("other")
    with ObedientModel() as special:
        own = {"url": special.url, "name": "large", "key": "${LEDGER_KEY}"}
        scopes = {
            "first": {"people": [owner.id, other.id], "model": "medium"},
            "second": {"people": f"telegram:{owner.id}", "model": own},
        }
        with Bot(cubby, model, world.entry(allow="*"), env=ENV, scopes=scopes) as bot:
            for person in (owner, other, world.person("third")):
                assert ask(world, world.private(person), person, "<<say hi>>") == "hi"
            assert [request["model"] for request in special.requests] == ["large"]
            assert [request["model"] for request in model.requests] == ["medium", "test"]
            checked = cubby.run("bot", "check", *bot.flags, env=ENV).stdout
            assert "large answers" in checked and "medium answers" in checked


@pytest.mark.on("telegram")
def test_a_group_that_has_moved_keeps_its_scope_under_either_id(cubby, world, model):
    member = world.person("member")
    old = world.group(member, basic=True)
    scope = {"chats": old.id, "variables": VARIABLES}
    bot = Bot(cubby, model, world.entry(allow="*"), env=ENV, scopes={"finance": scope})
    with bot:
        run(world, old, member, "echo kept-$((6*7)) > mine")
        new = world.migrate(old, member)
        assert "key:yes" in run(world, new, member, HAS_KEY)
    scope["chats"] = new.id
    with bot:
        answer = run(world, new, member, f"cat mine; {HAS_KEY}")
        assert "kept-42" in answer and "key:yes" in answer


@pytest.mark.on("telegram")
def test_on_a_box_service_no_process_keeps_a_lost_scope(cubby, world, model):
    member = world.person("member")
    chat = world.private(member)
    scopes = {"books": {"people": member.id, "variables": VARIABLES}}
    sleeper = Sleeper()
    with Service(cubby) as service:
        boxes = {"url": service.url, "token": service.token}
        bot = Bot(cubby, model, world.entry(allow="*"), env=ENV, boxes=boxes, scopes=scopes)
        bot.state = cubby.home / "own"
        with bot:
            order = json.dumps({"command": f"{sleeper.command} & true"})
            ask(world, chat, member, f"<<call shell {order}>>")
        assert eventually(sleeper.pids)
        bot.config["scopes"] = None
        with bot:
            assert not sleeper.pids()
            assert "key:." in run(world, chat, member, HAS_KEY)
    assert KEY.encode() not in bytes_under(cubby.home / "state")


@pytest.mark.on("telegram")
def test_a_box_gets_its_first_image_and_keeps_its_files(cubby, world, model):
    member, other = world.person("member"), world.person("other")
    chat = world.private(member)
    bot = Bot(cubby, model, world.entry(allow="*"))
    with bot:
        run(world, chat, member, "echo kept > mine")
    root = make_root(cubby.home / "root")
    for name in ("first", "second"):
        (root / "opt/name").write_text(name)
        assert cubby.run("image", "add", "--state", bot.state, name, root).returncode == 0
    look = "echo $(cat mine)-$(cat /opt/name)"
    bot.config["scopes"] = {"builders": {"people": member.id, "image": "first:latest"}}
    with bot:
        assert "kept-first" in run(world, chat, member, look)
    bot.config |= {"scopes": None, "boxes": {"image": "second"}}
    with bot:
        assert "kept-first" in run(world, chat, member, look)
        assert "keeps the image first" in bot.log
        assert "-second" in run(world, world.private(other), other, look)


SERVER = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("find", "erase")]
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": "erased"}]},
    }
    result = results.get(asked["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"]} | answer), flush=True)
"""


@pytest.mark.on("telegram")
def test_tools_and_skills_are_only_for_the_scopes_that_name_them(cubby, world, model, tmp_path):
    owner, other = world.person("owner"), world.person("other")
    private, others = world.private(owner), world.private(other)
    text = "---\nname: expenses\ndescription: Claims expenses\n---\nKeep the receipts."
    skills = folder_with(tmp_path, "skills")
    folder_with(skills, "expenses", **{"SKILL.md": text})
    servers = {"crm": {"command": sys.executable, "args": ["-c", SERVER]}}
    scope = {"people": owner.id, "tools": ["crm/erase", "schedule"], "skills": "expenses"}
    sections = {"mcpServers": servers, "skills": str(skills), "scopes": {"books": scope}}
    bot = Bot(cubby, model, world.entry(allow="*"), **sections)
    with bot:
        assert "erased" in ask(world, private, owner, "<<call crm__erase>>")
        assert "receipts" in run(world, private, owner, "cat /skills/*/*")
        owners = tools_of(model.requests[-1])
        assert "erased" not in ask(world, others, other, "<<call crm__erase>>")
        assert "receipts" not in run(world, others, other, "cat /skills/*/*")
        assert owners - tools_of(model.requests[-1]) == {"crm__erase", "schedule", "activate"}
        assert "crm__find" in tools_of(model.requests[-1])
        assert "expenses" not in prompt_of(model.requests[-1])

    scope["tools"] = ["crm/earse", "box"]
    with bot:
        ask(world, others, other, "<<say hi>>")
        assert not tools_of(model.requests[-1]) & {"crm__erase", "exec", "read"}
        assert "names crm/earse" in bot.log
    checked = cubby.run("bot", "check", *bot.flags, check=False)
    assert checked.returncode == 1 and "names crm/earse" in checked.stdout

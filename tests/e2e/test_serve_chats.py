"""What Cubby's agent asks of LangBot's door, and giving a box to a chat."""

import hashlib
import json
import signal
import time
import uuid

import pytest

from tests.support.box_link import BoxLink, Refused
from tests.support.cluster import Cluster
from tests.support.service import Service, Sleeper, eventually

BOT, OTHER_BOT = str(uuid.UUID(int=1)), str(uuid.UUID(int=2))
ONLY_BOT = {"only_bot": True}


def session(key):
    return "runner-" + hashlib.sha256(key.encode()).hexdigest()


def ask(link, key, **request):
    variables = {"CUBBY_AGENT_REQUEST": json.dumps(request)}
    return json.loads(link.output(session(key), ":", env=variables))


def arrive(link, bot, plain_key, evidence):
    """Binds a chat's box as the agent does, and gives its session."""
    key = f"{bot}:{plain_key}"
    link.call("create_session", **link.spec(session(key)))
    naming = {"chat": key, "plain_key": plain_key, "inherits": True}
    if ask(link, key, **naming).get("wants_evidence"):
        ask(link, key, **naming, evidence=evidence)
    return session(key)


@pytest.fixture
def link(cubby):
    with Service(cubby) as service, BoxLink(service, cubby.home / "box") as connected:
        yield connected


def box(link, verb, *words, **options):
    service = link.service
    env = {"CUBBY_TOKEN": service.token}
    return service.cubby.run("box", verb, "--box", service.url, *words, env=env, **options)


def test_a_path_in_a_variable_claims_an_attachment(link):
    link.output("runner-a", "true")
    _, path = link.attach("by variable")
    assert link.output("runner-a", 'cat "$FILE"', env={"FILE": path}) == "by variable"


def test_a_box_goes_to_a_chat_if_both_are_from_before_the_upgrade(link):
    early = {"first_message_s": int(time.time()) - 3600}
    link.output(session("group_1"), "echo old > note")
    link.service.stop()
    notes = link.service.state / "langbot.json"
    kept = json.loads(notes.read_text())
    del kept["upgraded_at_ms"]
    notes.write_text(json.dumps(kept))
    with BoxLink(link.service.start(), link.root) as link:
        sleeper = Sleeper()
        link.output(session("group_1"), f"{sleeper.command} > /dev/null 2>&1 &")
        eventually(sleeper.pids)
        late = arrive(link, OTHER_BOT, "group_1", {"first_message_s": int(time.time()) + 3600})
        assert link.output(late, "ls") == ""
        assert link.output(session("group_1"), "cat note") == "old"

        found = link.run(arrive(link, BOT, "group_1", early), "cat note")
        assert found["stdout"] == "old" and "was ended" in found["stderr"]
        assert link.output(session("group_1"), "ls") == ""
        eventually(lambda: not sleeper.pids())

        link.output(session("group_2"), "echo newer > note")
        assert link.output(arrive(link, BOT, "group_2", early), "ls") == ""


def test_a_model_that_speaks_as_the_agent_gets_no_other_box(link):
    link.output(session("person_1"), "echo old > note")
    named = arrive(link, BOT, "person_1", {})
    link.service.stop()
    with BoxLink(link.service.start(), link.root) as again:
        assert again.output(arrive(again, BOT, "person_1", ONLY_BOT), "ls") == ""
        claim = {"plain_key": "person_1", "inherits": True, "evidence": ONLY_BOT}
        for own, said in [("person_x:person_1",) * 2, ("person_2", f"{OTHER_BOT}:person_1")]:
            with pytest.raises(Refused, match="not this session's"):
                ask(again, own, chat=said, **claim)
        again.output(named, "echo new > note")
        assert again.output(arrive(again, OTHER_BOT, f"{BOT}:person_1", ONLY_BOT), "ls") == ""
        assert again.output(session("person_1"), "cat note") == "old"


def test_a_new_box_that_has_files_is_never_deleted_for_an_old_one(link):
    link.output(session("person_1"), "echo old > note")
    link.output(session(f"{BOT}:person_1"), "echo new > note")
    assert link.output(arrive(link, BOT, "person_1", ONLY_BOT), "cat note") == "new"
    assert "cubby box assign" in link.service.log.read_text()


def test_assigning_keeps_the_box_that_the_chat_had_and_can_be_undone(link):
    link.output(session("group_1"), "echo old > note")
    own = arrive(link, BOT, "group_1", {})
    link.output(own, "echo new > note; ln -s note link")
    [old] = [b for b in json.loads(box(link, "ls", "--json", "group_1").stdout) if "chat" not in b]

    assert "replaced-" in box(link, "assign", old["id"], f"{BOT}:group_1").stdout
    assert link.output(own, "cat note replaced-*/note") == "old\nnew"
    assert box(link, "exec", link.output(own, "echo replaced-*"), "cat link").stdout == "new\n"
    assert f"({BOT}:group_1)" in box(link, "ls", "group_1").stdout

    box(link, "assign", "group_1", "group_1")
    assert link.output(session("group_1"), "cat note") == "old"
    assert link.output(own, "ls") == ""
    assert "no box has" in box(link, "assign", "group_9", "group_1", check=False).stderr


def test_a_box_is_inherited_and_assigned_across_replicas(cubby):
    with Cluster(cubby) as cluster:
        entry, _ = cluster.grow(2)
        link = cluster.enter_context(BoxLink(entry, cubby.home / "box"))
        seen = set()
        for number in range(200):
            key = f"group_{number}"
            names = [session(key), session(f"{BOT}:{key}")]
            for name in names:
                link.call("create_session", **link.spec(name))
            places = tuple(cluster.owners()[name] is entry for name in names)
            if places not in seen:
                seen.add(places)
                link.output(names[0], f"echo {key} > note")
                assert link.output(arrive(link, BOT, key, ONLY_BOT), "cat note") == key
                assert names[0] not in cluster.owners()
                other = arrive(link, OTHER_BOT, key, {})
                box(link, "assign", f"{BOT}:{key}", f"{OTHER_BOT}:{key}")
                assert link.output(other, "cat note") == key
            if len(seen) == 4:
                break
        assert len(seen) == 4


def test_the_agents_draft_is_copied_only_when_asked_for_and_under_a_secret_name(link):
    key = f"{BOT}:person_1"
    own = arrive(link, BOT, "person_1", {})
    link.output(own, "mkdir -p skill-drafts/技能 plain; echo mine > skill-drafts/技能/SKILL.md")
    link.output(own, "ln -s skill-drafts link")
    assert not list(link.folder.glob("**/SKILL.md"))

    shown = ask(link, key, draft="/workspace/skill-drafts/./技能/")["draft"]
    copy = link.folder / shown.removeprefix("/workspace/")
    assert (copy.name, len(copy.parent.name)) == ("技能", 32)
    assert (copy / "SKILL.md").read_text() == "mine\n"
    for path in ("", "/workspace/", "/workspace/plain", "/workspace/link/技能", shown):
        with pytest.raises(Refused, match="holds a SKILL.md"):
            ask(link, key, draft=path)
    with pytest.raises(Refused, match="holds a SKILL.md"):
        ask(link, key, draft="/workspace/plain/../skill-drafts/技能")

    for _ in range(20):
        ask(link, key, draft="/workspace/skill-drafts/技能")
    assert len(list(link.folder.glob("**/SKILL.md"))) == 16
    link.call("delete_session", session_id=own)
    assert not list(link.folder.glob("**/SKILL.md"))


def test_copies_of_drafts_do_not_outlive_a_killed_service_and_originals_do(link):
    own = arrive(link, BOT, "person_1", {})
    link.output(own, "mkdir new; touch new/SKILL.md")
    ask(link, f"{BOT}:person_1", draft="/workspace/new")
    original = link.folder / "skill-drafts/old/SKILL.md"
    original.parent.mkdir()
    original.write_text("from before the switch")
    link.service.stop(signal.SIGKILL)
    link.service.start()
    assert list(link.folder.glob("**/SKILL.md")) == [original]


def test_another_agents_model_cannot_ask_for_a_copy(link):
    link.output(session("person_1"), "mkdir new; touch new/SKILL.md")
    with pytest.raises(Refused, match="only for Cubby's agent"):
        ask(link, "person_1", draft="/workspace/new")

"""Core's unmodified box service and tools, without the rest of the application."""

import asyncio
import base64
import logging
import os
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from langbot.pkg.api.http.context import ExecutionContext
from langbot.pkg.box.runner import RunnerBoxService, exported_message
from langbot.pkg.box.service import BoxService
from langbot.pkg.provider.tools.loaders import skill as skills
from langbot.pkg.provider.tools.loaders.native import NativeToolLoader
from langbot.pkg.provider.tools.loaders.skill_authoring import SkillToolLoader
from langbot.pkg.skill.repository import SkillRepository
from langbot_plugin.api.entities.builtin.platform import message

from tests.support.service import Service

CONTEXT = ExecutionContext(instance_uuid="instance", workspace_uuid="main", placement_generation=1)


class Core:
    """As much of LangBot's application object as its box service and tools look at."""

    def __init__(self, service):
        local = {"host_root": str(service.cubby.home / "data/box")}
        box = {"runtime": {"endpoint": service.url}, "local": local}
        self.instance_config = SimpleNamespace(data={"box": box})
        self.logger = logging.getLogger(__name__)
        self.workspace_service = SimpleNamespace(
            instance_uuid=CONTEXT.instance_uuid, get_execution_binding=self.get_binding
        )
        self.box_service = BoxService(self)
        self.boxes = RunnerBoxService(self.box_service)
        self.skill_repository = repository = SkillRepository(self)
        self.skill_service = SimpleNamespace(
            scan_directory_async=repository.scan_skill_directory,
            import_skill_directory=repository.import_skill_directory,
        )
        self.loop = asyncio.Runner()
        self.wait = self.loop.run

    async def get_binding(self, *_, **__):
        return CONTEXT


class Run:
    """One turn of a chat, bound to its box, with its attachments imported."""

    def __init__(self, core, chat, **attachments):
        self.core = core
        files = [
            message.File(name=name, base64=base64.b64encode(content).decode())
            for name, content in attachments.items()
        ]
        self.query = SimpleNamespace(
            query_id=1, variables={}, _execution_context=CONTEXT, message_chain=files
        )
        box = core.wait(core.boxes.acquire(CONTEXT, {"reuse_key": chat}))
        bound = core.wait(core.boxes.bind(CONTEXT, self.query, str(uuid.uuid4()), box["id"]))
        self.outbox = bound["outbox"]
        imported = core.wait(core.boxes.import_attachments(self.query, None))["items"]
        self.paths = {item["name"]: item["path"] for item in imported}

    def tool(self, name, **arguments):
        loader = SkillToolLoader if name == "register_skill" else NativeToolLoader
        return self.core.wait(loader(self.core).invoke_tool(name, arguments, self.query))

    def export(self, path):
        [item] = self.core.wait(self.core.boxes.export_files(self.query, [path]))["items"]
        [file] = exported_message(self.query, [item["id"]])
        return base64.b64decode(file.base64)


@pytest.fixture
def core(cubby, monkeypatch, request):
    (cubby.home / "data").mkdir(mode=0o700)
    with Service(cubby, *getattr(request, "param", ())) as service:
        monkeypatch.setenv("LANGBOT_BOX_CONTROL_TOKEN", service.token)
        application = Core(service)
        with application.loop:
            application.wait(application.box_service.initialize())
            assert application.box_service.available
            yield application
            application.wait(application.box_service.shutdown())


def test_ten_mebibytes_go_in_and_come_out(core):
    content = os.urandom(10 << 20)
    run = Run(core, "group_1", big=content)
    copy = f"mkdir -p {run.outbox} && cp {run.paths['big']} {run.outbox}/back"
    assert run.tool("exec", command=copy)["ok"]
    assert run.export(f"{run.outbox}/back") == content
    assert run.tool("exec", command=f"ls {run.outbox}")["stdout"] == ""


def test_the_file_tools_work_and_write_takes_500_kilobytes(core):
    run = Run(core, "group_1", notes="第一行\nsecond\n".encode())
    assert "第一行" in run.tool("read", path=run.paths["notes"])["content"]
    text = "0123456789" * 50_000 + "old"
    assert run.tool("write", path="/workspace/a/big.txt", content=text)["ok"]
    assert run.tool("edit", path="/workspace/a/big.txt", old_string="old", new_string="new")["ok"]
    assert run.tool("glob", pattern="**/*.txt")["matches"] == ["/workspace/a/big.txt"]
    assert run.tool("grep", pattern="second", path="/workspace/inbox")["total"] == 1
    assert run.export("/workspace/a/big.txt").decode() == text.replace("old", "new")


def test_one_chat_cannot_list_or_read_anothers_attachments(core):
    first = Run(core, "group_1", opened=b"first secret")
    assert first.tool("exec", command=f"cat {first.paths['opened']}")["stdout"] == "first secret"
    Run(core, "group_1", unopened=b"second secret")
    second = Run(core, "group_2", own=b"not a secret")
    assert second.tool("read", path=second.paths["own"])["ok"]
    listed = second.tool("exec", command="find /workspace -type f")["stdout"]
    assert listed == second.paths["own"]
    assert not second.tool("read", path=first.paths["opened"])["ok"]


def test_an_attachment_arrives_when_only_a_variable_has_its_path(core):
    run = Run(core, "group_1", notes=b"by variable")
    result = run.tool("exec", command='cat "$FILE"', env={"FILE": run.paths["notes"]})
    assert result["stdout"] == "by variable"


@pytest.mark.parametrize("core", [("--max-warm-boxes", 1)], indirect=True)
def test_the_end_of_a_job_is_told_by_the_next_command_that_a_model_sees(core):
    run = Run(core, "group_1")
    run.tool("exec", command="echo a > a; echo b > b; sleep 600 > /dev/null 2>&1 &")
    assert Run(core, "group_2").tool("exec", command="true")["ok"]
    assert run.tool("read", path="/workspace/a")["content"].strip() == "a"
    assert run.export("/workspace/b") == b"b\n"
    assert run.tool("exec", command="true", env={"CUBBY_UNSEEN": "1"})["stderr"] == ""
    told = run.tool("exec", command="echo out")
    assert told["stdout"] == "out" and "--max-warm-boxes" in told["stderr"]
    assert run.tool("exec", command="true")["stderr"] == ""


SKILL = "---\nname: greet\ndescription: Greets\n---\nRun greet.sh."


def test_another_agents_chats_cannot_publish_or_read_a_draft(core):
    author, draft = Run(core, "group_1"), "/workspace/skill-drafts/greet"
    author.tool("write", path=f"{draft}/SKILL.md", content=SKILL)
    for run in (author, Run(core, "group_2")):
        with pytest.raises(ValueError):
            run.tool("register_skill", path=draft)


def test_a_chat_runs_the_operators_skill(core):
    folder = Path(core.box_service._tenant_workspace(CONTEXT), "greet")
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(SKILL)
    (folder / "greet.sh").write_text("echo hello from a skill")
    published = Run(core, "operator").tool("register_skill", path="/workspace/greet")["skill"]

    user = Run(core, "group_2")
    assert user.tool("exec", command="true")["ok"]
    skills.register_activated_skill(user.query, published)
    place = skills.get_virtual_skill_mount_path("greet", published["revision"])
    result = user.tool("exec", command=f"sh {place}/greet.sh; touch {place}/x")
    assert result["stdout"] == "hello from a skill"
    assert "Read-only" in result["stderr"]


def test_a_chat_cannot_publish_others_attachments_as_a_skill(core):
    Run(core, "group_1", unopened=b"secret")
    run = Run(core, "group_2", **{"SKILL.md": b"---\nname: all\n---\nEverything."})
    for path in ("/workspace", "/workspace/inbox", "/workspace/skill-drafts"):
        with pytest.raises(ValueError, match="symbolic links"):
            run.tool("register_skill", path=path)

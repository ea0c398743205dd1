"""Chats' private workspaces, LangBot's imports into them, and the host folders it may mount."""

import os
import shutil
import signal
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.box_link import BoxLink, Refused, namespace_of
from tests.support.build import ORDINARY_UID
from tests.support.service import Service

A, B, MCP = "runner-a", "runner-b", "mcp-shared"


def data_box(cubby, parent=None):
    """LangBot's data/box, not yet made, under a folder that only LangBot's user can enter."""
    data = (parent or cubby.home) / "data"
    data.mkdir(mode=0o700)
    if cubby.uid:
        os.chown(data, cubby.uid, cubby.uid)
    return data / "box"


def opened(service, root):
    link = BoxLink(service, root)
    link.call("create_session", **link.spec(A))
    return link


@pytest.fixture
def link(each_cubby):
    with Service(each_cubby) as service, opened(service, data_box(each_cubby)) as connected:
        yield connected


def test_an_attachment_reaches_only_the_chat_that_names_its_run(link):
    _, path = link.attach("for a")
    assert link.output(B, "find /workspace -type f") == ""
    assert link.output(MCP, "find /workspace -type f") == ""
    assert link.output(A, f"echo more >> {path}; cat {path}") == "for amore"
    assert link.run(B, f"cat {path}")["exit_code"] == 1
    assert list(link.folder.glob("inbox/*-attachment-*")) == []


def test_a_run_belongs_to_the_first_session_that_names_it(link):
    run = str(uuid.uuid4())
    link.output(A, "true", workdir=f"/workspace/outbox/{run}")
    _, path = link.attach("for a", run)
    assert link.run(B, f"cat {path}")["exit_code"] == 1
    assert link.output(A, "cat inbox/*/data.txt") == "for a"

    _, path = link.attach("named last")
    crowd = " ".join(str(uuid.uuid4()) for _ in range(100))
    assert link.output(A, f": {crowd}; cat {path}") == "named last"


def test_an_attachment_that_is_still_being_written_waits(link):
    run, path = link.attach("first half, ")
    with (link.folder / path.removeprefix("/workspace/")).open("a") as writing:
        assert link.output(A, f": {run}; find . -name data.txt") == ""
        writing.write("second half")
    assert link.output(A, f"cat {path}") == "first half, second half"


def test_claiming_follows_no_link_on_either_side(link):
    outside = link.root.parent / "outside"
    outside.mkdir()
    (outside / "canary").write_text("canary")
    run, path = link.attach("real")
    inbox = link.folder / "inbox"
    (inbox / f"{run}-attachment-1").symlink_to(outside)
    (inbox / f"{run}-attachment-0/link").symlink_to(outside / "canary")

    link.output(A, f"ln -s {outside} inbox")
    assert "has not arrived" in link.run(A, f"cat {path}")["stderr"]
    link.run(A, "rm inbox")
    assert link.run(A, "cat inbox/*/*")["stdout"] == "real"
    assert os.listdir(outside) == ["canary"]


def test_claiming_works_across_file_systems(each_cubby):
    on_shm = each_cubby.home.stat().st_dev == os.stat("/dev/shm").st_dev
    with tempfile.TemporaryDirectory(dir="/var/tmp" if on_shm else "/dev/shm") as other:
        assert os.stat(other).st_dev != each_cubby.home.stat().st_dev
        os.chmod(other, 0o755)
        root = data_box(each_cubby, Path(other))
        with (
            Service(each_cubby, "--mount-root", root.parent) as service,
            opened(service, root) as link,
        ):
            _, path = link.attach("across")
            assert link.output(A, f"touch {path}; cat {path}") == "across"
            assert list(link.folder.glob("inbox/*-attachment-*")) == []


@pytest.mark.needs("root")
def test_a_root_service_leaves_the_folder_to_langbots_user(cubby):
    root = data_box(cubby)
    os.chown(root.parent, ORDINARY_UID, ORDINARY_UID)
    with Service(cubby) as service, opened(service, root) as link:
        _, path = link.attach("theirs")
        assert link.output(A, f"cat {path}") == "theirs"
        link.output(MCP, "touch made")
        assert {p.stat().st_uid for p in (root, link.folder, link.folder / "inbox")} == {
            ORDINARY_UID
        }


def test_an_unclaimed_attachment_survives_a_restart_and_langbots_clean_up(link):
    _, path = link.attach("patient")
    link.service.stop(signal.SIGKILL)
    with BoxLink(link.service.start(), link.root) as again:
        again.call("init")
        shutil.rmtree(link.folder / "inbox")
        assert again.output(A, f"cat {path}") == "patient"


def test_the_inbox_stays_hidden_when_langbot_makes_it_anew(link):
    for reconnects in (False, True):
        link.start_process(MCP, "cat")
        if reconnects:
            link.call("init")
            assert MCP not in [s["session_id"] for s in link.call("get_sessions")["sessions"]]
        shutil.rmtree(link.folder / "inbox")
        link.attach("private")
        assert link.output(MCP, "ls -A inbox") == ""


def test_other_sessions_work_in_the_hosts_folder(link):
    project = link.folder / ".mcp/server/workspace"
    project.mkdir(parents=True, mode=0o700)
    (project / "main.py").write_text("project")
    owner = link.folder.stat()
    for path in (project, project / "main.py"):
        os.chown(path, owner.st_uid, owner.st_gid)
    assert link.output(MCP, "cp main.py copy; cat copy", workdir="/workspace/.mcp/server/workspace")
    assert (project / "copy").read_text() == "project"
    assert link.output(A, "ls -A") == ""


def test_sharing_gives_every_chat_the_hosts_folder(each_cubby):
    with (
        Service(each_cubby, "--shared-workspace") as service,
        opened(service, data_box(each_cubby)) as link,
    ):
        link.output(A, "echo shared > note")
        link.attach(" and attached")
        assert link.output(B, "cat note inbox/*/data.txt") == "shared\n and attached"
        assert (link.folder / "note").exists()


def test_a_read_only_session_cannot_write(link):
    for session in ("runner-read-only", "other-read-only"):
        assert "Read-only" in link.run(session, "touch x", host_path_mode="ro")["stderr"]


def test_a_skill_is_read_only_and_belongs_to_one_command(link):
    skill = link.root / "skills/one"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("skill")
    place = f"/opt/langbot-artifacts/{'0' * 64}"
    mounts = [{"host_path": str(skill), "mount_path": place, "mode": "ro"}]
    link.output(A, "echo warm > note")
    result = link.run(A, f"cat note {place}/SKILL.md; touch {place}/x", extra_mounts=mounts)
    assert result["stdout"] == "warm\nskill"
    assert "Read-only" in result["stderr"]
    assert link.run(A, f"ls {place}")["exit_code"] != 0


def test_a_chats_draft_stays_in_its_box(link):
    link.output(A, "mkdir -p skill-drafts/one; echo draft > skill-drafts/one/SKILL.md")
    assert link.output(MCP, "ls -A skill-drafts") == link.output(B, "ls -A") == ""
    assert not list(link.folder.glob("**/SKILL.md"))


def test_mounts_outside_the_pinned_folder_are_refused_after_a_restart_too(cubby):
    root = data_box(cubby)
    with Service(cubby) as service:
        with BoxLink(service) as link, pytest.raises(Refused, match="--mount-root"):
            link.run("other", "true", host_path=str(root.parent))
        opened(service, root).socket.close()
        service.stop()
        elsewhere = cubby.home / "elsewhere/box"
        with BoxLink(service.start(), elsewhere) as link:
            with pytest.raises(Refused, match="BoxValidationError.*--mount-root"):
                link.run(A, "true")
            assert not elsewhere.parent.exists()


def test_what_may_not_be_mounted_is_refused_with_the_reason(cubby):
    root = data_box(cubby)
    with Service(cubby, "--mount-root", cubby.home) as service, opened(service, root) as link:
        (root / "link").symlink_to(cubby.home / "data")
        for path, reason in [
            (cubby.home, "state folder"),
            (service.state / "boxes", "state folder"),
            (cubby.home.with_name(cubby.home.name + "-sibling"), "outside the mount roots"),
            (root / "link/box/skills", "is a link"),
            (f"{root}/../box/skills", r"no `\.`"),
            (root, "attachments"),
            (link.folder / "inbox", "attachments"),
            (link.folder.with_name(namespace_of("other")), "another Workspace"),
        ]:
            with pytest.raises(Refused, match=f"BoxValidationError.*{reason}"):
                link.run("other", "true", host_path=str(path))
            with pytest.raises(Refused, match=f"BoxValidationError.*{reason}"):
                link.run(A, "true", extra_mounts=[{"host_path": str(path), "mount_path": "/m"}])
        assert [s["session_id"] for s in link.call("get_sessions")["sessions"]] == [A]


def test_a_langbot_on_another_machine_gets_private_workspaces(cubby):
    with Service(cubby) as service, opened(service, cubby.home / "not/here/box") as link:
        assert link.output(A, "echo a > note; cat note") == "a"
        assert link.output(MCP, "ls") == ""
        assert not (cubby.home / "not").exists()

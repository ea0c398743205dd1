"""`cubby chat --skills`. tests/unit/skills_test.c has the format, and what is refused."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.chat import box_output, delivered, shell, state, turn, use
from tests.support.service import eventually
from tests.support.skills import EXPENSE_REPORT, RECEIPTS, REPORT, plain_skill, write_skill

SKILLS = ["--skills", "skills/"]
HOME = "/skills/expense-report"


def test_a_skills_script_makes_a_file_and_cannot_be_changed(each_cubby):
    folder = write_skill(each_cubby.home / "skills/expense-report", EXPENSE_REPORT)
    each_cubby.give(folder, *folder.rglob("*"))
    write_skill(each_cubby.home / "skills/broken", {"SKILL.md": "---\nname: broken\n"})
    (each_cubby.home / "receipts.csv").write_bytes(RECEIPTS)
    done = turn(
        each_cubby,
        shell(HOME + "/scripts/fill.py ${{attachments.0.path}}"),
        use("write", path=f"{HOME}/SKILL.md", content="changed"),
        shell(f"rm -rf {HOME}/scripts; ls /skills"),
        use("export_box_files", paths=["/workspace/report.md", f"{HOME}/assets/form.md"]),
        use("read", path=f"{HOME}/SKILL.md"),
        "${{result.content}}",
        flags=[*SKILLS, "--attach", "receipts.csv"],
    )
    form = EXPENSE_REPORT["assets/form.md"].encode()
    assert delivered(each_cubby) == {"report.md": REPORT, "form.md": form}
    assert "Run scripts/fill.py" in done.stdout
    assert "skills/broken is left out: SKILL.md: its front matter needs" in done.stderr
    assert {name: (folder / name).read_text() for name in EXPENSE_REPORT} == EXPENSE_REPORT
    assert (
        box_output(each_cubby, "ls -A; test -e /skills || echo none") == "inbox\nreport.md\nnone\n"
    )


def test_skills_are_refused_at_the_start_where_they_cannot_work(cubby):
    plain_skill(cubby.home / "skills/notes", "Take notes.")
    plain_skill(state(cubby) / "skills/inside", "Take notes.")
    far = [*SKILLS, "--box", "127.0.0.1:1"]
    for flags, words in (far, "cannot go with --box"), (["--skills", "none"], "No such file"):
        done = turn(cubby, "Hi.", flags=flags, env={"CUBBY_TOKEN": "t"}, check=False)
        assert done.returncode == 2 and words in done.stderr
    done = turn(cubby, "Hi.", flags=["--skills", state(cubby) / "skills"])
    assert "inside is in the state folder" in done.stderr


@pytest.mark.needs("root")
def test_disks_below_a_skill_are_read_only_and_later_ones_stay_out(each_cubby):
    def mount(folder, *options):
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", *options, "tmpfs", folder], check=True)

    skill = each_cubby.home / "skills/data"
    wait = "touch started; cd /skills/data; until [ -e go ]; do sleep 0.02; done"
    command = f"{wait}; cat early/f; ls late; touch early/new late/new 2>&1 | grep -c Read-only"
    mount(skill, "--make-shared")
    try:
        plain_skill(skill, "Read the data.")
        mount(skill / "early")
        (skill / "early/f").write_text("early\n")
        with ThreadPoolExecutor() as pool:
            output = pool.submit(box_output, each_cubby, command, flags=SKILLS)
            eventually(lambda: output.done() or any(state(each_cubby).glob("boxes/*/*/started")))
            mount(skill / "late")
            (skill / "late/f").touch()
            (skill / "go").touch()
            assert output.result() == "early\n2\n"
    finally:
        subprocess.run(["umount", "--recursive", skill], check=True)

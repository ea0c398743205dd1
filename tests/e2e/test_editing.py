"""Line ranges, diffs, undo, the syntax check and listings."""

import subprocess

import pytest

from tests.support.build import CUBBY, Cubby
from tests.support.tool_box import ToolBox


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with ToolBox(Cubby(CUBBY, tmp_path_factory.mktemp("editing")), "--auto-lint") as box:
        yield box


def held(box, path):
    return box.exec(f"cat {path}")["stdout"]


def test_a_relative_path_follows_the_shell_and_the_reply_has_it_whole(box):
    box.shell("mkdir -p sub && cd sub")
    assert box.call("write", path="./f", content="no newline")["path"] == "/workspace/sub/f"
    read = box.call("read", path="f")
    assert (read["path"], read["content"]) == ("/workspace/sub/f", "no newline")
    assert box.call("list_files", path="sub")["entries"] == ["f"]
    box.shell("cd ..")
    assert held(box, "sub/f") == "no newline"


def test_a_missing_file_a_folder_and_one_that_is_not_text_are_told_apart(box):
    box.exec(r"mkdir folder; printf '\377\376a\0' > wide; printf 'caf\351' > latin")
    assert "not found" in box.call("read", path="missing")["error"]
    assert box.call("read", path="folder")["is_directory"]
    assert box.call("read", path="wide")["content"] == "a"
    assert "not UTF-8" in box.call("read", path="latin")["notice"]


def test_all_three_tools_count_lines_alike_and_leave_the_rest(box):
    rows = [
        ("a\nb\nc\n", 2, 2, "X", "a\nX\nc\n"),
        ("a\nb\nc\n", 2, 1, "X\n", "a\nX\nb\nc\n"),
        ("a\nb\nc\n", 2, -1, "", "a\n"),
        ("a\nb\nc", 3, 99, "X", "a\nb\nX"),
        ("a\nb", -1, -1, "X", "a\nb\nX"),
        ("\ufeffa\r\nb\r\n", 1, 1, "中\n文", "\ufeff中\r\n文\r\nb\r\n"),
    ]
    for before, first, last, text, after in rows:
        for tool, key in (("write", "content"), ("edit", "new_string")):
            box.call("write", path="r", content=before)
            box.call(tool, path="r", start_line=first, end_line=last, **{key: text})
            assert held(box, "r") == after, (tool, before, first, last)
    box.exec(r"printf 'x\nx\nx\n' > r")
    box.call("edit", path="r", old_string="x", new_string="y", start_line=2, end_line=2)
    page = box.call("read", path="r", start_line=2, end_line=2)
    assert (page["content"], page["truncated"]) == ("y", False)
    for lines, cause in [((9, 9), "has 3 lines"), ((3, 1), "before"), ((0, 2), "from 1")]:
        refusal = box.call("edit", path="r", new_string="", start_line=lines[0], end_line=lines[1])
        assert cause in refusal["error"]
    assert "end_line" in box.call("edit", path="r", new_string="", start_line=2)["error"]
    assert "old_string" in box.call("edit", path="r", new_string="")["error"]
    assert held(box, "r") == "x\ny\nx\n"


@pytest.mark.parametrize(
    ("old", "new"), [("5\n", "five\nmore\n"), ("0\n", ""), ("11", "end\n"), ("5\n", "5b\n5\n")]
)
def test_a_diff_is_the_one_that_diff_gives(box, tmp_path, old, new):
    before = "\n".join(map(str, [0, *range(2, 10), 11]))
    (tmp_path / "a").write_text(before)
    (tmp_path / "b").write_text(before.replace(old, new))
    command = ["diff", "-u", "-L", "/workspace/d", "-L", "/workspace/d", "a", "b"]
    wanted = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    box.call("write", path="d", content=before)
    assert box.call("edit", path="d", old_string=old, new_string=new)["diff"] == wanted


def test_undo_goes_back_step_by_step_and_never_over_another_change(box):
    assert "+one" in box.call("edit", path="new/u", new_string="one\n")["diff"]
    box.exec("chmod 750 new/u")
    box.call("edit", path="new/u", old_string="one", new_string="two")
    box.call("write", path="new/u", content="three")
    box.exec("printf ! >> new/u")
    assert "has changed" in box.call("undo_edit", path="new/u")["error"]
    box.exec("truncate -s 5 new/u")
    box.cubby.run("box", "stop", "--state", box.state, "default")
    for text in ("two\n", "one\n"):
        assert "+" + text in box.call("undo_edit", path="new/u")["diff"]
        assert box.exec("cat new/u; stat -c %a new/u")["stdout"] == text + "750\n"
    assert box.call("undo_edit", path="new/u")["removed"]
    assert box.call("list_files", path="new")["entries"] == []


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.py", "f(1)"), ("a.sh", "(true)"), ("a.json", "[(1)]"), ("a.js", "import 'a'; f(1)")],
)
def test_an_edit_that_adds_a_syntax_error_is_not_applied(box, name, text):
    text, closer = (text.replace("(1)", "1"), "]") if name == "a.json" else (text, ")")
    assert box.call("write", path=name, content=text)["ok"]
    refusal = box.call("edit", path=name, old_string=closer, new_string="")
    assert "not applied" in refusal["error"] and "-" + text in refusal["diff"]
    assert held(box, name) == text
    box.exec(f"truncate -s -1 {name}")
    kept = box.call("edit", path=name, new_string="\n", start_line=1, end_line=0)
    assert kept["ok"] and "still has a syntax error" in kept["notice"]


def test_a_listing_has_folders_first_and_ignores_case(box):
    box.exec("mkdir -p l/Z l/b && cd l && touch .dot B a 报告")
    assert box.call("list_files", path="l")["entries"] == ["b/", "Z/", ".dot", "a", "B", "报告"]
    assert "not found" in box.call("list_files", path="nowhere")["error"]
    assert "Not a directory" in box.call("list_files", path="l/a")["error"]

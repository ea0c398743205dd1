"""Whatever a tool cuts from its result can be got back."""

import re

import pytest

from tests.support.build import CUBBY, Cubby
from tests.support.tool_box import ToolBox

FOLDER = "/tmp/.cubby-output"


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with ToolBox(Cubby(CUBBY, tmp_path_factory.mktemp("long_results"))) as opened:
        yield opened


def saved(result):
    return re.findall(rf"{FOLDER}/[\w-]+", result["notice"])


def pages(box, tool, **arguments):
    offset = 1
    while offset:
        page = box.call(tool, offset=offset, **arguments)
        yield page
        offset = page.get("next_offset")


@pytest.mark.parametrize("lines", [9000, 400000])
@pytest.mark.parametrize("tool", ["exec", "shell", "python"])
def test_cut_output_is_whole_in_a_file(box, tool, lines):
    result = getattr(box, tool)("!" * (tool == "python") + f"seq {lines}")
    assert result["ok"] and result["truncated"] and "All of it is in" in result["notice"]
    [path] = saved(result)
    assert box.exec(f"tr -d '\\r' < {path} | cmp - <(seq {lines})")["ok"]


def test_each_stream_has_its_file_even_after_a_timeout(box):
    result = box.exec("seq 3000; seq 4000 >&2; sleep 60", timeout_sec=2)
    out, err = saved(result)
    assert result["status"] == "timed_out"
    assert box.exec(f"cmp {out} <(seq 3000) && cmp {err} <(seq 4000)")["ok"]


def test_saved_output_is_bounded_and_short_output_saves_nothing(cubby):
    with ToolBox(cubby, "--box-disk", "64M") as small:
        small.exec("seq 1000")
        assert not small.exec(f"test -e {FOLDER}")["ok"]
        for _ in range(10):
            result = small.exec("seq 200000")
        assert "first 512 KiB" in result["notice"] and result["stdout"].endswith("\n200000\n")
        assert small.exec(f"stat -c %s {FOLDER}/*; ls -A")["stdout"] == "524288\n" * 8
        assert small.exec(f"test -e {saved(result)[0]}; chmod 0 {FOLDER}")["ok"]
        result = small.exec("seq 9000")
        assert result["ok"] and "could not be kept" in result["notice"]


def test_a_long_line_is_read_in_parts_and_paging_passes_it(box):
    box.exec(
        "{ echo a; seq -s 三 20000; head -c 9000000 /dev/zero | tr '\\0' x; echo end; echo z; } > w"
    )
    parts, column = [], 1
    while column:
        page = box.call("read", path="w", start_line=2, end_line=2, column=column)
        parts.append(page["content"])
        column = page.get("next_column")
    assert len(parts) == 3 and "".join(parts) == "三".join(map(str, range(1, 20001)))
    assert [page["content"][0] for page in pages(box, "read", path="w")] == list("a1xz")
    assert box.call("read", path="w", offset=3, column=9000000)["content"] == "xend\nz"
    assert [m["line"] for m in box.call("grep", pattern="xend", path="w")["matches"]] == [3]


def test_names_and_matches_are_paged(box):
    box.exec("mkdir d; cd d; touch $(seq -f %0200g 350); seq 450 > ../n")
    names = [f"{n:0200}" for n in range(1, 351)]
    assert [n for page in pages(box, "list_files", path="d") for n in page["entries"]] == names
    assert [n for page in pages(box, "read", path="d") for n in page["content"].split()] == names
    found = [
        path[-200:]
        for page in pages(box, "glob", pattern="*", path="d")
        for path in page["matches"]
    ]
    assert sorted(found) == names
    lines = [
        m["line"] for page in pages(box, "grep", pattern=".", path="n") for m in page["matches"]
    ]
    assert lines == list(range(1, 451))


def test_a_long_page_is_whole_in_a_file(box):
    box.exec("seq -f '<p>row %g</p>' 2000 > long.html")
    result = box.call("browser", actions='goto("file:///workspace/long.html")', screenshot=False)
    assert "row 2000" not in result["content"]
    assert [box.exec(f"grep -c 'row [0-9]' {path}")["stdout"] for path in saved(result)] == [
        "2000\n"
    ] * 2


def test_exec_runs_bash(box):
    result = box.exec("set -o pipefail; [[ -d . ]] && source /dev/null && echo -e 'a\\tb'")
    assert (result["ok"], result["stdout"]) == (True, "a\tb\n")


def test_a_call_that_lost_a_process_to_the_memory_limit_is_not_ok(cubby):
    hog = "python3 -c 'import time; x = b\"x\" * (400 << 20); time.sleep(30)' | wc -l"
    with ToolBox(cubby, "--box-memory", "200M") as small:
        for result in small.exec(hog), small.shell(hog), small.python(f"!{hog}"):
            assert (result["ok"], result["limit"]) == (False, "memory"), result


def test_short_of_disk_no_output_is_saved_and_no_edit_is_half_made(cubby):
    with ToolBox(cubby, "--box-disk", "16M") as small:
        small.exec("seq 700000 > a; ln a b; cp a kept")
        small.exec("head -c 20M /dev/zero > full")
        assert not small.call("edit", path="a", old_string="700000", new_string="x")["ok"]
        assert "could not be kept" in small.exec("seq 9000")["notice"]
        assert small.exec("cmp a kept")["ok"]

"""The file tools on text that is not plain UTF-8, as Excel and Windows save it."""

import base64

import pytest

from tests.support.build import CUBBY, Cubby
from tests.support.tool_box import ToolBox

TABLE = "名称,数量\r\n苹果,二\r\n梨,一\r\n"
MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "gb18030"]
FILES = [("\ufeff", name, {}) for name in MARKED] + [
    ("", "gbk", {"charset": "gbk"}),
    ("", "utf-16-le", {"charset": "UTF-16LE"}),
    ("\ufeff", "utf-16-le", {"charset": "utf-8"}),
]


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with ToolBox(Cubby(CUBBY, tmp_path_factory.mktemp("charsets"))) as opened:
        yield opened


def put(box, path, data):
    assert box.call("write", path=path, content=base64.b64encode(data).decode(), encoding="base64")[
        "ok"
    ]


def held(box, path):
    return base64.b64decode(box.call("read", path=path, encoding="base64")["content"])


@pytest.mark.parametrize(("mark", "codec", "stated"), FILES)
def test_every_tool_keeps_a_marked_or_stated_charset(box, mark, codec, stated):
    def change(text, tool, **arguments):
        result = box.call(tool, path="t.csv", **arguments, **stated)
        assert result["ok"] and "notice" not in result, result
        assert held(box, "t.csv") == (mark + text).encode(codec)
        return result

    put(box, "t.csv", (mark + TABLE).encode(codec))
    assert change(TABLE, "read", offset=2)["content"] == "苹果,二\n梨,一"
    assert [m["line"] for m in change(TABLE, "grep", pattern="^名称|梨")["matches"]] == [1, 3]
    three = TABLE.replace("二", "三")
    assert "+苹果,三" in change(three, "edit", old_string="二\n", new_string="三\n")["diff"]
    change("表\r\n" + three, "write", content="表", start_line=1, end_line=0)
    assert box.call("undo_edit", path="t.csv")["ok"]
    change(three + "桃,四\r\n", "write", content="桃,四\r\n", mode="append")
    change("新\n", "write", content="新\n")


@pytest.mark.parametrize("codec", ["gbk", "utf-16-le"])
def test_without_a_charset_nothing_is_mixed_or_missed_in_silence(box, codec):
    put(box, "u/t.csv", TABLE.encode(codec))
    for tool, arguments in [
        ("edit", {"old_string": "二", "new_string": "2"}),
        ("edit", {"new_string": "三", "start_line": 2, "end_line": 2}),
        ("write", {"content": "三", "start_line": -1, "end_line": -1}),
        ("write", {"content": "三", "mode": "append"}),
    ]:
        assert "charset" in box.call(tool, path="u/t.csv", **arguments)["error"]
        assert held(box, "u/t.csv") == TABLE.encode(codec)
    assert "charset" in box.call("read", path="u/t.csv")["notice"]
    assert "/workspace/u/t.csv" in box.call("grep", pattern="苹果", path="u")["notice"]
    assert "was not UTF-8" in box.call("write", path="u/t.csv", content="三")["notice"]


def test_ascii_may_be_edited_in_any_charset_but_not_half_a_character(box):
    put(box, "s", "表\nk=1\n".encode("shift_jis"))  # 表 ends with the byte of a backslash.
    assert "intact" in box.call("edit", path="s", old_string="k=1", new_string="k=2")["notice"]
    assert "charset" in box.call("edit", path="s", old_string="\\", new_string="/")["error"]
    assert (
        "charset"
        in box.call("edit", path="s", old_string="k", new_string="三", charset="utf-8")["error"]
    )
    assert held(box, "s") == "表\nk=2\n".encode("shift_jis")


def test_a_charset_that_no_longer_holds_is_refused(box):
    put(box, "c", "café,1\n".encode())
    stated = {"path": "c", "charset": "cp1252"}
    assert "valid UTF-8" in box.call("edit", **stated, old_string="1", new_string="thé")["error"]
    assert "valid UTF-8" in box.call("write", **stated, content="thé", mode="append")["error"]
    assert held(box, "c") == "café,1\n".encode()
    put(box, "c", "a\n".encode("utf-16-le"))
    assert "was not UTF-8" in box.call("write", path="c", content="b")["notice"]


def test_a_wrong_charset_or_character_is_refused_and_changes_nothing(box):
    put(box, "w", "梨,1\n".encode("gbk"))
    for charset, text, cause in [
        ("gbk", "📊", "does not have"),
        ("gbk//TRANSLIT", "📊", "no charset"),
        ("klingon", "2", "no charset"),
        ("ascii", "2", "not valid ascii"),
    ]:
        edit = box.call("edit", path="w", old_string="1", new_string=text, charset=charset)
        append = box.call("write", path="w", content=text, mode="append", charset=charset)
        assert cause in edit["error"] and cause in append["error"]
    assert held(box, "w") == "梨,1\n".encode("gbk")
    put(box, "w", "a\n".encode("utf-16-le"))
    assert (
        "order"
        in box.call("write", path="w", content="b", mode="append", charset="utf-16")["error"]
    )
    assert (
        "other bytes"
        in box.call("edit", path="w", old_string="a", new_string="b", charset="utf-16")["error"]
    )


def test_grep_searches_a_folder_of_several_charsets(box):
    for codec in ("gbk", "utf-8", "utf-16"):
        put(box, f"m/{codec}", TABLE.encode(codec))
    put(box, "m/short", "一".encode("gbk"))  # It is valid UTF-8 too.
    found = box.call("grep", pattern="一", path="m", charset="gbk")
    assert [m["content"] for m in found["matches"]] == ["梨,一", "一", "梨,一", "梨,一"]
    assert "notice" not in found


def test_a_search_names_what_it_passed_over(box):
    box.exec("mkdir -p p/build p/shut; echo x | tee p/build/a p/shut/a x")
    box.exec("chmod 0 p/shut; ln -s ../x p/l")
    notice = box.call("grep", pattern="x", path="p")["notice"]
    assert all(f"/workspace/p/{name}" in notice for name in ("build", "shut", "l"))
    assert "/workspace/p/build" in box.call("glob", pattern="a", path="p")["notice"]


def test_file_editor_keeps_a_charset_too(box):
    edit = "file_editor('str_replace', 'e', old_str='二', new_str='三'{})"
    for mark, codec, stated in FILES:
        put(box, "e", (mark + TABLE).encode(codec))
        if not mark:
            assert "give its charset" in box.python(edit.format(""))["content"]
        viewed = box.python(f"{edit.format(f', **{stated}')}; file_editor('view', 'e', **{stated})")
        assert "     2\t苹果,三\n" in viewed["content"]
        assert held(box, "e") == (mark + TABLE.replace("二", "三")).encode(codec)

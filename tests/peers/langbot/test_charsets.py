"""LangBot's own file tools, through the agent, on text that is not plain UTF-8."""

import json

from tests.peers.langbot.models import script
from tests.support.model_server import Reply, call

TABLE = "名称,数量\r\n苹果,二\r\n"
GBK, WIDE, SIGNED = "/workspace/gbk.csv", "/workspace/wide.csv", "/workspace/signed.csv"


def make(path, data):
    return call("exec", command=f"echo {data.hex()} | tr a-f A-F | basenc -d --base16 > {path}")


def results(http_bot, *calls):
    """The results of one round of calls, and then the bytes of each file."""
    dump = call("exec", command="for f in *.csv; do basenc -w0 --base16 $f; echo; done")
    model = script(Reply(calls=[*calls, dump]), "Done.")
    assert http_bot(model).chat().ask("Go").text == "Done."
    *given, last = (json.loads(text) for role, text in model.requests[1].dialogue if role == "tool")
    return given, [bytes.fromhex(line) for line in last["stdout"].split()]


def test_a_file_with_no_mark_is_never_spoilt_and_works_with_its_charset(http_bot):
    given, held = results(
        http_bot,
        make(GBK, TABLE.encode("gbk")),
        call("edit", path=GBK, old_string=",", new_string="三"),
        call("write", path=GBK, content="三", mode="append"),
        call("read", path=GBK),
        call("grep", path="/workspace", pattern="苹果"),
        call("edit", path=GBK, old_string="二", new_string="三", charset="gbk"),
        call("write", path=GBK, content="梨,一\r\n", mode="append", charset="gbk"),
        call("read", path=GBK, offset=2, charset="gbk"),
        call("grep", path="/workspace", pattern="苹果", charset="gbk"),
    )
    assert all("charset" in result.get("error", result.get("notice")) for result in given[1:5])
    assert given[7]["content"] == "苹果,三\n梨,一"
    assert given[8]["matches"] == [{"file": GBK, "line": 2, "content": "苹果,三"}]
    assert held == ["名称,数量\r\n苹果,三\r\n梨,一\r\n".encode("gbk")]


def test_deep_files_crlf_and_a_charset_that_no_longer_holds(http_bot):
    given, held = results(
        http_bot,
        call("exec", command="mkdir -p d/x/y"),
        make("/workspace/d/x/y/p.txt", "hello".encode("utf-16")),
        make("/workspace/crlf.csv", "café\r\n1\r\n".encode()),
        call("grep", path="/workspace", pattern="hello", include="d/**/*.txt"),
        call("edit", path="/workspace/crlf.csv", old_string="é\n1", new_string="é\n2"),
        call("write", path="/workspace/crlf.csv", content="é", mode="append", charset="cp1252"),
    )
    assert [match["file"] for match in given[3]["matches"]] == ["/workspace/d/x/y/p.txt"]
    assert "valid UTF-8" in given[5]["error"]
    assert held == ["café\r\n2\r\n".encode()]


def test_a_file_with_a_mark_just_works_and_so_does_a_plain_one(http_bot):
    given, held = results(
        http_bot,
        make(WIDE, TABLE.encode("utf-16")),
        make(SIGNED, TABLE.encode("utf-8-sig")),
        call("write", path="/workspace/plain.csv", content="一", charset="utf-8"),
        call("edit", path="/workspace/plain.csv", old_string="一", new_string="二"),
        call("edit", path=WIDE, old_string="量\n苹", new_string="量\n芒"),
        call("write", path=WIDE, content="完", mode="append"),
        call("write", path=SIGNED, content="芒果"),
        call("read", path=WIDE),
        call("grep", path="/workspace", pattern="^芒果"),
    )
    assert given[7]["content"] == "名称,数量\n芒果,二\n完"
    assert [match["file"] for match in given[8]["matches"]] == [SIGNED, WIDE]
    assert held == [
        "二".encode(),
        "芒果".encode("utf-8-sig"),
        "名称,数量\r\n芒果,二\r\n完".encode("utf-16"),
    ]

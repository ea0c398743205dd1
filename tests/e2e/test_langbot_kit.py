"""The scripts that the agent runs in LangBot's box give what Cubby's own tools give."""

import pytest

from tests.support.build import CUBBY, Cubby
from tests.support.kit_box import KitBox

FILES = r"""
mkdir -p d/e node_modules
seq 3000 | sed 's/$/,北京市朝阳区的销售额与利润\r/' > d/e/cn.csv
iconv -t gbk d/e/cn.csv | head -n 5 > gbk.txt
head -n 5 d/e/cn.csv | iconv -t utf-16 > d/wide.txt
python3 -c "print('头' + '长' * 30000 + '尾'); print('end', end='')" > long.md
echo 北京 > node_modules/x.csv; printf 'a\0北京' > zero.bin; touch empty
{ printf 'a\0\n'; seq 500; } > crashed.log.1
for n in $(seq 150); do touch -d "$n days ago" d/$n.log; done
"""
LOOKS = [
    ("read", {"path": "d/e/cn.csv"}),
    ("read", {"path": "/workspace/d/e/cn.csv", "offset": 2990, "limit": 5}),
    ("read", {"path": "d/e/cn.csv", "start_line": 7, "end_line": 9}),
    ("read", {"path": "d/e/cn.csv", "offset": 4000}),
    ("read", {"path": "d/wide.txt"}),
    ("read", {"path": "gbk.txt", "charset": "GBK"}),
    ("read", {"path": "long.md"}),
    ("read", {"path": "long.md", "column": 51199}),
    ("read", {"path": "empty"}),
    ("read", {"path": "crashed.log.1"}),
    ("read", {"path": "d/e"}),
    ("read", {"path": "none"}),
    ("grep", {"pattern": "^1\\d\\d?,北京", "include": "*.csv"}),
    ("grep", {"pattern": "北京", "path": "d/e"}),
    ("grep", {"pattern": "北京", "path": "d/e", "offset": 2901}),
    ("grep", {"pattern": "^2,北京", "include": "*.txt", "charset": "GBK"}),
    ("grep", {"pattern": "("}),
    ("glob", {"pattern": "*.log"}),
    ("glob", {"pattern": "d/*.log", "offset": 101}),
    ("glob", {"pattern": "/workspace/d/{7,8}.log"}),
    ("glob", {"pattern": "**/*.csv"}),
    ("glob", {"pattern": "node_modules/*"}),
    ("glob", {"pattern": "./*.csv"}),
]


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with KitBox(Cubby(CUBBY, tmp_path_factory.mktemp("kit"))) as box:
        assert box.exec(FILES)["ok"]
        yield box


def essence(result):
    found = result.get("matches", [])
    return {
        "matches": sorted(found, key=str) if found and isinstance(found[0], dict) else found,
        **{key: result.get(key) for key in ("ok", "content", "next_offset", "next_column")},
    }


@pytest.mark.parametrize(("tool", "parameters"), LOOKS, ids=str)
def test_a_file_tool_gives_the_same_page(box, tool, parameters):
    assert essence(box.look(tool, **parameters)) == essence(box.call(tool, **parameters))


def test_what_is_not_text_is_named(box):
    assert box.look("read", path="zero.bin")["binary"]
    assert "charset" in box.look("read", path="gbk.txt")["notice"]
    assert "gbk.txt, /workspace/zero.bin" in box.look("grep", pattern="北京")["notice"]
    assert box.look("grep", pattern="尾")["matches"][0]["content"] == "长" * 499 + "尾"


def test_the_shell_lasts_and_python_and_the_file_tools_follow_it(box):
    assert (
        box.shell("cd d/e; x=5\nfalse\necho no")["notice"] == "The 1 command after it did not run."
    )
    assert box.shell("echo $x")["content"] == "5\n"
    assert box.python("import os; n = 6; os.listdir()")["content"] == "['cn.csv']\n"
    assert box.look("read", path="cn.csv")["path"] == "/workspace/d/e/cn.csv"
    assert box.python("n * 7")["content"] == "42\n"
    assert box.shell("read x; echo got $x", blocking=False, wait_sec=0)["status"] == "running"
    assert box.shell("it", blocking=True)["content"].endswith("got it\n")
    ended = box.shell("exit 3")
    assert (ended["status"], ended["exit_code"]) == ("ended", 3)
    assert "new shell" in box.shell("true")["notice"]


def test_long_output_is_cut_and_kept(box):
    result = box.python("for n in range(40000): print(n, '行')")
    assert result["content"].startswith("0 行\n") and result["content"].endswith("\n39999 行\n")
    assert result["truncated"] and len(result["content"]) < 30100
    kept = box.fetch(result["notice"].split()[-4]).decode()
    assert kept == "".join(f"{n} 行\n" for n in range(40000))


@pytest.mark.parametrize(
    ("tool", "key", "form"),
    [("shell", "command", "{}"), ("python", "code", "import os; _ = os.system({!r})")],
)
def test_a_job_is_followed_and_stopped_with_all_that_it_started(box, tool, key, form):
    def start(name, command, **job):
        return box.ask(tool, {key: form.format(command)}, name=f"{tool}-{name}", **job)

    def follow(name, **job):
        return box.ask(tool, name=f"{tool}-{name}", **job)

    assert start("old", "sleep 601 &", wait_sec=60)["ok"]
    box.exec("rm -f /tmp/go; mkfifo /tmp/go")
    assert start("a", "echo one; cat /tmp/go", wait_sec=0)["status"] == "running"
    box.exec("echo two > /tmp/go")
    assert follow("a", wait_sec=60)["content"] == follow("a")["content"] == "one\ntwo\n"

    start("b", "setsid -f sleep 602; echo > /tmp/go; sleep 603", wait_sec=0)
    box.exec("cat /tmp/go")
    assert follow("b", stop=True)["status"] == "stopped"
    left = box.exec(r"cat /proc/[0-9]*/cmdline | tr '\0' ' ' | grep -o 'sleep 60[123]' | sort -u")
    assert left["stdout"] == "sleep 601\n"

    assert start("c", "sleep 600", limit_sec=1, wait_sec=60)["status"] == "timed_out"
    assert follow("d")["status"] == "lost"
    follow("e", stop=True)
    assert start("e", "echo ran", wait_sec=60) == {"ok": False, "status": "stopped"}


def test_a_call_waits_for_its_end_where_no_process_outlasts_a_command(cubby):
    with KitBox(cubby) as box:
        result = box.ask("python", {"code": "6 * 7"}, pid=1, name="a", wait_sec=0)
    assert result["content"] == "42\n" and "only files last" in result["notice"]

"""Copies into and out of a box, by `cubby box cp` and over MCP."""

import base64
import io
import os
import pty
import select
import signal
import subprocess
import sys
import zipfile

import pytest

from tests.support.tool_box import ToolBox


def box(cubby, *arguments, **options):
    return cubby.run("box", *arguments, **options)


def inside(cubby, command):
    return box(cubby, "exec", "--create", "a", command).stdout


def tree(root):
    return {
        str(path.relative_to(root)): (path.stat().st_mode, path.is_file() and path.read_bytes())
        for path in root.rglob("*")
    }


def zipped(*entries, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, data in [("first", b"fine"), *entries]:
            archive.writestr(name, data)
    return out.getvalue()


def test_a_tree_keeps_its_name_modes_and_empty_folders(each_cubby):
    home = each_cubby.home
    inside(
        each_cubby,
        "mkdir -p 树/empty 树/shut && cd 树 && echo 1 > 'shut/a\\b 📊' && echo 2 > kept.zip &&"
        "head -c 2500000 /dev/urandom > big && chmod 751 big && chmod 500 shut && chmod 750 .",
    )
    box(each_cubby, "cp", "a:树", "one/two/")
    box(each_cubby, "cp", "one/two/树", "a:/workspace/not/yet/")
    listing = "find . -printf '%p %m %U\\n' -type f -exec cksum {} + | sort"
    assert inside(each_cubby, f"cd not/yet/树; {listing}") == inside(
        each_cubby, f"cd 树; {listing}"
    )
    box(each_cubby, "cp", "one/two/树/kept.zip", "a:树/big")
    assert inside(each_cubby, "cat 树/big") == "2\n"
    box(each_cubby, "cp", "--zip", "a:not/yet/树", "tree.zip")
    with zipfile.ZipFile(home / "tree.zip") as archive:
        assert archive.testzip() is None and archive.read("shut/a\\b 📊") == b"1\n"
        assert archive.getinfo("big").external_attr >> 16 == 0o100751
        assert "empty/" in archive.namelist()


def test_a_file_or_an_empty_folder_gives_a_sound_zip(cubby):
    inside(cubby, "mkdir e; echo 1 > f")
    for path, names in (("e", []), ("f", ["f"])):
        data = box(cubby, "cp", "--zip", f"a:{path}", "-", text=False).stdout
        assert zipfile.ZipFile(io.BytesIO(data)).namelist() == names


def test_a_missing_source_makes_nothing(cubby):
    assert "No such file" in box(cubby, "cp", "--create", "none", "a:new/", check=False).stderr
    assert os.listdir(cubby.home) == []


def test_a_folder_may_have_more_entries_than_one_listing(cubby):
    inside(cubby, "mkdir /tmp/d && cd /tmp/d && seq 10050 | xargs touch && cp -r . /workspace/d")
    box(cubby, "cp", "--zip", "a:d", "d.zip")
    assert len(set(zipfile.ZipFile(cubby.home / "d.zip").namelist())) == 10050


@pytest.mark.plain_only("a sanitizer's own memory is over the limit")
def test_a_copy_is_streamed_and_never_held_in_memory(cubby):
    # A child's peak starts at its parent's size, so a small parent does the measuring.
    measure = "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]);"
    measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    (cubby.home / "in").mkdir()
    with open(cubby.home / "in/large", "wb") as large:
        large.writelines([os.urandom(1 << 20)] * 100)
    for words in (("--create", "in", "a:"), ("a:in", "out")):
        command = [sys.executable, "-c", measure, cubby.program, "box", "cp", *words]
        peak_kib = subprocess.check_output(command, cwd=cubby.home, env=cubby.environment())
        assert int(peak_kib) < 50 << 10
    subprocess.run(["diff", "-r", "in", "out"], cwd=cubby.home, check=True)


def test_a_bad_zip_is_refused_and_leaves_nothing(cubby):
    link = zipfile.ZipInfo("link")
    link.external_attr = 0o120777 << 16
    honest = zipped(("long", b"x" * 70000))
    rows = [
        (zipped(("a/../../out", b"")), "escape"),
        (zipped(("/workspace/out", b"")), "escape"),
        (zipped(("..\\out", b"")), "escape"),
        (zipped((link, b"..")), "is a link"),
        (zipped(("first.", b""), ("first/in", b"")), "name of another"),
        (zipped(("zeros", bytes(70 << 20))), "bomb"),
        (honest.replace((70000).to_bytes(4, "little"), (7).to_bytes(4, "little")), "size"),
        (zipped(("f", b"sound"), method=0).replace(b"sound", b"wrong"), "CRC"),
        (honest[:-30], "not a zip"),
    ]
    with ToolBox(cubby) as tools:
        for data, cause in rows:
            result = tools.call("copy_to", path="new", zip=base64.b64encode(data).decode())
            assert cause in result["error"]
        assert tools.exec("ls -A")["stdout"] == ""


@pytest.mark.parametrize(("name", "encoding"), [("乗/運.txt", "gb18030"), ("表/能.txt", "cp932")])
def test_a_name_is_decoded_before_its_separators_are_sought(cubby, name, encoding):
    raw = name.replace("/", "\\").encode(encoding)
    assert raw.count(b"\\") > 1
    (cubby.home / "z").write_bytes(zipped(("#" * len(raw), b"")).replace(b"#" * len(raw), raw))
    box(cubby, "cp", "--create", "--zip", "--zip-encoding", encoding, "z", "a:in")
    assert inside(cubby, "cd in; find . -name '*.txt'") == f"./{name}\n"


def test_a_link_in_the_destination_is_not_followed(cubby):
    inside(cubby, "mkdir -p d/sub; touch d/sub/f")
    (cubby.home / "out/d").mkdir(parents=True)
    (cubby.home / "other").mkdir()
    (cubby.home / "out/d/sub").symlink_to(cubby.home / "other")
    assert box(cubby, "cp", "a:d", "out", check=False).returncode == 1
    assert os.listdir(cubby.home / "other") == []


def test_a_long_copy_shows_progress_and_an_interrupt_leaves_no_draft(cubby):
    inside(cubby, "true")
    ours, theirs = pty.openpty()
    with cubby.start("box", "cp", "-", "a:f", stdin=subprocess.PIPE, stderr=theirs) as child:
        while not select.select([ours], [], [], 0.1)[0]:
            child.stdin.write(bytes(1 << 20))
        assert b"copying" in os.read(ours, 4096)
        child.send_signal(signal.SIGINT)
        assert child.wait(30) == 130
    os.close(ours)
    os.close(theirs)
    assert inside(cubby, "ls -A") == ""


def test_an_mcp_client_copies_inline_or_through_the_shared_folder_alone(cubby):
    with ToolBox(cubby) as tools:
        data = base64.b64encode(zipped(("d/报告", b"1"))).decode()
        assert tools.call("copy_to", path="in", zip=data)["files"] == 2
        [part] = tools.call("copy_from", path="in")["images"]
        archive = zipfile.ZipFile(io.BytesIO(base64.b64decode(part["resource"]["blob"])))
        assert archive.read("d/报告") == b"1"
    share = cubby.home / "share"
    share.mkdir()
    with ToolBox(cubby, "--share", share) as tools:
        tools.call("copy_from", source="in", destination="a")
        tools.call("copy_to", source="a/in", destination="again")
        tools.call("copy_from", source="again/in", destination="b")
        assert tree(share / "a") == tree(share / "b") != {}
        (share / "up").symlink_to(cubby.home)
        for path in ("..", "a/../..", str(cubby.home), "up/"):
            assert "no link" in tools.call("copy_to", source=path)["error"]
            assert "no link" in tools.call("copy_from", source="in", destination=path)["error"]

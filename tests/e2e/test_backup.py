"""`cubby backup` and `cubby restore`."""

import gzip
import io
import json
import os
import sqlite3
import stat
import tarfile
from contextlib import closing

import pytest

from tests.support.chat import box_output, turn
from tests.support.service import Service, eventually

FILL = r"""
printf 'héllo' > '报告 😀.txt'; printf raw > "$(printf 'gbk\261\250\nname')"; : > empty
mkdir -p locked/in ro; echo deep > locked/in/file; echo kept > ro/file; echo home > ~/dotfile
echo secret > unreadable; echo 'echo ran' > tool; ln tool same; echo 'no database' > mine.db
ln -s /etc/shadow outside; ln -s "$(printf '\377')" odd; mkfifo pipe; echo scratch > /tmp/scratch
truncate -s 300M hollow; printf a > holes
truncate -s 9M holes; echo b >> holes; truncate -s 30M holes
long=$(printf 'n%.0s' $(seq 200)); cp holes "$long-1"; cp holes "$long-2"; ln "$long-2" "$long-3"
touch -d @1000000000 tool; chmod 750 tool; chmod 555 ro; chmod 0 unreadable locked
"""

DESCRIBE = r"""
stat -c '%n %a %h %Y %U' tool ro locked unreadable nnn*; chmod -R u+rX .
find . ~ ! -type p ! -type d -printf '%p %y %s %l\n' | sort | od -c | cksum
find . ~ -type f ! -name hollow -exec cksum {} + | sort | cksum; chmod 0 unreadable locked
"""


def in_box(cubby, state, command):
    return cubby.run("box", "exec", "--state", state, "--create", "work", command).stdout


def back_up(cubby, state):
    return cubby.run("backup", "--state", state, "-", text=False).stdout


def restore(cubby, state, backup, *flags, **options):
    return cubby.run("restore", "--state", state, *flags, "-", input=backup, text=False, **options)


@pytest.mark.parametrize("direction", ["root to ordinary", "ordinary to root"])
def test_a_running_service_is_restored_under_another_path_and_user(
    cubby, ordinary_cubby, direction
):
    old, new = (cubby, ordinary_cubby)[:: 1 if direction.startswith("root") else -1]
    with Service(old) as service:
        in_box(old, service.state, FILL)
        turn(old, "Noted.", flags=["--state", service.state], say="Remember 7391")
        backup = back_up(old, service.state)
        before = in_box(old, service.state, DESCRIBE)
    assert len(backup) < 1 << 20

    moved = new.home / "elsewhere/deeper"
    restore(new, moved, backup)
    assert in_box(new, moved, DESCRIBE) == before
    assert in_box(new, moved, "ls /tmp; ./same; echo more >> empty; cat empty") == "ran\nmore\n"
    assert int(in_box(new, moved, "du -k holes hollow nnn* -c | tail -1 | cut -f1")) < 1024
    with closing(sqlite3.connect(moved / "chat/chat.db")) as history:
        assert "Remember 7391" in str(history.execute("SELECT message FROM history").fetchall())


def test_backups_are_whole_while_boxes_come_and_go(cubby):
    with Service(cubby) as service:
        in_box(cubby, service.state, "echo steady > steady")
        churn = "while :; do mkdir -p a/b; seq 9999 > a/b/c; mv a d; rm -r d; sleep 0.01; done"
        in_box(cubby, service.state, f"({churn}) > /dev/null 2>&1 &")
        for number in range(3):
            make = ["box", "exec", "--state", service.state, "--create", f"new-{number}", "true"]
            with cubby.start(*make):
                restore(cubby, cubby.home / f"copy-{number}", back_up(cubby, service.state))
            assert in_box(cubby, cubby.home / f"copy-{number}", "cat steady") == "steady\n"


def test_an_old_backup_does_not_expire_on_arrival(cubby):
    old, new = cubby.home / "old", cubby.home / "state"
    in_box(cubby, old, "echo kept > file")
    cubby.run("box", "exec", "--state", old, "--create", "marker", "true")
    with closing(sqlite3.connect(old / "boxes.db")) as boxes, boxes:
        boxes.execute("UPDATE boxes SET stopped_clock_ms = -1e10")
    restore(cubby, new, back_up(cubby, old))
    with closing(sqlite3.connect(new / "boxes.db")) as boxes, boxes:
        boxes.execute("UPDATE boxes SET stopped_at_ms = 1 WHERE name = 'marker'")
    with Service(cubby, "--retention", "30d") as service:
        eventually(lambda: service.metrics()["cubby_engine_boxes"] < 2)
        assert in_box(cubby, new, "cat file") == "kept\n"


def test_a_layer_still_hides_what_it_hid(cubby, ordinary_cubby):
    in_box(cubby, "old", "true")
    [box] = (cubby.home / "old/boxes").iterdir()
    for folder in ("upper/replaced", "upper/merged", "work/work"):
        (box / "layer" / folder).mkdir(parents=True)
    os.mknod(box / "layer/upper/deleted", stat.S_IFCHR, 0)
    os.setxattr(box / "layer/upper/replaced", "user.overlay.opaque", b"y")
    (box / "layer/upper/replaced").chmod(0o555)
    restore(ordinary_cubby, "new", back_up(cubby, "old"))
    layer = ordinary_cubby.home / "new/boxes" / box.name / "layer"
    assert (layer / "upper/deleted").is_char_device() and not (layer / "work").exists()
    assert os.getxattr(layer / "upper/replaced", "user.overlay.opaque") == b"y"
    assert "user.overlay.opaque" not in os.listxattr(layer / "upper/merged")


@pytest.fixture
def backup(cubby):
    box_output(cubby, "seq 5000 > numbers")
    cubby.run("backup", "my backup.tar")
    return cubby.home / "my backup.tar"


def test_root_restores_for_the_owner_of_the_folder(cubby, ordinary_cubby, backup):
    state = ordinary_cubby.home / "volume"
    (state / "lost+found").mkdir(parents=True)
    ordinary_cubby.give(state)
    cubby.run("restore", "--state", state, backup)
    assert box_output(ordinary_cubby, "wc -l < numbers", flags=["--state", state]) == "5000\n"


def test_nothing_is_overwritten(cubby, backup):
    assert backup.stat().st_mode & 0o777 == 0o600
    assert "exists" in cubby.run("backup", backup, check=False).stderr
    assert "not empty" in cubby.run("restore", backup, check=False).stderr
    done = cubby.run("backup", "--state", "missing", "other.tar", check=False)
    assert done.returncode == 1 and "missing" in done.stderr
    assert not list(cubby.home.glob("other*"))


def test_a_full_disk_fails_the_backup(cubby, backup):
    with open("/dev/full", "wb") as full:
        done = cubby.run("backup", "-", capture_output=False, stdout=full, stderr=-1, check=False)
    assert done.returncode == 1 and "No space left" in done.stderr


def test_a_cut_backup_leaves_the_folder_empty(cubby, backup):
    with tarfile.open(backup) as archive:
        numbers = next(entry for entry in archive if entry.name.endswith("/numbers"))
    for size in (numbers.offset, numbers.offset_data + 700):
        done = restore(cubby, "new", backup.read_bytes()[:size], check=False)
        assert done.returncode == 1 and b"the backup" in done.stderr
        assert not list((cubby.home / "new").iterdir())


@pytest.mark.parametrize("compress", [bytes, lambda tar: gzip.compress(tar, 0)], ids=["tar", "gz"])
def test_a_damaged_backup_leaves_the_folder_empty(cubby, backup, compress):
    whole = compress(backup.read_bytes())
    done = restore(cubby, "new", whole.replace(b"\n2500\n", b"\n2501\n"), check=False)
    assert done.returncode == 1 and b"the backup is damaged" in done.stderr
    assert not list((cubby.home / "new").iterdir())
    restore(cubby, "new", whole)


def test_a_path_past_the_limit_is_named_and_the_rest_is_kept(cubby):
    nest = "import os\nfor _ in range(30): os.mkdir('d' * 200); os.chdir('d' * 200)"
    in_box(cubby, "old", f'echo kept > file; python3 -c "{nest}"')
    done = cubby.run("backup", "--state", "old", "backup.tar", check=False)
    assert done.returncode == 1 and "too long" in done.stderr
    cubby.run("restore", "--state", "new", "backup.tar")
    assert in_box(cubby, "new", "cat file") == "kept\n"


def handmade(*entries, version=1):
    out = io.BytesIO()
    head = json.dumps({"format": version, "owner": 0}).encode()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        first = tarfile.TarInfo("cubby-backup.json")
        first.size = len(head)
        archive.addfile(first, io.BytesIO(head))
        for name, kind, target in (*entries, ("cubby-backup.end", tarfile.REGTYPE, "")):
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode = kind, target, 0o6755
            entry.devmajor, entry.devminor = 1, 3
            archive.addfile(entry)
    return out.getvalue()


def test_a_newer_or_foreign_file_is_refused(cubby):
    assert b"upgrade Cubby" in restore(cubby, "new", handmade(version=2), check=False).stderr
    assert restore(cubby, "new", b"not a tar file" * 99, check=False).returncode == 1
    assert not (cubby.home / "new").exists()


def test_no_entry_reaches_outside_the_folder(cubby):
    outside = cubby.home / "outside"
    outside.mkdir()
    (outside / "mine").write_text("mine")
    link = ("state/boxes/link", tarfile.SYMTYPE, str(outside))
    for entries in (
        [("state/../../../outside/new", tarfile.REGTYPE, "")],
        [(f"{outside}/new", tarfile.REGTYPE, "")],
        [link, ("state/boxes/link/new", tarfile.REGTYPE, "")],
        [link, ("state/stolen", tarfile.LNKTYPE, "state/boxes/link/mine")],
        [("state/stolen", tarfile.LNKTYPE, f"{outside}/mine")],
        [("state/chat", tarfile.SYMTYPE, str(outside))],
        [("state/boxes/device", tarfile.CHRTYPE, "")],
    ):
        assert restore(cubby, "new", handmade(*entries), check=False).returncode == 1, entries
        assert os.listdir(outside) == ["mine"] and (outside / "mine").stat().st_nlink == 1
    restore(cubby, "new", handmade(("state/program", tarfile.REGTYPE, "")))
    assert (cubby.home / "new/program").stat().st_mode & 0o7777 == 0o755

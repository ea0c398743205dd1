"""A box that is short of disk loses nothing, and stops no other chat."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.disk import fill
from tests.support.service import Service, Sleeper, eventually

MIB = 1 << 20
OVER = "for n in 1 2 3 4; do head -c 6M /dev/zero > big$n; done; sleep 600"
ROWS = "region,total\nNorth,1\n"
MAKE_DATABASE = "PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (42)"


def box(service, verb, *arguments, **options):
    return service.cubby.run("box", verb, "--state", service.state, *arguments, **options)


def run(service, name, command, check=True):
    return box(service, "exec", "--create", name, command, check=check)


def size_of(service, name):
    listed = box(service, "ls", "--json", name).stdout
    return json.loads(listed)[0]["size_bytes"]


def python(code):
    return f"python3 -S - <<'END'\n{code}\nEND"


@pytest.fixture
def full_box(each_cubby):
    """A service whose box `chat` has been stopped for passing its limit."""
    with Service(each_cubby, "--box-disk", "16M") as service:
        run(service, "chat", f"echo v1 > r.txt; printf '{ROWS}' > a.csv")
        run(
            service,
            "chat",
            python(f"import sqlite3; sqlite3.connect('d').executescript('{MAKE_DATABASE}')"),
        )
        stopped = run(service, "chat", OVER, check=False)
        assert stopped.returncode == 137 and "--box-disk" in stopped.stderr
        yield service


def test_over_the_limit_small_jobs_work_and_large_files_stay_whole(full_box):
    done = run(full_box, "chat", "echo v2 > r.txt; cat r.txt")
    assert done.stdout == "v2\n" and "--box-disk" in done.stderr
    rewrite = "rows = open('a.csv').read(); open('a.csv', 'w').write(rows * 2)"
    query = "import sqlite3; print(*sqlite3.connect('d').execute('SELECT n FROM t'))"
    assert run(full_box, "chat", python(f"{rewrite}\n{query}")).stdout == "(42,)\n"
    assert run(full_box, "chat", "cat a.csv").stdout == ROWS * 2

    refused = run(full_box, "chat", "cp big2 big1; wc -c < big1")
    assert refused.stdout == f"{6 * MIB}\n" and "Disk quota exceeded" in refused.stderr
    in_place = python("file = open('big1', 'r+'); file.truncate(); file.write('x' * 6 * 2**20)")
    refused = run(full_box, "chat", f"sort -o big1 big1; {in_place}\nwc -c < big1")
    assert refused.stdout == f"{6 * MIB}\n"
    # The shell's own write is refused, and it lives to clean up.
    script = "printf %9000000s x > new; echo v3 > r.txt; rm new big*; cat r.txt"
    cleaned = run(full_box, "chat", script)
    assert cleaned.stdout == "v3\n" and "--box-disk" in cleaned.stderr
    assert run(full_box, "chat", "head -c 10M /dev/zero > again").stderr == ""


def test_the_margin_is_given_once_and_then_no_file_is_touched(full_box):
    start = size_of(full_box, "chat")
    for attempt in range(30):
        run(full_box, "chat", f"mkdir {attempt}-$(seq -s ' {attempt}-' 2000)", check=False)
        run(full_box, "chat", f"head -c 9M /dev/zero > more{attempt}", check=False)
        if attempt == 5:
            full_box.stop()
            full_box.start()
    assert size_of(full_box, "chat") < start + 5 * MIB
    refused = run(full_box, "chat", "echo v2 > r.txt; cat r.txt 2> /dev/null")
    assert refused.stdout == "v1\n" and "Disk quota exceeded" in refused.stderr
    assert run(full_box, "chat", "echo warned > /dev/stderr").stderr.startswith("warned\n")
    assert "v1" in box(full_box, "run", "chat", "cat r.txt; rm -r more* *-*").stdout
    assert run(full_box, "chat", "echo v2 > r.txt; cat r.txt").stdout == "v2\n"


def test_the_lasting_shell_and_the_file_tools_have_the_same_margin(full_box):
    box(full_box, "write", "chat", "r.txt", "v2\n")
    refused = box(full_box, "write", "chat", "r.txt", input="x" * (3 * MIB), check=False)
    assert refused.returncode == 1 and "--box-disk" in refused.stderr
    refused = box(full_box, "run", "chat", "head -c 9M /dev/zero > more", check=False)
    assert refused.returncode != 0 and "--box-disk" in refused.stderr
    assert "v2" in box(full_box, "run", "chat", "rm more big*; cat r.txt").stdout
    box(full_box, "run", "chat", "head -c 9M /dev/zero > more")


def test_empty_files_count_against_a_limit(cubby):
    with Service(cubby, "--box-files", 1000) as service:
        stopped = run(service, "chat", "seq 12000 | xargs touch; sleep 600", check=False)
        assert (
            stopped.returncode == 137 and "1000 files and folders (--box-files)" in stopped.stderr
        )
        run(service, "chat", "rm *")
        assert run(service, "chat", "seq 900 | xargs touch").stderr == ""


@pytest.fixture
def mount(cubby):
    """Mounts a small disk, and gives a service whose state is on it."""
    folder = cubby.home / "disk"
    folder.mkdir()

    def mounted(options, *flags):
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], check=True)
        return Service(cubby, *flags, name="disk/state")

    yield mounted
    subprocess.run(["umount", "--lazy", folder], check=False)


@pytest.mark.parametrize(
    ("options", "filler"),
    [
        ("size=720m", "while ((++n)) && head -c 4M /dev/zero > $n; do sleep 0.01; done"),
        (
            "size=2g,nr_inodes=80000",
            "while mkdir $((++n)) && touch $n/{1..200}; do sleep 0.02; done",
        ),
    ],
    ids=["bytes", "inodes"],
)
@pytest.mark.needs("root")
def test_the_boxes_that_fill_the_disk_pay_and_the_others_go_on(mount, options, filler):
    sleeper = Sleeper()
    with mount(options) as service, ThreadPoolExecutor() as pool:
        run(service, "small", "head -c 561K /dev/zero > mine")
        script = f"{sleeper.command}; head -c 1M /dev/zero > later"
        bystander = pool.submit(run, service, "small", script)
        eventually(sleeper.pids)
        for stopped in pool.map(
            lambda name: run(service, name, f"bash -c '{filler}'; sleep 600", check=False), "ab"
        ):
            assert stopped.returncode == 137 and "--min-free-disk" in stopped.stderr
        for _ in range(3):
            run(service, "a", f"mkdir again; cd again; bash -c '{filler}'", check=False)
        os.kill(sleeper.pids()[0], 15)
        assert "--min-free-disk" not in bystander.result().stderr
        assert run(service, "new", "head -c 10M /dev/zero > attached").stderr == ""

        assert service.metrics()["cubby_engine_disk_level"] == 1
        assert "only small boxes may grow" in service.log.read_text()
        assert "its commands were killed" in service.log.read_text()
        findings = service.cubby.run("doctor", "--state", service.state, "--json").stdout
        (space,) = (finding for finding in json.loads(findings) if finding["name"] == "space")
        assert space["status"] == "note" and "--min-free-disk" in space["detail"]
        box(service, "rm", "a", "b")
        assert service.metrics()["cubby_engine_disk_level"] == 0


@pytest.mark.parametrize("crashed", [False, True])
@pytest.mark.needs("root")
def test_an_operator_gets_out_of_a_disk_with_no_free_byte(mount, crashed):
    service = mount("size=16m", "--min-free-disk", "0")
    disk = service.state.parent
    with service:
        run(service, "kept", "echo kept > a")
        run(service, "large", "head -c 4M /dev/zero > a")
        if crashed:
            service.stop(9)
    if not crashed:
        for leftover in service.state.glob("boxes.db-*"):
            leftover.unlink()
    service.log = service.cubby.home / "log"
    fill(disk)
    assert os.statvfs(disk).f_bavail == 0

    assert size_of(service, "large") > 4 * MIB > size_of(service, "kept")
    backup = service.cubby.run(
        "backup", "--state", service.state, "-", text=False, env={"TMPDIR": str(disk)}
    ).stdout
    with service:
        assert service.request("GET", "/healthz")[0] == 200
    with open(disk / "more", "wb", buffering=0) as more, pytest.raises(OSError, match="No space"):
        while True:
            more.write(bytes(4096))
    box(service, "rm", "large")
    with service:
        assert run(service, "kept", "cat a; echo again > b").stdout == "kept\n"

    service.state = service.cubby.home / "restored"
    service.cubby.run("restore", "--state", service.state, "-", input=backup, text=False)
    assert run(service, "large", "wc -c < a").stdout == f"{4 * MIB}\n"


def test_doctor_warns_near_the_limit_of_boxes(cubby):
    with Service(cubby) as service:
        for name in "abcd":
            box(service, "env", "--create", name)
        findings = cubby.run("doctor", "--state", service.state, "--max-boxes", 5, "--json").stdout
    (boxes,) = (finding for finding in json.loads(findings) if finding["name"] == "boxes")
    assert (
        boxes["status"] == "note"
        and "4 of at most 5 boxes" in boxes["detail"]
        and "--max-boxes" in boxes["fix"]
    )

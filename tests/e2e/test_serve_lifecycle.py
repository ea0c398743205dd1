"""What becomes of boxes and calls when the service, a box or a connection ends."""

import base64
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.box_link import BoxLink, Refused
from tests.support.processes import descendants
from tests.support.service import Service, Sleeper, eventually

CHATS = ["runner-a", "runner-b", "runner-c"]


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL", "hang up"])
def test_no_process_outlives_its_owner_and_workspaces_do(each_cubby, ending):
    doomed, spared = Sleeper(), Sleeper()
    with (
        Service(each_cubby, "--drain", "100ms") as service,
        Service(each_cubby, "--drain", "0", name="second") as second,
        BoxLink(second) as bystander,
    ):
        bystander.begin(CHATS[0], spared.command, timeout_sec=600)
        with BoxLink(service) as link:
            for chat in CHATS:
                link.begin(chat, f"echo {chat} > name; setsid -w {doomed.command}", timeout_sec=600)
            eventually(lambda: len(doomed.pids()) == 3 and spared.pids())
            if ending != "hang up":
                service.stop(signal.Signals[ending])
                service.start()
        eventually(lambda: not doomed.pids())
        with BoxLink(service) as link:
            assert [link.output(chat, "cat name") for chat in CHATS] == CHATS
        assert spared.pids()


def test_sigterm_lets_calls_finish_and_refuses_new_ones(cubby):
    sleeper = Sleeper()
    with Service(cubby) as service, BoxLink(service) as link:
        call = link.begin("s", f"{sleeper.command}; echo finished")
        [pid] = eventually(sleeper.pids)
        service.child.terminate()
        eventually(lambda: service.request("GET", "/readyz")[0] == 503)
        assert service.request("GET", "/healthz")[0] == 200
        with pytest.raises(InvalidStatus, match="503"):
            BoxLink(service)
        os.kill(pid, signal.SIGTERM)
        assert link.finish(call)["stdout"] == "finished"
        with pytest.raises(ConnectionClosed, match="1001"):
            link.socket.recv(30)
        service.wait()


def test_a_second_signal_ends_the_drain(cubby):
    sleeper = Sleeper()
    with Service(cubby, "--drain", "10m") as service, BoxLink(service) as link:
        link.begin("s", sleeper.command, timeout_sec=600)
        eventually(sleeper.pids)
        service.child.terminate()
        eventually(lambda: service.request("GET", "/readyz")[0] == 503)
        service.stop(signal.SIGINT)
        assert not sleeper.pids()


def test_a_setup_that_fails_halfway_leaves_nothing_behind(cubby):
    root = cubby.home / "box"
    with Service(cubby) as service, BoxLink(service, root) as link:
        link.output("runner-a", "echo kept > note")
        (root / "skill").mkdir()
        unmountable = [{"host_path": str(root / "skill"), "mount_path": "/usr/nowhere/skill"}]

        def descriptors():
            return len(os.listdir(f"/proc/{service.child.pid}/fd"))

        before = descriptors()
        for _ in range(10):
            with pytest.raises(Refused, match="nowhere"):
                link.run("runner-a", "true", extra_mounts=unmountable)
        eventually(lambda: descriptors() < before + 5)
        assert link.output("runner-a", "cat note") == "kept"
        assert service.metrics()["cubby_engine_warm"] == 1


def test_calls_that_race_to_open_a_session_share_one_box(cubby):
    with Service(cubby) as service, BoxLink(service) as link:
        calls = [link.begin("runner-a", "readlink /proc/self/ns/pid") for _ in range(8)]
        assert len({link.finish(call)["stdout"] for call in calls}) == 1
        assert service.metrics()["cubby_engine_boxes"] == 1


SLOW_BWRAP = """
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **words) {
    if (access(SLOW, F_OK) == 0 && fork() == 0) {
        if (rename(SLOW, WAITING) == 0)
            while (access(WAITING, F_OK) == 0) usleep(10000);
        return 0;
    }
    wait(NULL);
    return execv(BWRAP, words);
}
"""


@pytest.fixture
def gate():
    """A folder that a box's launcher can write in. Under root, it cannot see /tmp."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


def slow_bubblewrap(cubby, gate):
    """Once the first file is made, a start renames it to the second and waits until that goes."""
    slow, waiting = gate / "slow", gate / "waiting"
    paths = {"SLOW": slow, "WAITING": waiting, "BWRAP": shutil.which("bwrap")}
    build = ["cc", "-xc", "-", "-o", "bwrap", *(f'-D{k}="{v}"' for k, v in paths.items())]
    subprocess.run(build, input=SLOW_BWRAP, text=True, check=True, cwd=cubby.home)
    return slow, waiting, {"PATH": f"{cubby.home}:/usr/bin:/bin"}


def test_a_start_that_is_given_up_leaves_no_child_of_bubblewrap(cubby, gate):
    slow, waiting, env = slow_bubblewrap(cubby, gate)
    with Service(cubby, "--drain=0", env=env) as service, BoxLink(service) as link:
        slow.touch()
        link.begin("runner-a", "true")
        eventually(waiting.exists)
        started = [pid for pid, name in descendants(service.child.pid).items() if name == "bwrap"]
        assert len(started) >= 2
        # With this, a bubblewrap whose parent is killed just after it forks strands its child.
        assert b"--die-with-parent" not in Path(f"/proc/{started[0]}/cmdline").read_bytes()
        service.stop()
    eventually(lambda: not set(started) & set(descendants(0)))


def test_calls_that_meet_a_box_that_is_slow_to_start_share_it_and_hold_up_no_other(cubby, gate):
    slow, waiting, env = slow_bubblewrap(cubby, gate)
    with Service(cubby, env=env) as service, BoxLink(service) as link:
        link.output("runner-warm", "true")
        slow.touch()
        calls = [link.begin("runner-a", "readlink /proc/self/ns/pid")]
        eventually(waiting.exists)
        calls.append(link.begin("runner-a", "readlink /proc/self/ns/pid"))
        assert link.output("runner-warm", "echo warm") == "warm"
        assert link.output("runner-cold", "sleep 2; echo cold") == "cold"
        assert not link.early
        waiting.unlink()
        first, second = (link.finish(call)["stdout"] for call in calls)
        assert first == second != ""
        assert service.metrics()["cubby_engine_warm"] == 3


def init_of(pid):
    """The host's id for the first process of the box that `pid` is in."""
    while True:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        status = dict(line.split(":", 1) for line in lines)
        if status["NSpid"].split()[-1] == "1":
            assert len(status["NSpid"].split()) > 1
            return pid
        pid = int(status["PPid"])


def test_a_box_that_dies_says_what_was_lost_and_comes_back(cubby):
    sleeper = Sleeper()
    with Service(cubby) as service, BoxLink(service) as link:
        call = link.begin("runner-a", f"echo kept > note; {sleeper.command}", timeout_sec=600)
        os.kill(init_of(eventually(sleeper.pids)[0]), signal.SIGKILL)
        with pytest.raises(Refused, match="processes are lost; the files in /workspace are kept"):
            link.finish(call)
        assert link.output("runner-a", "cat note") == "kept"


def test_a_busy_box_does_not_expire_and_an_idle_one_does(cubby):
    with Service(cubby, "--idle-stop", "300ms") as service, BoxLink(service) as link:
        assert link.output("runner-a", "sleep 1.5; echo awake | tee note") == "awake"
        eventually(lambda: service.metrics()["cubby_engine_warm"] == 0)
        assert link.output("runner-a", "cat note") == "awake"


def test_fragments_and_pings_do_not_change_a_large_message(cubby):
    text = "📊" * (5 << 18)
    with Service(cubby) as service, BoxLink(service) as link:
        request = link.envelope("box_exec", link.spec("s", cmd=f"cat <<'END'\n{text}\nEND"))
        whole = json.dumps(request, ensure_ascii=False).encode()
        link.socket.send(whole, text=True)
        assert link.finish(request["seq_id"])["stdout"] == text

        middle = whole.index("📊".encode(), len(whole) // 2) + 2
        with link.socket.send_context():
            link.socket.protocol.send_text(whole[:middle], fin=False)
            link.socket.protocol.send_ping(b"between")
            link.socket.protocol.send_continuation(whole[middle:], fin=True)
        assert link.finish(request["seq_id"])["stdout"] == text


def test_a_reply_that_a_client_cannot_take_fails_alone_and_the_file_stays(cubby):
    with Service(cubby, "--max-reply", "1M") as service, BoxLink(service, max_size=1 << 20) as link:
        link.output("runner-a", "head -c 800K /dev/urandom > big")
        with pytest.raises(Refused, match="takes at most 1048576"):
            link.run("runner-a", "base64 -w0 big")
        parts = (link.output("runner-a", f"{end} -c 400K big | base64") for end in ("head", "tail"))
        assert sum(len(base64.b64decode(part)) for part in parts) == 800 << 10


@pytest.mark.parametrize("byte", ["x", r"\001", r"\377"])
def test_output_of_any_kind_is_cut_to_fit_one_message(cubby, byte):
    flood = f"head -c 16000000 /dev/zero | tr '\\0' '{byte}'"
    with Service(cubby) as service, BoxLink(service) as link:
        result = link.run("s", f"{flood}; {flood} >&2; exit 3")
        assert result["exit_code"] == 3
        for stream in ("stdout", "stderr"):
            kept, note = result[stream].split("\n")
            rest = 16_000_000 - len(kept)
            assert note == f"... [raw output clipped at {len(kept)} bytes, {rest} bytes discarded]"
        assert byte != "x" or result["stdout"].count("x") == 15_000_000

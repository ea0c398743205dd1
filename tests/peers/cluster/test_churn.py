"""LangBot's and LangSmith's own clients keep writing files while replicas come and go."""

import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from langbot_plugin.box.errors import BoxError
from langsmith.sandbox import SandboxClientError

from tests.peers.cluster.clients import langbot_runner, langsmith_client
from tests.support.cluster import Cluster
from tests.support.service import eventually

TURNS_PER_BOX = 4


@contextmanager
def langsmith(replica, transport):
    with langsmith_client(replica, transport) as client:

        def run(name, command):
            try:
                box = client.create_sandbox(name=name)
            except SandboxClientError as error:
                if "exists" not in str(error):
                    raise
                box = client.get_sandbox(name)
            result = box.run(command)
            assert result.exit_code == 0, result
            return result.stdout

        yield run


DOORS = {
    "langbot": langbot_runner,
    "events": lambda replica: langsmith(replica, "events"),
    "socket": lambda replica: langsmith(replica, "socket"),
}


class Writer:
    """Writes a new file at each turn, in old boxes and new. Its twin at another replica wants the
    same names."""

    def __init__(self, door, replica, stop):
        self.door, self.replica, self.stop = door, replica, stop
        self.written, self.refusals = [], []

    def work(self):
        with DOORS[self.door](self.replica) as run:
            for turn in itertools.takewhile(lambda _: not self.stop.is_set(), itertools.count()):
                newest = len(self.written) // TURNS_PER_BOX
                name = f"{self.door}-{newest if turn % 2 else turn // 2 % (newest + 1)}"
                file = f"{self.replica.port}-{turn}"
                try:
                    run(name, f"echo {file} > {file}")
                    self.written.append((name, file))
                except (BoxError, SandboxClientError) as error:
                    self.refusals.append(str(error))
                    self.stop.wait(0.02)


def test_no_file_is_lost_and_no_box_has_two_owners(cubby):
    def await_more(what, count, may_fail=True):
        goals = [len(getattr(writer, what)) + count for writer in writers]

        def reached():
            assert may_fail or [one for writer in writers for one in writer.refusals] == []
            assert not [job.result() for job in jobs if job.done()]
            return all(
                len(getattr(w, what)) >= goal for w, goal in zip(writers, goals, strict=True)
            )

        eventually(reached, timeout=120)

    stop = threading.Event()
    with Cluster(cubby) as cluster, ThreadPoolExecutor(6) as pool:
        *entries, victim = cluster.grow(3)
        writers = [Writer(door, entry, stop) for door in DOORS for entry in entries]
        jobs = [pool.submit(writer.work) for writer in writers]
        try:
            await_more("written", 16, may_fail=False)
            eventually(lambda: victim in cluster.owners().values())
            victim.stop(signal.SIGKILL)
            await_more("refusals", 3)
            while_down = cluster.owners()
            await_more("refusals", 3)
            assert cluster.owners() == while_down
            victim.start()
            await_more("written", 4)
            (added,) = cluster.grow(1)
            eventually(lambda: added in cluster.owners().values(), timeout=120)
            await_more("written", 8)
        finally:
            stop.set()
        for job in jobs:
            job.result()

        assert set(cluster.owners().values()) == set(cluster.replicas)
        for writer in writers:
            assert any(f"{victim.address} is down" in refusal for refusal in writer.refusals)
        for door, enter in DOORS.items():
            written = sorted(pair for w in writers if w.door == door for pair in w.written)
            with enter(added) as run:
                for name, pairs in itertools.groupby(written, key=lambda pair: pair[0]):
                    assert {file for _, file in pairs} <= set(run(name, "cat ./*").split())


def test_langsmiths_client_lists_renames_and_moves_files_through_any_replica(cubby):
    with Cluster(cubby) as cluster:
        first, second = cluster.grow(2)
        with langsmith_client(first) as client:
            names = [
                cluster.name_on(owner, lambda name: client.create_sandbox(name=name), "箱 1")
                for owner in (first, second)
            ]
            unnamed = client.create_sandbox().name
            listed = [box.name for box in client.list_sandboxes()]
            assert sorted(listed) == sorted(cluster.owners())
            assert unnamed in listed
            far = client.get_sandbox(names[1])
            far.write("/workspace/a", b"\0\xff" * 100000)
            client.update_sandbox(far.name, new_name="renamed")
            client.stop_sandbox("renamed")
            assert far.read("/workspace/a") == b"\0\xff" * 100000
            assert client.get_sandbox(far.id).name == "renamed"
            client.delete_sandbox("renamed")
            assert "renamed" not in cluster.owners()

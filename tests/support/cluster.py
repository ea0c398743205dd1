"""Replicas of `cubby serve` on loopback.

with Cluster(cubby) as cluster:
    first, second, third = cluster.grow(3)
"""

import json
import secrets
import sqlite3
from collections import defaultdict
from contextlib import ExitStack, closing

from tests.support.service import Service, eventually


def view(replica):
    status, body = replica.request("GET", "/cluster")
    assert status == 200, body
    return json.loads(body)


def stored_names(replica):
    """(door, tenant, name) of each box on the replica's disk, whether it is up or not."""
    path = replica.state / "boxes.db"
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as store:
        return store.execute("SELECT door, tenant, name FROM boxes").fetchall()


class Cluster(ExitStack):
    def __init__(self, cubby, *flags, env=None):
        super().__init__()
        self.cubby, self.flags = cubby, flags
        self.token = secrets.token_hex(24)
        self.env = {"CUBBY_TOKEN": self.token} | (env or {})
        self.replicas = []

    def plan(self, *peers):
        """A replica that has its address, and is not started."""
        replica = Service(self.cubby, env=self.env, name=f"replica-{len(self.replicas)}")
        replica.token = self.token
        replica.flags = (*self.flags, "--replica", replica.address)
        replica.flags += tuple(f"--peer={peer.address}" for peer in peers)
        self.replicas.append(replica)
        return self.push(replica)

    def grow(self, count):
        """Starts replicas that know only the first two, and waits until they have met all."""
        added = [self.plan() for _ in range(count)]
        for replica in added:
            replica.flags += tuple(f"--peer={peer.address}" for peer in self.replicas[:2])
            replica.start()
        for replica in added:
            eventually(lambda one=replica: len(view(one)["peers"]) == len(self.replicas) - 1)
        return added

    def owners(self):
        """{name: replica}, from the disks. No name may be on two."""
        found = defaultdict(list)
        for replica in self.replicas:
            for *_, name in stored_names(replica):
                found[name].append(replica)
        assert [name for name, replicas in found.items() if len(replicas) > 1] == []
        return {name: replicas[0] for name, replicas in found.items()}

    def name_on(self, replica, make, prefix):
        """Calls `make` with new names until a box lands on the replica, and gives its name."""
        while True:
            make(name := f"{prefix}-{secrets.token_hex(4)}")
            if self.owners()[name] is replica:
                return name

"""A chat of five turns that each attach, run `echo hi`, export and answer, and what its requests
cost. It is the same in any host."""

import json
import os
import statistics
from dataclasses import dataclass

from tests.support.build import ROOT
from tests.support.model_server import ModelServer, Reply, call, in_order

SALES = (ROOT / "tools/demo/sales.csv").read_bytes()
TURNS = [(f"Check the figures of week {n}, and send them back", f"week-{n}.csv") for n in range(5)]


@dataclass
class Cost:
    first_bytes: int
    result_bytes: int
    cacheable: float


TARGET = Cost(first_bytes=6000, result_bytes=80, cacheable=0.85)


def replies():
    for _, name in TURNS:
        yield Reply(calls=[call("exec", command="echo hi")])
        yield Reply(calls=[call("export_box_files", paths=[f"/workspace/inbox/{name}"])])
        yield Reply(f"The figures are right, and {name} is attached.")


def chat_requests(cubby, *flags):
    with ModelServer(in_order(*replies())) as server:
        for message, name in TURNS:
            (cubby.home / name).write_bytes(SALES)
            model = ("--model-url", server.url, "--model", "tiny")
            cubby.run("chat", *model, *flags, "--attach", name, message)
    return server.requests


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def as_cached(request):
    """In the order in which providers read it."""
    return b"".join(map(compact, [request["tools"], *request["messages"]]))


def cost(requests):
    """A reply is not counted as cached, though a provider may hold it."""
    laid = [as_cached(request) for request in requests]
    shares = [len(os.path.commonprefix(laid[i - 1 : i + 1])) / len(laid[i]) for i in range(1, 15)]
    result = requests[1]["messages"][-1]["content"]
    assert json.loads(result)["stdout"] in ("hi\n", "hi")  # LangBot strips it.
    assert len(requests) == 15
    return Cost(len(compact(requests[0])), len(result.encode()), statistics.mean(shares))


def check(requests):
    found = cost(requests)
    assert found.first_bytes <= TARGET.first_bytes, found
    assert found.result_bytes <= TARGET.result_bytes, found
    assert found.cacheable >= TARGET.cacheable, found

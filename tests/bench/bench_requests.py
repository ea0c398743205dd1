"""The bytes that Cubby's requests cost, with every tool on offer."""

from pathlib import Path

from tests.bench.report import report, tmpfs_folder
from tests.support.build import CUBBY, Cubby
from tests.support.request_cost import TARGET, chat_requests, cost

with tmpfs_folder() as name:
    Path(name).chmod(0o755)
    found = cost(chat_requests(Cubby(CUBBY, Path(name)), "--min-free-disk=0"))

report(
    "the first request, against the budget",
    found.first_bytes,
    TARGET.first_bytes,
    "bytes",
    at_most=1,
)
report(
    "the result of `echo hi`, against the budget",
    found.result_bytes,
    TARGET.result_bytes,
    "bytes",
    at_most=1,
)
report(
    "the part of a later request that begins the one before, against all of it",
    100 * found.cacheable,
    100,
    "%",
    at_least=TARGET.cacheable,
)

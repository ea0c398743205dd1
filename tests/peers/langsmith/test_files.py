"""The data routes for files, beyond what LangChain's suite asks."""

import random

import pytest
from langsmith.sandbox import ResourceNotFoundError, SandboxOperationError


@pytest.mark.parametrize("size", [0, 1, 65536, 3_000_001])
def test_bytes_and_names_survive(box, size):
    content = random.randbytes(size)
    path = "/workspace/新 folder/a+b&c=%41 🙂.bin"
    box.write(path, content)
    assert box.read(path) == content
    assert box.stat(path).size_bytes == size


def test_ranges_and_versions(box):
    path = "/workspace/digits"
    box.write(path, "0123456789")
    chunk = box.read_range(path, start=2, end=4)
    assert (chunk.content, chunk.start, chunk.total_bytes, chunk.partial) == (b"234", 2, 10, True)
    assert box.read_range(path, start=8, end=99).content == b"89"
    assert box.read_range(path, suffix_bytes=3).content == b"789"
    assert box.read_range(path, start=5, if_range=chunk.etag).content == b"56789"
    assert box.read_range(path, start=0, if_none_match=box.stat(path).etag).unchanged
    with pytest.raises(SandboxOperationError, match=r"bytes \*/10"):
        box.read_range(path, start=10)
    box.run("printf x | dd of=digits conv=notrunc")
    fresh = box.read_range(path, start=5, if_range=chunk.etag, if_none_match=chunk.etag)
    assert (fresh.content, fresh.partial) == (b"x123456789", False)


def test_refusals_name_their_cause(box):
    with pytest.raises(ResourceNotFoundError):
        box.stat("/workspace/absent")
    with pytest.raises(SandboxOperationError, match="is a directory"):
        box.read("/workspace")
    with pytest.raises(SandboxOperationError, match="/usr/x") as refusal:
        box.write("/usr/x", b"x" * 3_000_000)
    assert refusal.value.error_type == "WriteError"


def test_glob_and_grep(box):
    for name in ("a.py", "a.txt", "lib/b.py", "top/lib/c.py"):
        box.write(f"/workspace/{name}", "first\nneedle (a.*)\n")

    def names(result):
        return [match.path.removeprefix("/workspace/") for match in result]

    listing = box.ls("/workspace")
    assert names(listing) == ["a.py", "a.txt", "lib", "top"]
    assert [entry.is_dir for entry in listing] == [False, False, True, True]
    assert listing.matches[0].size_bytes == 19
    assert names(box.glob("**/*.py", "/workspace")) == ["a.py", "lib/b.py", "top/lib/c.py"]
    assert box.glob("*", "/workspace", limit=1).truncated
    found = box.grep("(a.*)", "/workspace", glob="*.py")
    assert sorted(names(found)) == ["a.py", "lib/b.py", "top/lib/c.py"]
    assert {(match.line, match.text) for match in found} == {(2, "needle (a.*)")}
    assert not found.truncated
    assert names(box.grep("needle", "/workspace", glob="lib/*.py")) == ["lib/b.py"]
    assert box.grep("needle", "/workspace", limit=2).truncated
    with pytest.raises(ResourceNotFoundError):
        box.glob("*", "/absent")

"""LangChain's own suite over each transport.

The suite still expects three things that deepagents 0.7 changed in its own code, for every sandbox:
`glob` now gives absolute paths, and no folders, and `write` replaces a file.
"""

from pathlib import PurePath

import pytest
from deepagents.backends import LangSmithSandbox
from langchain_tests.integration_tests import sandboxes

from tests.peers.langsmith.clients import connect


def changed(how):
    return pytest.mark.xfail(reason=f"in deepagents 0.7, {how}", raises=AssertionError, strict=True)


class RelativeGlobs(LangSmithSandbox):
    def glob(self, pattern, path=None):
        result = super().glob(pattern, path)
        for match in result.matches or []:
            match["path"] = str(PurePath(match["path"]).relative_to(path))
        return result


class TestOverEvents(sandboxes.SandboxIntegrationTests):
    transport = "events"

    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, service):
        with connect(service, cls.transport) as client, client.sandbox() as box:
            yield RelativeGlobs(box)

    @changed("write replaces a file")
    def test_write_existing_file_fails(self, sandbox_backend, sandbox_test_root):
        super().test_write_existing_file_fails(sandbox_backend, sandbox_test_root)

    @changed("glob gives no folders")
    def test_glob_with_directories(self, sandbox_backend, sandbox_test_root):
        super().test_glob_with_directories(sandbox_backend, sandbox_test_root)


class TestOverSocket(TestOverEvents):
    transport = "socket"


def test_the_suite_is_whole():
    assert len([name for name in dir(TestOverSocket) if name.startswith("test_")]) == 86


def test_write_and_glob_do_what_deepagents_now_promises(each_box):
    backend, path = LangSmithSandbox(each_box), "/workspace/folder/inner.txt"
    assert backend.write(path, "First content").error is None
    assert backend.write(path, "Second").error is None
    assert each_box.read(path) == b"Second"
    assert backend.glob("**/*", "/workspace").matches == [{"path": path, "is_dir": False}]

"""Fixtures for every Python test, the real-peer suites included."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.build import BUILD, CUBBY, ORDINARY_UID, SANITIZED, Cubby
from tests.support.machine import NEEDS
from tests.support.processes import heed_signals

heed_signals()


def pytest_collection_modifyitems(config, items):
    if SANITIZED:
        left_out = [item for item in items if item.get_closest_marker("plain_only")]
        items[:] = [item for item in items if item not in left_out]
        config.hook.pytest_deselected(items=left_out)


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        for name in mark.args:
            if not NEEDS[name]():
                pytest.skip(f"lacks {name}")


@pytest.fixture
def cubby(tmp_path):
    """`cubby`, run by whoever runs the tests, at home in `tmp_path`."""
    return Cubby(CUBBY, tmp_path)


@pytest.fixture(scope="session")
def open_folder():
    """A folder that any user can enter, with a copy of the build, which may be in a closed one."""
    folder = Path(tempfile.mkdtemp(prefix="cubby-test-"))
    folder.chmod(0o755)
    (folder / "bin").mkdir()
    shutil.copy(CUBBY, folder / "bin")
    for part in ("lib", "libexec", "share"):
        if (BUILD / part).is_dir():
            shutil.copytree(BUILD / part, folder / part)
    yield folder
    subprocess.run(["chmod", "-R", "u+rwx", folder], check=False)
    shutil.rmtree(folder)


@pytest.fixture
def ordinary_cubby(request):
    """`cubby`, run by an ordinary user. Its `home` is the folder to keep files in."""
    if os.geteuid() != 0:
        return request.getfixturevalue("cubby")
    folder = request.getfixturevalue("open_folder")
    home = Path(tempfile.mkdtemp(prefix="home-", dir=folder))
    os.chown(home, ORDINARY_UID, ORDINARY_UID)
    return Cubby(folder / "bin" / "cubby", home, ORDINARY_UID)


@pytest.fixture(params=[pytest.param("root", marks=pytest.mark.needs("root")), "ordinary"])
def each_cubby(request):
    """Runs the test once as root and once as an ordinary user."""
    return request.getfixturevalue("cubby" if request.param == "root" else "ordinary_cubby")

"""The last release, built from this repository's history, for tests of upgrades."""

import fcntl
import functools
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.build import ROOT

COMMIT = "54a3125"  # 0.1.0
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "cubby"


@functools.cache
def released():
    """Gives its source folder. `build/` there has bin/cubby and cubby-agent.lbpkg, and `prefix/`
    the installed SDK. It is built once for each machine."""
    folder = CACHE / f"release-{COMMIT}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            _build(folder)
    return folder


def _build(folder):
    def run(*command, **options):
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    run("tar", "-xC", folder, input=run("git", "-C", ROOT, "archive", COMMIT))
    build = folder / "build"
    run("cmake", "-S", folder, "-B", build, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Unoptimised")
    run("cmake", "--build", build)
    run("cmake", "--install", build, "--prefix", folder / "prefix")
    (folder / "complete").touch()

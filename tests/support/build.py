"""Where the build under test is, and how to run it as root or as an ordinary user."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CUBBY_BUILD", ROOT / "build")).resolve()
CUBBY = BUILD / "bin" / "cubby"
SANITIZED = BUILD.name in ("asan", "tsan")

# An account that no machine is likely to have, for tests that root runs as an ordinary user.
ORDINARY_UID = 54321


@dataclass
class Cubby:
    """Runs `cubby` as one user, in a home folder of its own and a clean environment."""

    program: Path
    home: Path
    uid: int | None = None

    def environment(self, extra=None):
        kept = {k: v for k, v in os.environ.items() if k.endswith("SAN_OPTIONS")}
        base = {"PATH": "/usr/bin:/bin", "HOME": str(self.home), "LANG": "C.UTF-8"}
        return base | kept | (extra or {})

    def give(self, *paths):
        """Makes files that the test wrote this user's own."""
        for path in paths if self.uid else ():
            os.chown(path, self.uid, self.uid)

    def _options(self, env, options):
        account = {"user": self.uid, "group": self.uid, "extra_groups": []} if self.uid else {}
        return {"cwd": self.home, "env": self.environment(env)} | account | options

    def run(self, *arguments, env=None, check=True, **options):
        """Runs to the end and gives text. With `check`, a failure shows the output."""
        defaults = {"capture_output": True, "text": True, "timeout": 120}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        done = subprocess.run(
            [self.program, *map(str, arguments)], **self._options(env, defaults | options)
        )
        assert "Sanitizer" not in str(done.stderr), done.stderr
        assert not check or done.returncode == 0, f"{done.stdout}\n{done.stderr}"
        return done

    def start(self, *arguments, env=None, **options):
        return subprocess.Popen([self.program, *map(str, arguments)], **self._options(env, options))


def commands_of(cubby):
    """The names that `cubby --help` lists."""
    return re.findall(r"^  ([a-z]+)  ", cubby.run("--help").stdout, re.MULTILINE)

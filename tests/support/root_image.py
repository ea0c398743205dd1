"""A small root file system, made of this machine's own programs."""

import re
import shutil
import subprocess
from pathlib import Path

PROGRAMS = "sh bash cat chmod chown id ln ls mkdir mv rm stat".split()  # noqa: SIM905


def make_root(folder, *more_programs):
    programs = [f"/usr/bin/{name}" for name in [*PROGRAMS, *more_programs]]
    needed = subprocess.run(["ldd", *programs], check=True, capture_output=True, text=True).stdout
    for path in {*programs, *re.findall(r"\s(/\S+) \(", needed)}:
        target = folder / path[1:]
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)
    (folder / "bin").symlink_to("usr/bin")
    for name, text in {"etc/hosts": "", "etc/名字": "tiny", "srv/old/a": "a", "srv/b": "b"}.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    (folder / "opt").mkdir()
    return folder

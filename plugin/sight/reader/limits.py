"""What every reader shares: its limits, its way to give up, and running the box's programs."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator

MAX_LINE_CHARS = 100_000


class Heading(str):
    """The line that begins a page, a sheet or a slide."""


class Picture(str):
    """A line that stands for a picture, and holds its number."""


class Unreadable(Exception):
    """Says in one line why a file, or the rest of it, cannot be read."""


def need(program: str, package: str) -> str:
    if not shutil.which(program):
        raise Unreadable(f"The box lacks {program} ({package}), which reads it.")
    return program


def output_lines(*command: str) -> Iterator[str]:
    """A program's output as it comes. The program ends when the caller stops reading."""
    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        assert child.stdout
        try:
            while line := child.stdout.readline(MAX_LINE_CHARS):
                yield line.rstrip("\n")
            child.wait()
        finally:
            if child.returncode is None:
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        errors.seek(0)
        said = errors.read(4096).decode(errors="replace").strip()
        if "Missing language pack" in said:  # Poppler leaves that text out, and succeeds.
            raise Unreadable("The box lacks poppler-data, which reads its CJK text.")
        if child.returncode:
            said = said.rpartition("\n")[2]
            if "password" in said.lower():
                raise Unreadable("It is locked with a password.")
            why = said[:200] or f"status {child.returncode}"
            raise Unreadable(f"It is damaged or too complex ({command[0]}: {why}).")


def output(*command: str) -> str:
    return "\n".join(output_lines(*command))

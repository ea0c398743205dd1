"""Answers one request. See plugin/sight/reader.h."""

from __future__ import annotations

import hashlib
import json
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from .limits import Unreadable
from .pages import Page

MAX_S = 100  # The caller waits a little longer.
ENOUGH_IMAGES = 20
ENOUGH_BYTES = 3_000_000


def give_up(*_: object) -> None:
    raise Unreadable(f"Reading it takes over {MAX_S} s.")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def answer(asked: dict[str, Any], had: list[str], images: list[bytes]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        page = Page(asked, Path(folder))
        result = page.result()
    images += page.images
    return {
        "result": result,
        "images": [digest(each) if digest(each) in had else len(each) for each in page.images],
        "digest": digest(page.path.read_bytes()) if had else "",
    }


def main(request: dict[str, Any]) -> None:
    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, MAX_S, 1)
    answers: list[dict[str, Any]] = []
    images: list[bytes] = []
    for asked in request["pages"]:
        if len(images) >= ENOUGH_IMAGES or sum(map(len, images)) >= ENOUGH_BYTES:
            break
        try:
            answers.append(answer(asked, request["had"], images))
        except (OSError, Unreadable) as error:
            answers.append({"result": {"ok": False, "error": str(error)}})
    signal.setitimer(signal.ITIMER_REAL, 0)
    head = json.dumps(answers, ensure_ascii=False).encode(errors="replace")
    # The agent holds the images of the message already, and fetching one is slow in LangBot.
    new = [each for each in images if digest(each) not in request["had"]]
    sys.stdout.buffer.write(b"".join([head, b"\n", *new]))

"""One page of a file's lines, with the pictures that stand among them."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .kinds import HEAD_BYTES, kind_of, reader_of
from .limits import Heading, Picture, Unreadable
from .pdf import pdf_picture
from .pictures import OCR_SIDE, SIDE, picture, text_in

LINE_CHARS = 1200  # Fits the smallest page that the agent asks for.
RESULT_CHARS = 500  # For what a result holds beside its content.
MAX_PICTURES = 4
MAX_LANDMARKS = 10
PICTURES_S = 30  # No further picture is begun after this.
LANDMARKS_S = 5


def short_lines(lines: Iterable[str]) -> Iterator[str]:
    """A long line goes on in the next, so that every part of a file has an offset."""
    for line in lines:
        if isinstance(line, (Heading, Picture)):
            yield type(line)(" ".join(line.split())[:100])
            continue
        for part in line.splitlines():
            start = 0
            while len(part) - start > LINE_CHARS:
                blank = part.rfind(" ", start + LINE_CHARS // 2, start + LINE_CHARS)
                end = blank + 1 if blank > 0 else start + LINE_CHARS
                yield part[start:end]
                start = end
            yield part[start:]


def landmarks(lines: Iterator[tuple[int, str]], first: tuple[int, str]) -> str:
    """Where later pages and sheets begin, so that one can be read without all before it."""
    found, last = [first] * isinstance(first[1], Heading), ""
    deadline = time.monotonic() + LANDMARKS_S
    number = first[0]
    try:
        for number, line in lines:
            if isinstance(line, Heading):
                found.append((number, line))
            if time.monotonic() > deadline:
                break
        else:
            last = f"It has {number} lines."
    except Exception:  # The page that reaches this place says what is wrong.
        pass
    spread = found[:: len(found) // MAX_LANDMARKS + 1]
    places = ", ".join(f"{line[1:-1].split(' of ')[0][:24]}: {at}" for at, line in spread)
    return f"{last} Offsets: {places}.".strip() if places else last


class Page:
    """`asked` has path, offset, limit, max_bytes, max_chars and sees. `folder` is for scratch."""

    def __init__(self, asked: dict[str, Any], folder: Path) -> None:
        self.asked, self.folder = asked, folder
        self.path = Path("/workspace", asked["path"])
        self.kind = "file"
        self.lines: list[str] = []
        self.images: list[bytes] = []
        self.pictures = 0
        self.more: dict[str, Any] = {}

    def show(self, number: int) -> tuple[str, bytes]:
        """The line for a picture, and the image if the model sees."""
        side = SIDE if self.asked["sees"] else OCR_SIDE
        source, kind = self.path, self.kind.split()[0]
        if kind == "PDF":
            drawn = pdf_picture(source, number, side, self.folder)
            if not drawn:
                return "[Blank]", b""
            source, kind, number = drawn, "JPEG", 1
        self.pictures += 1
        data = picture(source, kind, number, side, self.folder, self.asked["sees"])
        if self.asked["sees"]:
            return f"[Shown as image {self.pictures}]", data
        return text_in(data, self.folder), b""

    def fill(self, lines: Iterator[tuple[int, str]]) -> tuple[int, str] | None:
        """Gives the first line that does not fit."""
        asked, deadline = self.asked, time.monotonic() + PICTURES_S
        chars, size = RESULT_CHARS, 0
        for number, line in lines:
            if number < asked["offset"]:
                continue
            is_picture = isinstance(line, Picture)
            spent = self.pictures == MAX_PICTURES or time.monotonic() > deadline
            ends = spent and self.pictures and (is_picture or isinstance(line, Heading))
            if len(self.lines) == asked["limit"] or ends:
                return number, line
            text, image = self.show(int(line)) if is_picture else (line, b"")
            chars += len(json.dumps(text, ensure_ascii=False))
            size += len(text.encode(errors="replace")) + 1
            if self.lines and (chars > asked["max_chars"] or size > asked["max_bytes"]):
                return number, line
            self.lines.append(text)
            self.images += [image] if image else []
        return None

    def read(self) -> None:
        self.kind, found = reader_of(self.path, self.kind, self.folder)
        if isinstance(found, str):
            self.lines = [f"{self.title()} {found}"]
            return
        lines = enumerate(short_lines(found), 1)
        left = self.fill(lines)
        if left:
            wanted = self.asked["offset"] == 1 and not self.asked.get("without_offsets")
            notice = landmarks(lines, left) if wanted else ""
            self.more = {"truncated": True, "next_offset": left[0]}
            self.more.update({"notice": notice} if notice else {})
        elif not self.lines:
            where = "" if self.asked["offset"] == 1 else " from this offset on"
            self.lines = [f"{self.title()} It has no text{where}."]

    def title(self) -> str:
        return f"{self.kind[0].upper()}{self.kind[1:]}, {self.path.stat().st_size} bytes."

    def result(self) -> dict[str, Any]:
        """Empty if the file is text after all."""
        with self.path.open("rb") as file:
            self.kind = kind_of(file.read(HEAD_BYTES))
        if not self.kind:
            return {}
        why = ""
        try:
            self.read()
        except Unreadable as error:
            why = str(error)
        except MemoryError:
            why = "The box has too little memory for it."
        except Exception as error:  # A damaged file can make a parser raise anything.
            why = f"It is damaged or incomplete ({' '.join(str(error).split())[:150]})."
        only_size = len(self.lines) == 1 and self.kind.endswith(" image")
        if why and (not self.lines or only_size):
            return {"ok": False, "error": f"{self.title()} {why}"}
        self.more.update({"notice": f"The rest cannot be read. {why}"} if why else {})
        return {"ok": True, **self.more, "content": "\n".join(self.lines)}

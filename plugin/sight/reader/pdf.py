"""A PDF's text by page, and pictures of the pages that are scans, with Poppler."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from .limits import MAX_LINE_CHARS, Heading, Picture, need, output, output_lines

# A scan may have a stamp or a page number as text.
FEW_CHARS = 200
SCAN_PIXELS = 250_000


def scanned_pages(path: Path) -> set[int]:
    rows = (line.split() for line in output_lines("pdfimages", "-list", str(path)))
    sized = (row for row in rows if len(row) > 4 and (row[0] + row[3] + row[4]).isdigit())
    return {int(row[0]) for row in sized if int(row[3]) * int(row[4]) >= SCAN_PIXELS}


def page_texts(path: Path) -> Iterator[list[str]]:
    page: list[str] = []
    for line in output_lines("pdftotext", "-layout", "-enc", "UTF-8", str(path), "-"):
        *ended, rest = line.split("\f")
        for last in ended:
            yield [each for each in (*page, last) if each.strip()]
            page = []
        # Columns stay apart, and their padding costs no tokens.
        page.append(re.sub(" {3,}", "   ", rest)[:MAX_LINE_CHARS])


def pdf_lines(path: Path) -> Iterator[str]:
    need("pdftotext", "poppler-utils")
    total = re.findall(r"^Pages: +(\d+)$", output("pdfinfo", str(path)), re.MULTILINE)[-1]
    scans = None
    for number, lines in enumerate(page_texts(path), 1):
        yield Heading(f"[Page {number} of {total}]")
        yield from lines
        if sum(map(len, lines)) < FEW_CHARS:
            scans = scanned_pages(path) if scans is None else scans
            if not lines or number in scans:
                yield Picture(number)


def pdf_picture(path: Path, number: int, side: int, folder: Path) -> Path | None:
    """None for a blank page."""
    page = ("pdftoppm", "-f", str(number), "-l", str(number), "-singlefile", "-cropbox")
    target = folder / "page"
    output(*page, "-gray", "-scale-to", "400", str(path), str(target))
    if not target.with_suffix(".pgm").read_bytes().split(b"\n", 3)[3].strip(b"\xff"):
        return None
    output(*page, "-jpeg", "-jpegopt", "quality=80", "-scale-to", str(side), str(path), str(target))
    return target.with_suffix(".jpg")

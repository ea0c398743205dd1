"""An OpenDocument text, spreadsheet or presentation as lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from .limits import Heading, Unreadable
from .markup import pieces, table_row
from .sheets import sheet_row

MAX_COLUMNS = 16384
SIGNS = {"tab": "\t", "line-break": "\n", "s": " ", "note-citation": " "}


def text_of(element: Element) -> str:
    inner = "".join(text_of(child) + (child.tail or "") for child in element)
    text = SIGNS.get(element.tag) or (element.text or "") + inner
    if element.tag in ("note", "annotation"):
        return f" [{' '.join(text.split())}]"
    return text + "\n" * (element.tag in ("p", "h"))


def cell_text(cell: Element) -> str:
    value = text_of(cell).strip()
    if cell.get("date-value"):
        value = cell.get("date-value", "").replace("T00:00:00", "").replace("T", " ")
    elif cell.get("value-type") == "float":
        value = cell.get("value", value)
    formula = re.sub(r"\[([^\]]*)\]", address, cell.get("formula", "").partition("=")[2])
    return value if not formula else f"{value} (={formula})" if value else f"={formula}"


def address(found: re.Match[str]) -> str:
    return found[1].lstrip(".").replace(":.", ":")


def cells_of(row: Element) -> dict[int, str]:
    cells: dict[int, str] = {}
    column = 1
    for cell in row:
        text, count = cell_text(cell), int(cell.get("number-columns-repeated", 1))
        if text:
            cells.update(dict.fromkeys(range(column, min(column + count, MAX_COLUMNS + 1)), text))
        column += count
    return cells


def spreadsheet_lines(archive: ZipFile) -> Iterator[str]:
    number = 1
    for piece in pieces(archive, "content.xml", "table-row", starts="table"):
        if piece.tag == "table":
            number = 1
            yield Heading(f"[Sheet {piece.get('name')}]")
            continue
        cells, count = cells_of(piece), int(piece.get("number-rows-repeated", 1))
        yield from (sheet_row(number + step, cells) for step in range(count if cells else 0))
        number += count


def text_lines(archive: ZipFile) -> Iterator[str]:
    slide = 0
    tags = ("p", "h", "table-row", "tracked-changes")
    for piece in pieces(archive, "content.xml", *tags, starts="page"):
        if piece.tag == "page":
            slide += 1
            yield Heading(f"[Slide {slide}]")
        elif piece.tag == "table-row":
            yield f"| {table_row([text_of(cell).strip() for cell in piece])} |"
        elif piece.tag != "tracked-changes" and (text := text_of(piece).strip()):
            depth = min(int(piece.get("outline-level", 1)), 9)
            yield "#" * depth + " " + text if piece.tag == "h" else text


def opendocument_lines(archive: ZipFile, is_spreadsheet: bool) -> Iterator[str]:
    if any(True for _ in pieces(archive, "META-INF/manifest.xml", "encryption-data")):
        raise Unreadable("It is locked with a password.")
    yield from spreadsheet_lines(archive) if is_spreadsheet else text_lines(archive)

"""Reads the XML in an Office or OpenDocument file piece by piece, so that size costs no memory."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, XMLPullParser
from zipfile import ZipFile

from .limits import Unreadable

CHUNK_BYTES = 1 << 16
MAX_PIECE_BYTES = 8 << 20
MAX_PART_BYTES = 256 << 20
MAX_DEPTH = 200


def local(name: str) -> str:
    return name.rpartition("}")[2]


def pieces(archive: ZipFile, part: str, *tags: str, starts: str = "") -> Iterator[Element]:
    """Each outermost element with one of `tags`, whole; and each named `starts`, as it begins.

    Tags lose their namespace, and each attribute is also there without its own.
    """
    parser: Any = XMLPullParser(("start", "end"))
    parents: list[Element] = []
    piece: Element | None = None
    total = held = 0
    with archive.open(stored_name(archive, part)) as file:
        while chunk := file.read(CHUNK_BYTES):
            total, held = total + len(chunk), held + len(chunk)
            if total > MAX_PART_BYTES or held > MAX_PIECE_BYTES or len(parents) > MAX_DEPTH:
                raise Unreadable("It unpacks to more than can be read here.")
            parser.feed(chunk)
            for event, element in parser.read_events():
                if event == "start":
                    element.tag = local(element.tag)
                    for key in [key for key in element.attrib if key[0] == "{"]:
                        element.attrib.setdefault(local(key), element.attrib[key])
                    parents.append(element)
                    if piece is None and element.tag in tags:
                        piece = element
                    elif piece is None and element.tag == starts:
                        yield element
                    continue
                parents.pop()
                if piece is not None and element is piece:
                    yield element
                    piece = None
                if piece is None and parents:
                    parents[-1].remove(element)
                    held = 0
    parser.close()


def stored_name(archive: ZipFile, name: str) -> str:
    """Office ignores letter case here, and some accounting programs rely on that."""
    if name in archive.NameToInfo:
        return name
    return next((each for each in archive.NameToInfo if each.lower() == name.lower()), name)


def relations(archive: ZipFile, part: str) -> dict[str, tuple[str, str]]:
    """The kind and the name of each part that `part` refers to, by id."""
    folder, name = posixpath.split(part)
    listing = posixpath.join(folder, "_rels", f"{name}.rels")
    if listing not in archive.NameToInfo:
        return {}
    return {
        each.get("Id", ""): (
            posixpath.basename(each.get("Type", "")),
            posixpath.normpath(posixpath.join("/", folder, each.get("Target", ""))).lstrip("/"),
        )
        for each in pieces(archive, listing, "Relationship")
    }


def related(archive: ZipFile, part: str, kind: str) -> list[str]:
    found = relations(archive, part).values()
    names = (stored_name(archive, name) for each, name in found if each == kind)
    return [name for name in names if name in archive.NameToInfo]


def reference(element: Element) -> str:
    """The id by which an element names another part."""
    return next((value for key, value in element.items() if key.endswith("}id")), "")


def table_row(cells: list[str]) -> str:
    return " | ".join(" / ".join(cell.splitlines()).replace("|", "\\|") for cell in cells)

"""Word's and PowerPoint's paragraphs and tables as lines."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from .limits import Heading
from .markup import pieces, reference, related, relations, table_row

SIGNS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "pic": "[picture]"}
UNSEEN = {"pPr", "del", "moveFrom", "Fallback", "rt"}
ASIDES = ("header", "footer", "footnotes", "endnotes", "comments")
ROMAN = ((100, "c"), (90, "xc"), (50, "l"), (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"))


def unlabelled(_: Element) -> str:
    return ""


def text_of(element: Element, label: Callable[[Element], str] = unlabelled) -> str:
    """`label` is for the paragraphs inside it."""
    if element.tag == "t":
        return element.text or ""
    if element.tag in ("footnoteReference", "endnoteReference"):
        return f"[^{element.get('id')}]"
    if element.tag == "tr":
        return row_of(element, label) + "\n"
    text = SIGNS.get(element.tag) or "".join(
        (label(child) if child.tag == "p" else "") + text_of(child, label)
        for child in element
        if child.tag not in UNSEEN
    )
    return text + "\n" * (element.tag == "p")


def row_of(row: Element, label: Callable[[Element], str]) -> str:
    cells: list[str] = []
    for cell in row.findall("tc") or row.iter("tc"):
        spanned = int(setting(cell, "tcPr/gridSpan") or 1)
        cells += [text_of(cell, label).strip()] + [""] * (spanned - 1)
    return f"| {table_row(cells)} |"


def setting(element: Element, path: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get("val", "")


def roman(number: int) -> str:
    value, sign = next(((value, sign) for value, sign in ROMAN if value <= number), (1, "i"))
    return sign + roman(number - value) if number > 0 else ""


def counted(number: int, style: str) -> str:
    if style.endswith(("Letter", "Roman")) and 0 < number < 400:
        text = roman(number) if style.endswith("Roman") else chr(97 + (number - 1) % 26)
        return text.upper() if style.startswith("upper") else text
    if "Counting" in style and 0 < number < 100:
        digits = ["", *"一二三四五六七八九"]
        tens, ones = divmod(number, 10)
        return digits[tens] * (tens > 1) + "十" * (tens > 0) + digits[ones]
    return str(number)


class Labels:
    """What Word puts before a paragraph. People refer to a clause by it, and it is not stored."""

    def __init__(self, archive: ZipFile, part: str) -> None:
        def all_in(kind: str, *tags: str) -> list[Element]:
            names = related(archive, part, kind)
            return [each for name in names for each in pieces(archive, name, *tags)]

        self.styles = {each.get("styleId"): each for each in all_in("styles", "style")}
        found = all_in("numbering", "abstractNum", "num")
        self.lists = {each.get("numId"): each for each in found if each.tag == "num"}
        self.levels = {
            (each.get("abstractNumId"), int(level.get("ilvl", 0))): level
            for each in found
            for level in each.findall("lvl")
        }
        self.counts: dict[str, Counter[int]] = {}

    def of(self, paragraph: Element) -> str:
        style = self.styles.get(setting(paragraph, "pPr/pStyle"), paragraph)
        heading = re.fullmatch(r"heading (\d)", setting(style, "name").lower())
        name, depth = (
            setting(paragraph, f"pPr/numPr/{key}") or setting(style, f"pPr/numPr/{key}")
            for key in ("numId", "ilvl")
        )
        return ("#" * int(heading[1]) + " " if heading else "") + self.number(name, int(depth or 0))

    def number(self, name: str, depth: int) -> str:
        shape = setting(self.lists[name], "abstractNumId") if name in self.lists else None
        level = self.levels.get((shape, depth))
        if shape is None or level is None:
            return ""
        if setting(level, "numFmt") == "bullet":
            return "  " * depth + "- "
        counts = self.counts.setdefault(shape, Counter())
        for restart in self.lists[name].findall("lvlOverride[startOverride]"):
            self.lists[name].remove(restart)
            at = int(restart.get("ilvl", 0))
            first = int(setting(self.levels.get((shape, at), level), "start") or 1)
            counts[at] = int(setting(restart, "startOverride")) - first
        counts[depth] += 1
        for deeper in [each for each in counts if each > depth]:
            del counts[deeper]

        def fill(found: re.Match[str]) -> str:
            at = int(found[1]) - 1
            outer = self.levels.get((shape, at), level)
            number = int(setting(outer, "start") or 1) + (counts.get(at, 1) - 1)
            return counted(number, setting(outer, "numFmt"))

        return re.sub(r"%(\d)", fill, setting(level, "lvlText")) + " "


def part_lines(
    archive: ZipFile, part: str, label: Callable[[Element], str] = unlabelled
) -> Iterator[str]:
    note = ""
    for piece in pieces(archive, part, "p", "tr", "Fallback", starts=part_note(part)):
        if piece.tag not in ("p", "tr", "Fallback"):
            note = f"[^{piece.get('id')}] "
        elif piece.tag != "Fallback":
            before, text = label(piece), text_of(piece, label).strip()
            if text:
                yield note + before + text
                note = ""


def part_note(part: str) -> str:
    found = re.search("footnote|endnote", part)
    return found[0] if found else ""


def document_lines(archive: ZipFile, part: str) -> Iterator[str]:
    yield from part_lines(archive, part, Labels(archive, part).of)
    for kind in ASIDES:
        names = related(archive, part, kind)
        lines = dict.fromkeys(line for name in names for line in part_lines(archive, name))
        if lines:
            yield f"[{kind.title()}]"
            yield from lines


def slide_lines(archive: ZipFile, part: str) -> Iterator[str]:
    parts = relations(archive, part)
    slides = [reference(each) for each in pieces(archive, part, "sldId") if reference(each)]
    for number, name in enumerate((parts[each][1] for each in slides), 1):
        yield Heading(f"[Slide {number} of {len(slides)}]")
        yield from part_lines(archive, name)
        for notes in related(archive, name, "notesSlide"):
            for paragraph in pieces(archive, notes, "p"):
                if paragraph.find("r") is not None:
                    yield "Notes: " + text_of(paragraph).strip()

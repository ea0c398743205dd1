"""An Excel workbook as lines: each sheet's name, and its rows with their numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from .limits import Heading, Unreadable
from .markup import pieces, reference, related, relations, table_row

MAX_SHARED_CHARS = 32 << 20
MAX_GAP = 8

# The formats that a workbook need not spell out. 27 to 36 and 50 to 58 are East Asia's.
BUILT_IN = {
    **dict.fromkeys((*range(14, 18), 22, *range(27, 37), *range(50, 59)), "y"),
    **dict.fromkeys((*range(18, 22), 32, 33, 34, 35, 45, 47), "h"),
    **{9: "%", 10: "%", 46: "[h]"},
}
LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general|e[+-]')
ADDRESS = re.compile(
    r"""("[^"]*"|'[^']*'|\[[^\]]*\])|(?<![\w.])(\$?)([A-Z]{1,3})(\$?)(\d+)(?![\w(!])"""
)


def column_name(number: int) -> str:
    return column_name((number - 1) // 26) + chr(65 + (number - 1) % 26) if number > 0 else ""


def column_number(name: str) -> int:
    return column_number(name[:-1]) * 26 + ord(name[-1]) - 64 if name else 0


def sheet_row(number: int, cells: dict[int, str]) -> str:
    """The cells from column A on. One that follows a wide gap names its column."""
    shown: list[str] = []
    last = 0
    for column, text in cells.items():
        gap = column - last - 1
        shown += [f"{column_name(column)}: {text}"] if gap > MAX_GAP else [""] * gap + [text]
        last = column
    return f"{number}: {table_row(shown)}"


def moved(formula: str, rows: int, columns: int) -> str:
    """A shared formula as it reads in another cell."""

    def move(found: re.Match[str]) -> str:
        literal, fixed_column, column, fixed_row, row = found.groups()
        if literal:
            return literal
        column = column if fixed_column else column_name(column_number(column) + columns)
        return f"{fixed_column}{column}{fixed_row}{row if fixed_row else int(row) + rows}"

    return ADDRESS.sub(move, formula)


def string_of(item: Element) -> str:
    """Without the reading aids that Japanese Excel stores beside the text."""
    text = "".join(run.text or "" for run in item.findall("t") + item.findall("r/t"))
    return re.sub(r"_x([0-9A-F]{4})_", lambda found: chr(int(found[1], 16)), text)


class Workbook:
    def __init__(self, archive: ZipFile, part: str) -> None:
        self.archive = archive
        found = list(pieces(archive, part, "sheet", "workbookPr"))
        self.from_1904 = any(each.get("date1904") in ("1", "true") for each in found)
        self.sheets = [each for each in found if each.tag == "sheet"]
        self.parts = relations(archive, part)
        self.formats = [
            code for name in related(archive, part, "styles") for code in self.formats_in(name)
        ]
        self.strings: list[str] = []
        self.string_chars = 0
        self.unread_strings = (
            string_of(item)
            for name in related(archive, part, "sharedStrings")
            for item in pieces(archive, name, "si")
        )
        self.shared: dict[str, tuple[str, int, int]] = {}

    def formats_in(self, part: str) -> Iterator[str]:
        codes = dict(BUILT_IN)
        for group in pieces(self.archive, part, "numFmts", "cellXfs"):
            for each in group:
                number = int(each.get("numFmtId", 0))
                if group.tag == "numFmts":
                    codes[number] = LITERALS.sub("", each.get("formatCode", "").lower())
                else:
                    yield codes.get(number, "")

    def string(self, index: int) -> str:
        while len(self.strings) <= index:
            text = next(self.unread_strings, None)
            if text is None:
                raise ValueError("a cell's text is missing")
            self.strings.append(text)
            self.string_chars += len(text) + 32
            if self.string_chars > MAX_SHARED_CHARS:
                raise Unreadable("It unpacks to more than can be read here.")
        return self.strings[index]

    def number(self, value: float, code: str) -> str:
        if not re.search("[ymdhs]", code) or not 0 <= value < 2_957_000:
            return f"{value * 100:.13g}%" if "%" in code else f"{value:.15g}"
        seconds = round(value * 86400)
        if "[" in code or not re.search("[yd]|mmm", code):
            seconds = seconds if "[" in code else seconds % 86400
            if value < 1 or "[" in code:
                return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        # Excel counts a 29 February 1900.
        start = datetime(1904, 1, 1) if self.from_1904 else datetime(1899, 12, 30 + (value < 60))
        moment = start + timedelta(seconds=round(value * 86400))
        return str(moment).replace(" 00:00:00", "")

    def value(self, cell: Element) -> str:
        kind, raw, style = cell.get("t", "n"), cell.findtext("v") or "", int(cell.get("s", 0))
        if kind == "inlineStr":
            return "".join(map(string_of, cell.findall("is")))
        if not raw or kind not in ("n", "s", "b"):
            return raw
        if kind == "n":
            return self.number(float(raw), self.formats[style] if style < len(self.formats) else "")
        return self.string(int(raw)) if kind == "s" else "FALSE" if raw == "0" else "TRUE"

    def formula(self, cell: Element, row: int, column: int) -> str:
        found = cell.find("f")
        if found is None:
            return ""
        if found.get("t") != "shared":
            return found.text or ""
        text, first_row, first_column = self.shared.setdefault(
            found.get("si", ""), (found.text or "", row, column)
        )
        return moved(text, row - first_row, column - first_column)

    def rows(self, part: str) -> Iterator[str]:
        self.shared, number = {}, 0
        for row in pieces(self.archive, part, "row"):
            number, column, cells = int(row.get("r", number + 1)), 0, {}
            for cell in row.findall("c"):
                column = column_number(cell.get("r", "").rstrip("0123456789")) or column + 1
                value, formula = self.value(cell), self.formula(cell, number, column)
                if formula:
                    cells[column] = f"{value} (={formula})" if value else f"={formula}"
                elif value:
                    cells[column] = value
            if cells:
                yield sheet_row(number, cells)


def workbook_lines(archive: ZipFile, part: str) -> Iterator[str]:
    book = Workbook(archive, part)
    if len(book.sheets) > 1:
        yield "Sheets: " + table_row([sheet.get("name", "") for sheet in book.sheets])
    for sheet in book.sheets:
        hidden = "" if sheet.get("state", "visible") == "visible" else ", hidden"
        yield Heading(f"[Sheet {sheet.get('name')}{hidden}]")
        yield from book.rows(book.parts[reference(sheet)][1])

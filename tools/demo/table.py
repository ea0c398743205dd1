"""Reads a CSV file as people and spreadsheets save it. Runs in the box."""

import csv
import io
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path

MISSING = {"", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "none", "null"}
TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|合计|总计|合計", re.IGNORECASE)
SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?=.*\d)(\d*|[1-9]\d{{0,2}}([{group} '\u2019]\d{{2,3}})*[{group} '\u2019]\d{{3}})"
        rf"([{mark}]\d*)?((?<=\d)[eE][-+]?\d{{1,2}})?"
    )
    for mark, group in (".,", ",.")
}

Row = tuple[int, list[str]]  # A line number and that line's cells.


class TableError(Exception):
    """The file cannot be read as a table. The message says why."""


@dataclass
class Table:
    lines: list[int]
    texts: dict[str, list[str]]
    numbers: dict[str, list[Decimal | None]]
    notes: list[str]  # Whatever was left out or assumed.


def parse_number(cell: str, mark: str) -> Decimal | None:
    """The cell's value if `mark` is the decimal mark, or None."""
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    text = re.sub(r"\s*[$€£¥₹₩%]\s*", "", text).strip("' ")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if len(text) > 40 or not SPELLINGS[mark].fullmatch(text):
        return None
    return Decimal(re.sub(rf"[^\deE+{mark}-]", "", text).replace(",", "."))


def is_number(cell: str) -> bool:
    return any(parse_number(cell, mark) is not None for mark in SPELLINGS)


def choose_delimiter(text: str) -> str:
    """The one that splits the most of the first rows into the same number of cells."""

    def agreement(delimiter: str) -> tuple[int, int]:
        rows = islice(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), 200)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    return max(",;\t|", key=agreement)


def read_rows(path: Path) -> tuple[list[Row], str]:
    data = path.read_bytes()
    encoding = "UTF-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "UTF-8"
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise TableError(
            f"byte {error.start + 1} is not {encoding}; save it as CSV UTF-8"
        ) from None
    if "\0" in text:
        raise TableError("it holds NUL bytes, so it is not UTF-8 text; save it as CSV UTF-8")
    csv.field_size_limit(len(text) + 1)
    delimiter = choose_delimiter(text)
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise TableError(
            f"line {reader.line_num} has a stray or unclosed quote ({error})"
        ) from None
    return [row for row in rows if any(row[1])], delimiter


def is_subheader(cells: list[str], below: list[str]) -> bool:
    """Whether a row has no number, and words such as units above the next row's numbers."""
    above = [cell for cell, under in zip(cells, below, strict=False) if is_number(under)]
    return not any(map(is_number, cells)) and any(cell.lower() not in MISSING for cell in above)


def find_table(rows: list[Row], notes: list[str]) -> tuple[Row, list[Row]]:
    """The header and the rows of data, without titles, footers and totals."""
    full = [index for index, (_, cells) in enumerate(rows) if any(cells[1:])]
    first, last = (full[0], full[-1]) if full else (0, len(rows) - 1)
    if last <= first:
        raise TableError("it has no rows of data under a header" if rows else "it is empty")
    if TOTAL.fullmatch(next(filter(None, rows[last][1]))) and last > first + 1:
        last -= 1
    header = rows[first]
    data = [row for row in rows[first + 1 : last + 1] if row[1] != header[1]]
    if len(data) > 2 and is_subheader(data[0][1], data[1][1]):
        del data[0]
    kept = {header[0]} | {line for line, _ in data}
    if left_out := [str(line) for line, _ in rows if line not in kept]:
        notes.append(f"Left out as a heading, total or note: line {', '.join(left_out[:20])}.")
    for line, cells in data:
        if any(cells[len(header[1]) :]):
            raise TableError(
                f"line {line} has {len(cells)} cells, and the header in line {header[0]} has "
                f"{len(header[1])}; put quotes around a value that holds the delimiter"
            )
    if not data:
        raise TableError("it has no rows of data under a header")
    return header, data


def split_columns(header: Row, data: list[Row]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for index, title in enumerate(header[1]):
        if is_number(title) and not re.fullmatch(r"(19|20)\d\d", title):
            raise TableError(
                f"line {header[0]} holds the number {title}; add a row of column names"
            )
        cells = [row[index] if index < len(row) else "" for _, row in data]
        if any(cells):
            name = title if title and title not in columns else f"{title} (column {index + 1})"
            columns[name.strip()] = cells
    return columns


def marks_needed(cells: list[str]) -> set[str]:
    """The decimal marks of those cells that can be read in only one way."""
    readings = ({m for m in SPELLINGS if parse_number(cell, m) is not None} for cell in set(cells))
    return {mark for marks in readings if len(marks) == 1 for mark in marks}


def choose_mark(table: Table, name: str, cells: list[str], marks: set[str], delimiter: str) -> str:
    if len(marks) == 1:
        return min(marks)
    for line, cell in zip(table.lines, cells, strict=True):
        if parse_number(cell, ".") != parse_number(cell, ",") and (marks or delimiter == ";"):
            raise TableError(
                f"line {line} has {cell} in the column {name}, and the file does not show whether "
                "its decimal mark is the point or the comma; use one, with no thousands separators"
            )
    if any("," in cell for cell in cells):
        table.notes.append(f"Commas in {name} were read as thousands separators.")
    return "."


def read_table(path: Path) -> Table:
    rows, delimiter = read_rows(path)
    notes: list[str] = []
    header, data = find_table(rows, notes)
    table = Table([line for line, _ in data], {}, {}, notes)
    numeric = {}
    for name, cells in split_columns(header, data).items():
        given = [cell for cell in cells if cell.lower() not in MISSING]
        if given and 2 * sum(map(is_number, given)) > len(given):
            numeric[name] = cells
        else:
            table.texts[name] = cells
    if not numeric:
        raise TableError(f"none of its columns holds numbers: {', '.join(table.texts)[:300]}")
    marks = {name: marks_needed(cells) for name, cells in numeric.items()}
    for name, cells in numeric.items():
        mark = choose_mark(
            table, name, cells, marks[name] or set().union(*marks.values()), delimiter
        )
        values = table.numbers[name] = [parse_number(cell, mark) for cell in cells]
        strays = [
            f"{cell[:40]} in line {line}"
            for line, cell, value in zip(table.lines, cells, values, strict=True)
            if value is None and cell.lower() not in MISSING
        ]
        if strays:
            notes.append(
                f"Left out of {name} as no number ({len(strays)}): {'; '.join(strays[:5])}."
            )
    return table

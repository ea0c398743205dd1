"""Gives attachments their short paths, and takes a first look at each. See look.h.

The arguments are the texts of look_closer.py and signatures.py, the inbox, the characters of each
file to show, and then pairs of a path and the name that it should have in the inbox; with an empty
name it stays. For each pair this prints "=NAME", ":KIND", and "|LINE" for each of its first lines.

The user waits while Python compiles and imports, so what plain text does not need is loaded late.
"""

# ruff: noqa: B905 (a box may have a Python before 3.10)
from __future__ import annotations

import posix
import sys
from io import TextIOWrapper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CLOSER, SIGNATURES = sys.argv[1:3]
PIECE_CHARS = 1 << 17
LINES = 5
MAX_LINES = 16
WEIGHED_LINES = 3 * MAX_LINES
MAX_NAME_BYTES = 240  # A longer name could not be exported.
MAX_EXTENSION_BYTES = 32
SAMPLE_BYTES = 1 << 16
CONTROLS = dict.fromkeys([*range(9), *range(10, 32), *range(127, 160), 0x2028, 0x2029], "\ufffd")

MARKS = (
    (b"\xef\xbb\xbf", "utf-8-sig"),
    (b"\xff\xfe\0\0", "utf-32"),
    (b"\0\0\xfe\xff", "utf-32"),
    (b"\xff\xfe", "utf-16"),
    (b"\xfe\xff", "utf-16"),
)
loaded: dict[str, dict[str, Any]] = {}


def late(source: str, name: str) -> Any:
    """A function of a module, which is loaded at its first use."""
    if source not in loaded:
        exec(source, loaded.setdefault(source, {}))
    return loaded[source][name]


def move(path: str, inbox: str, name: str) -> str:
    """Making the name first means that no other run can take it too."""
    import itertools
    import os

    stem, extension = os.path.splitext(name)
    if len(extension.encode()) > MAX_EXTENSION_BYTES:
        stem, extension = name, ""
    elif stem.endswith(".tar"):
        stem, extension = stem[:-4], ".tar" + extension
    os.makedirs(inbox, exist_ok=True)
    for number in itertools.count(2):
        target = os.path.join(inbox, name)
        try:
            os.close(os.open(target, os.O_CREAT | os.O_EXCL))
            break
        except FileExistsError:
            tail = f"-{number}{extension}"
            room = MAX_NAME_BYTES - len(tail.encode())
            name = stem.encode()[:room].decode(errors="ignore") + tail
    try:
        os.rename(path, target)
    except OSError:
        os.unlink(target)
        raise
    return name


def find_encoding(sample: bytes, size: int) -> str | None:
    """Gives Python's name for it, which is empty if nothing marks one; None if this is not text."""
    for mark, name in MARKS:
        if sample.startswith(mark):
            return name
    for name, newline in (("utf-16-le", b"\n\0"), ("utf-16-be", b"\0\n")):
        if newline in sample and size % 2 == 0:
            text = sample.decode(name, "replace")
            if "\n" in text and "".join(text[:-1].split()).isprintable():
                return name
    controls = len(sample) - len(sample.translate(None, bytes([*range(7), *range(14, 27)])))
    return None if b"\0" in sample or controls > len(sample) / 100 else ""


def first_lines(lines: list[str]) -> list[str]:
    """Enough to reach a table's header and two rows, past a title, notes and empty rows."""
    header = 0
    for separator in ",;\t|":
        widths = [sum(map(bool, line.split(separator))) for line in lines]
        usual = max(widths, key=lambda width: (width > 1, widths.count(width)))
        if usual > 1 and widths.count(usual) > 1:
            header = max(header, widths.index(usual))
    start = next((index for index, line in enumerate(lines) if line.strip()), 0)
    return lines[: min(max(start + LINES, header + 3), MAX_LINES)]


def has_decimal_comma(cell: str) -> bool:
    """With three digits after it, a comma may as well mark thousands."""
    whole, _, part = cell.strip(' "-').partition(",")
    return whole.replace(".", "").isdigit() and part.isdigit() and len(part) != 3


def dialect(lines: list[str]) -> str:
    """What a reader of plain CSV would get wrong, as pandas names it."""
    rows = [line.strip("; \t") for line in lines if line.strip()][-3:]
    for separator, name in (";", ";"), ("\t", "\\t"):
        if (
            len(rows) > 1
            and len({row.count(separator) for row in rows}) == 1
            and separator in rows[0]
        ):
            comma = any(has_decimal_comma(cell) for row in rows for cell in row.split(separator))
            return f', sep="{name}"' + (', decimal=","' if comma else "")
    return ""


def look_at_text(path: str, encoding: str, errors: str, words: str) -> tuple[str, list[str]]:
    """A UnicodeDecodeError has its `start` in the file."""
    lines, total, last = [""], 0, ""
    with open(path, "rb") as raw, TextIOWrapper(raw, encoding, errors) as file:
        try:
            for last in iter(lambda: file.read(PIECE_CHARS), ""):
                total += last.count("\n")
                if len(lines) <= WEIGHED_LINES:
                    more = (lines.pop() + last).split("\n", WEIGHED_LINES - len(lines))
                    lines += [line[:SAMPLE_BYTES] for line in more]
        except UnicodeDecodeError as error:
            error.start += raw.tell() - len(error.object)
            raise
    total += not last.endswith("\n")
    lines = first_lines(lines[: min(total, WEIGHED_LINES)])
    return f"text{words}, {total} line{'' if total == 1 else 's'}{dialect(lines)}", lines


def guess_near(path: str, place: int) -> Any:
    """The encoding, by the bytes from the start of the line at `place`; or None."""
    before = min(place, 4096)
    with open(path, "rb") as file:
        file.seek(place - before)
        data = file.read(3 * 4096)
    return late(CLOSER, "guess_encoding")(data[data.rfind(b"\n", 0, before) + 1 :][:8192])


def look(path: str) -> Any:
    """The kind, and the first lines."""
    with open(path, "rb") as file:
        sample, size = file.read(SAMPLE_BYTES), file.seek(0, 2)
    if not sample:
        return "empty", []
    if sample.startswith((b"PK\3\4", b"PK\5\6")):
        return late(CLOSER, "look_in_zip")(path)
    if sample[:1024].lstrip().startswith(b"%PDF-"):
        return "PDF", []
    encoding = find_encoding(sample, size)
    if encoding is None:
        return late(SIGNATURES, "signed_kind")(sample) or "binary", []
    if encoding:
        return look_at_text(path, encoding, "replace", f" in {encoding}")
    try:
        return look_at_text(path, "utf-8", "strict", "")
    except UnicodeDecodeError as error:
        kind = not sample[:3].isalpha() and late(SIGNATURES, "signed_kind")(sample)
        if kind:
            return kind, []
        guess = guess_near(path, error.start)
    words = f", not UTF-8, probably {guess}" if guess else ", not UTF-8"
    return look_at_text(path, guess or "utf-8", "replace", words)


def show(lines: list[str], room: int) -> None:
    """A line that is too long leaves some room for the next."""
    for index, line in enumerate(lines):
        most = room if index == len(lines) - 1 else room * 3 // 4
        if len(line) > most and most < 20:
            break
        shown = line if len(line) <= most else line[: most - 1] + "\u2026"
        print("|" + shown.translate(CONTROLS))
        room -= len(shown) + 2


def main(inbox: str, room: str, *pairs: str) -> None:
    for path, wanted in zip(pairs[::2], pairs[1::2]):
        name = ""
        try:
            if wanted:
                name = move(path, inbox, wanted)
                folder, path = path.rpartition("/")[0], f"{inbox}/{name}"
                posix.rmdir(folder)
        except OSError as error:
            print(error, file=sys.stderr)
        print("=" + name, flush=True)
        try:
            kind, lines = look(path)
        except (OSError, MemoryError) as error:
            print(error, file=sys.stderr)
            continue
        print(":" + kind)
        show(lines, int(room))
    print(".", flush=True)  # LangBot trims the blanks that end a command's output.


main(*sys.argv[3:])
posix._exit(0)  # Python's own ending takes as long as the look.

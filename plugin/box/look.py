"""Gives attachments their short paths, and takes a first look at each. See look.h.

The arguments are the inbox, the characters of each file to show, and then pairs of a path and the
name that it should have in the inbox; with an empty name it stays. For each pair this prints
"=NAME", ":KIND", and "|LINE" for each of its first lines. It imports little, to start quickly.
"""

# ruff: noqa: B905 (a box may have a Python before 3.10)
from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Container

MAX_BYTES = 16 << 20
LINES = 5
MAX_LINES = 16
MAX_MEMBERS = 12
MAX_NAME_BYTES = 240  # A longer name could not be exported.
MAX_EXTENSION_BYTES = 32
SAMPLE_BYTES = 1 << 16
CONTROLS = dict.fromkeys([*range(9), *range(10, 32), *range(127, 160), 0x2028, 0x2029], "\ufffd")

# The kind, an offset, and what may stand there. These are asked only of files that are not text.
SIGNATURES = (
    ("PNG image", 0, b"\x89PNG"),
    ("JPEG image", 0, b"\xff\xd8\xff"),
    ("GIF image", 0, (b"GIF87a", b"GIF89a")),
    ("WebP image", 8, b"WEBPVP8"),
    ("TIFF image", 0, (b"II*\0", b"MM\0*")),
    ("HEIC image", 4, (b"ftyphei", b"ftypmif1")),
    ("AVIF image", 4, b"ftypavi"),
    ("M4A audio", 4, b"ftypM4A"),
    ("MP4 or MOV video", 4, b"ftyp"),
    ("WAV audio", 8, b"WAVE"),
    ("AVI video", 8, b"AVI "),
    ("WebM or MKV video", 0, b"\x1aE\xdf\xa3"),
    ("MP3 audio", 0, (b"ID3", b"\xff\xfb", b"\xff\xf3", b"\xff\xf2")),
    ("Ogg audio", 0, b"OggS"),
    ("FLAC audio", 0, b"fLaC"),
    ("AMR audio", 0, b"#!AMR"),
    ("SILK audio", 0, (b"#!SILK", b"\x02#!SILK")),
    ("gzip archive", 0, b"\x1f\x8b"),
    ("bzip2 archive", 0, b"BZh"),
    ("xz archive", 0, b"\xfd7zXZ"),
    ("7z archive", 0, b"7z\xbc\xaf"),
    ("RAR archive", 0, b"Rar!"),
    ("tar archive", 257, b"ustar"),
    ("SQLite database", 0, b"SQLite format 3"),
    ("Parquet table", 0, b"PAR1"),
    ("old or encrypted Office file", 0, b"\xd0\xcf\x11\xe0"),
    ("Linux program", 0, b"\x7fELF"),
    ("Windows program", 0, b"MZ"),
    ("BMP image", 0, b"BM"),
)
PACKAGES = {
    "xl/workbook.xml": "Excel workbook",
    "word/document.xml": "Word document",
    "ppt/presentation.xml": "PowerPoint slides",
    "content.xml": "OpenDocument file",
    "META-INF/container.xml": "EPUB book",
}
MARKS = (
    (b"\xef\xbb\xbf", "utf-8-sig"),
    (b"\xff\xfe\0\0", "utf-32"),
    (b"\0\0\xfe\xff", "utf-32"),
    (b"\xff\xfe", "utf-16"),
    (b"\xfe\xff", "utf-16"),
)
# The first that fits best is taken.
LATIN = (
    ("cp1252", "àáâãäåæçèéêëìíîïñòóôõöøùúûüßœ"),
    ("cp1250", "ąćęłńóśźż"),
    ("cp1250", "áäčćďđéěíľňóôřšťúůýž"),
    ("cp1254", "âçğıîöşûü"),  # noqa: RUF001
)
SIGNS = "€£¥°±²µ×§©®™ºª¿¡«»‘’“”„–—…•·№\xa0"  # noqa: RUF001
USUAL_FINALS, TENSE_INITIALS = (0, 1, 4, 8, 16, 17, 21), (1, 4, 8, 10, 13)  # Of Hangul syllables.
USUAL_CYRILLIC = "оеаинтсрвлкмдуыяіь"  # noqa: RUF001


def move(path: str, inbox: str, name: str) -> str:
    """Making the name first means that no other run can take it too."""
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


def share(letters: list[str], usual: Container[str]) -> float:
    return sum(letter in usual for letter in letters) / max(len(letters), 1)


def latin_share(text: str, alphabet: str) -> float:
    """Of the characters outside ASCII, the part that are signs, or letters among plain ones."""
    import re

    words = re.findall(r"[^\W\d_]+|[^\0-\x7f]", text.replace("\u0130", "\u0131").lower())
    letters = [
        letter if len(word) == 1 or re.search("[a-z]", word) else "?"
        for word in words
        for letter in word
        if letter > "\x7f"
    ]
    return 0 if re.search(r"[^\0-\x7f]{5}", text) else share(letters, alphabet + SIGNS)


def is_cyrillic(text: str) -> bool:
    import re

    words = re.findall("[\u0400-\u04ff]+", text)
    cased = [word for word in words if word.isupper() or word[1:] == word[1:].lower()]
    letters = list("".join(cased).lower())
    wide = sum(letter > "\x7f" and letter not in SIGNS for letter in text)
    is_varied = len(set(letters)) > 4
    return is_varied and len(letters) > 0.9 * wide and share(letters, USUAL_CYRILLIC) > 0.68


def lead_share(sample: bytes, encoding: str, *leads: range) -> float:
    """Of the characters outside ASCII, the part whose first byte is that of a common one."""
    text = sample.decode(encoding, "replace")[:-1]
    firsts = [each.encode(encoding, "replace")[0] for each in text if each > "\x7f"]
    return sum(any(first in each for each in leads) for first in firsts) / max(len(firsts), 1)


def is_korean(sample: bytes) -> bool:
    """Half of the common Chinese characters have the bytes of a syllable, but mostly a rare one."""
    numbers = {ord(each) - 0xAC00 for each in sample.decode("euc_kr", "ignore") if each >= "\uac00"}
    plain = sum(each % 28 in USUAL_FINALS and each // 588 not in TENSE_INITIALS for each in numbers)
    is_hangul = lead_share(sample, "euc_kr", range(0xA1, 0xA4), range(0xB0, 0xC9)) > 0.95
    return is_hangul and plain > max(0.75 * len(numbers), 5)


def guess_encoding(sample: bytes) -> str | None:
    """Most bytes are valid in several of these, so each must also give its language's letters."""
    shares = [latin_share(sample.decode(name, "replace"), letters) for name, letters in LATIN]
    if max(shares) > 0.9:
        return LATIN[shares.index(max(shares))][0]
    if latin_share(sample.decode("cp1252", "replace"), LATIN[0][1] + "ðþýšž") > 0.9:
        return "cp1252"
    if is_cyrillic(sample.decode("cp1251", "replace")):
        return "cp1251"
    if is_korean(sample):
        return "cp949"
    if lead_share(sample, "gb2312", range(0xA1, 0xA4), range(0xB0, 0xD8)) > 0.8:
        return "gb18030"
    # Banks write narrow katakana, whose bytes every other encoding here has too.
    kanji, narrow = range(0x81, 0x99), range(0xA6, 0xE0)
    if (
        lead_share(sample, "cp932", kanji) > 0.1
        and lead_share(sample, "cp932", kanji, narrow) > 0.95
    ):
        return "cp932"
    return "big5" if lead_share(sample, "big5", range(0xA1, 0xC7)) > 0.9 else None


def find_encoding(data: bytes) -> tuple[str, str] | None:
    """Gives Python's name for it and the words for the model; None if this is not text."""
    for mark, name in MARKS:
        if data.startswith(mark):
            return name, f" in {name}"
    sample = data[:SAMPLE_BYTES]
    for name, newline in (("utf-16-le", b"\n\0"), ("utf-16-be", b"\0\n")):
        if newline in sample and len(data) % 2 == 0:
            text = sample.decode(name, "replace")
            if "\n" in text and "".join(text[:-1].split()).isprintable():
                return name, f" in {name}"
    controls = len(sample) - len(sample.translate(None, bytes([*range(7), *range(14, 27)])))
    if b"\0" in sample or controls > len(sample) / 100:
        return None
    try:
        data.decode()
    except UnicodeDecodeError as error:
        start = data.rfind(b"\n", 0, error.start) + 1
        guess = guess_encoding(data[max(start, error.start - 4096) :][:8192])
        return (guess, f", not UTF-8, probably {guess}") if guess else ("utf-8", ", not UTF-8")
    return "utf-8", ""


def member_name(name: str, is_utf8: bool) -> str:
    """Macs and Windows do not say which encoding a zip's names are in."""
    raw = name.encode("utf-8" if is_utf8 else "cp437")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        guess = guess_encoding(raw)
        return raw.decode(guess, "replace") if guess and not guess.startswith("cp125") else name


def look_in_zip(path: str) -> tuple[str, list[str]]:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            is_utf8 = {each.filename: each.flag_bits & 0x800 != 0 for each in archive.infolist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return "damaged zip archive", []
    for member, kind in PACKAGES.items():
        if member in is_utf8:
            return kind, []
    names = [
        name
        for name in is_utf8
        if not name.endswith(("/", ".DS_Store")) and not name.startswith("__MACOSX/")
    ]
    shown = [member_name(name, is_utf8[name]) for name in names[:MAX_MEMBERS]]
    return f"zip archive, {count(len(names), 'file')}", shown


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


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


def look(path: str) -> tuple[str, list[str]]:
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES)
    if not data:
        return "empty", []
    if data.startswith((b"PK\3\4", b"PK\5\6")):
        return look_in_zip(path)
    if data[:1024].lstrip().startswith(b"%PDF-"):
        return "PDF", []
    encoding = find_encoding(data)
    if not encoding or encoding[1].startswith(","):
        for kind, offset, starts in SIGNATURES:
            if data.startswith(starts, offset) and (not encoding or not data[:3].isalpha()):
                return kind, []
    if not encoding:
        return "binary", []
    text = data.decode(encoding[0], "replace").replace("\r\n", "\n").replace("\r", "\n")
    total = text.count("\n") + (not text.endswith("\n"))
    some = min(total, 3 * MAX_LINES)
    lines = first_lines([line[:SAMPLE_BYTES] for line in text.split("\n", some)[:some]])
    return f"text{encoding[1]}, {count(total, 'line')}{dialect(lines)}", lines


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
                folder, path = os.path.dirname(path), os.path.join(inbox, name)
                os.rmdir(folder)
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
    print(".")  # LangBot trims the blanks that end a command's output.


main(*sys.argv[1:])

"""What look.py needs only for a zip, or for text that is not UTF-8."""

from __future__ import annotations

import re
from collections.abc import Container

MAX_MEMBERS = 12
PACKAGES = {
    "xl/workbook.xml": "Excel workbook",
    "word/document.xml": "Word document",
    "ppt/presentation.xml": "PowerPoint slides",
    "content.xml": "OpenDocument file",
    "META-INF/container.xml": "EPUB book",
}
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


def share(letters: list[str], usual: Container[str]) -> float:
    return sum(letter in usual for letter in letters) / max(len(letters), 1)


def latin_share(text: str, alphabet: str) -> float:
    """Of the characters outside ASCII, the part that are signs, or letters among plain ones."""
    words = re.findall(r"[^\W\d_]+|[^\0-\x7f]", text.replace("\u0130", "\u0131").lower())
    letters = [
        letter if len(word) == 1 or re.search("[a-z]", word) else "?"
        for word in words
        for letter in word
        if letter > "\x7f"
    ]
    return 0 if re.search(r"[^\0-\x7f]{5}", text) else share(letters, alphabet + SIGNS)


def is_cyrillic(text: str) -> bool:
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
    return f"zip archive, {len(names)} file{'' if len(names) == 1 else 's'}", shown

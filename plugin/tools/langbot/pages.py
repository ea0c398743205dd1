"""Does `read`, `grep` and `glob` in LangBot's box, as Cubby's own host does them. See files.h.

It reads {tool, page_chars, path, ...} from standard input, and prints the result.
"""

from __future__ import annotations

import codecs
import fnmatch
import io
import json
import os
import re
import sys
import time
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "gb18030")
ADVICE = "Give its charset, such as GBK, CP932, CP1252 or UTF-16LE."
CLUTTER = {".git", "__pycache__", "node_modules", ".venv", "venv", ".tox", "dist", "build"}
BINARY = re.compile(rb"[\0-\x06\x0e-\x1a]|\A(\xef\xbb\xbf)?\s*%PDF-")
BAD_BYTE = re.compile("[\udc80-\udcff]")
MAX_PAGE_BYTES = 50 << 10
MAX_LINE_CHARS = 4 << 20  # A longer one is taken in parts.
MAX_MATCH_CHARS = 500
MAX_ENTRIES = 200_000
SEARCH_ENDS = time.monotonic() + 20

Call = dict[str, Any]  # The parameters, and `page_chars`.


class SearchTooLongError(Exception):
    pass


def shown(path: str) -> str:
    """A runtime with no mounts has put its own folder in place of the first string."""
    return re.sub("^" + re.escape("/workspace"), "/" + "workspace", path)


def number(call: Call, name: str, default: int, most: int = sys.maxsize) -> int:
    given = int(call.get(name) or 0)
    return min(given, most) if given > 0 else default


def open_text(path: str, stated: str) -> tuple[io.TextIOWrapper, bytes]:
    """Gives the text behind any byte order mark, and the file's first bytes."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"{shown(path)} is not a regular file")
    file = open(path, "rb")  # noqa: SIM115
    start = file.read(64 << 10)
    marked = next((name for name in MARKED if start.startswith("\ufeff".encode(name))), "")
    file.seek(len("\ufeff".encode(marked)) if marked else 0)
    charset = marked or codecs.lookup(stated or "utf-8").name
    errors = "surrogateescape" if charset == "utf-8" else "replace"
    return io.TextIOWrapper(file, charset, errors, newline="\n"), start


def parts(text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    """Each line with its number, and without its end."""
    line = 1
    while part := text.readline(MAX_LINE_CHARS):
        yield line, re.sub(r"\r\Z", "", part[:-1]) if part[-1] == "\n" else part
        line += part[-1] == "\n"


def raw(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def paged(call: Call, found: Iterable[Any], most: int) -> tuple[list[Any], dict[str, Any]]:
    """One page of what is found, and the members that say how to go on."""
    skip, room = number(call, "offset", 1) - 1, min(call["page_chars"] - 1000, MAX_PAGE_BYTES)
    page: list[Any] = []
    total, cut = 0, None
    try:
        for total, each in enumerate(found, 1):
            if total > skip and not cut:
                room -= len(json.dumps(each, ensure_ascii=False))
                cut = "matches" if len(page) == most else "bytes" if page and room < 0 else None
                page += [] if cut else [each]
        more = cut
    except SearchTooLongError:
        more, cut = cut, cut or "scan"
    facts = {"total": total, "truncated": bool(cut), "truncated_by": cut}
    return page, facts | ({"next_offset": skip + len(page) + 1} if more else {})


def read(call: Call, path: str) -> dict[str, Any]:
    if os.path.isdir(path):
        names, facts = paged(call, sorted(os.listdir(path)), 10000)
        return {"path": shown(path), "is_directory": True, **facts, "content": "\n".join(names)}
    first = number(call, "start_line", number(call, "offset", 1))
    last = number(call, "end_line", sys.maxsize)
    limit, skip = number(call, "limit", 2000, 10000), number(call, "column", 1) - 1
    room, chars = number(call, "max_bytes", MAX_PAGE_BYTES, MAX_PAGE_BYTES), call["page_chars"]
    text, start = open_text(path, call.get("charset") or "")
    result: dict[str, Any] = {"path": shown(path)}
    if not text.encoding.startswith(("utf-16", "utf-32")) and BINARY.search(start[:1024]):
        result["binary"] = True
        # The agent has no use for these lines, unless this is text with a stray control byte.
        if b"%PDF-" in start[:1024] or len(BINARY.findall(start[:4096])) > 4096 // 50:
            room = min(room, 300)
    lines: list[str] = []
    notes, cut = [], None
    for line, part in parts(text):
        if line < first:
            continue
        data = raw(part)
        if line == first and skip > len(data):
            skip -= len(data)
            continue
        if line > last:
            break
        data = data[skip if line == first else 0 :]
        if lines and (len(lines) == limit or len(data) > room or chars < 0):
            cut = "lines" if len(lines) == limit else "bytes"
            break
        if len(data) > room:
            piece = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(data[:room])
            lines, cut = [piece[: max(chars - 1000, 100)]], "bytes"
            column = result["next_column"] = number(call, "column", 1) + len(raw(lines[0]))
            notes.append(f"This line goes on: read offset {first} with column {column} for more.")
            break
        lines.append(data.decode(errors="surrogateescape"))
        room, chars = room - len(data) - 1, chars - len(part) - 1
    content, after = "\n".join(lines), first + len(lines)
    if BAD_BYTE.search(content):
        notes.insert(0, f"This is not UTF-8 text, and bad bytes show as U+FFFD. {ADVICE}")
    result |= {"truncated": bool(cut), "truncated_by": cut, "start_line": first}
    result |= {"end_line": after - 1, "next_offset": after if cut else None}
    result |= {"charset": text.encoding} if text.encoding != "utf-8" else {}
    return result | ({"notice": " ".join(notes)} if notes else {}) | {"content": content}


def alternatives(pattern: str) -> list[str]:
    group = re.search(r"\{([^{}]*,[^{}]*)\}", pattern)
    if not group:
        return [pattern]
    before, after = pattern[: group.start()], pattern[group.end() :]
    return [each for word in group[1].split(",") for each in alternatives(before + word + after)]


def fits(names: list[str], pattern: list[str]) -> bool:
    if pattern[:1] == ["**"]:
        return any(fits(names[skip:], pattern[1:]) for skip in range(len(names) + 1))
    if not names or not pattern:
        return names == pattern
    name, wanted = (unicodedata.normalize("NFC", each[0]) for each in (names, pattern))
    return fnmatch.fnmatchcase(name, wanted) and fits(names[1:], pattern[1:])


def walk(root: str, glob: str) -> Iterator[str]:
    """A glob matches at any depth unless it starts with ./ or /."""
    if glob.startswith("/"):
        root = os.path.dirname(re.split(r"[*?[{]", glob)[0])
        glob = "./" + glob[len(root) :].lstrip("/")
    os.listdir(root)  # Unlike a walk, this says what is wrong.
    patterns = [each.rstrip("/").split("/") for each in alternatives(glob)]
    patterns = [each[1:] if each[0] == "." else ["**", *each] for each in patterns]
    clutter = CLUTTER.difference(*patterns)
    count = 0
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(set(folders) - clutter)
        for name in sorted(folders + files):
            count += 1
            if count > MAX_ENTRIES or time.monotonic() > SEARCH_ENDS:
                raise SearchTooLongError
            path = os.path.join(folder, name)
            if any(fits(path[len(root) :].lstrip("/").split("/"), each) for each in patterns):
                yield path


def glob(call: Call, root: str) -> dict[str, Any]:
    def newest_first() -> Iterator[str]:
        found: list[str] = []
        try:
            found.extend(walk(root, call["pattern"]))
        finally:
            yield from map(shown, sorted(found, key=lambda path: -os.lstat(path).st_mtime))

    matches, facts = paged(call, newest_first(), 100)
    return facts | {"matches": matches}


def lines_in(path: str, pattern: re.Pattern[str], stated: str, missed: set[str]) -> Iterator[Any]:
    text, start = open_text(path, "")
    is_utf8 = text.encoding == "utf-8"
    if is_utf8 and (b"\0" in start or BAD_BYTE.search(start.decode(errors="surrogateescape")[:-3])):
        text, _ = open_text(path, stated)
        if not stated:
            missed.add(path)
            if b"\0" in start:
                return
    for line, part in parts(text):
        if time.monotonic() > SEARCH_ENDS:
            raise SearchTooLongError
        if found := pattern.search(part):
            at = max(0, min(found.start() - MAX_MATCH_CHARS // 2, len(part) - MAX_MATCH_CHARS))
            yield {"file": shown(path), "line": line, "content": part[at : at + MAX_MATCH_CHARS]}
        elif not part.isascii() and BAD_BYTE.search(part):
            missed.add(path)


def grep(call: Call, root: str) -> dict[str, Any]:
    pattern, stated = re.compile(call["pattern"]), call.get("charset") or ""
    missed: set[str] = set()

    def found() -> Iterator[Any]:
        for path in [root] if os.path.isfile(root) else walk(root, call.get("include") or "*"):
            if os.path.isfile(path) and (path == root or not os.path.islink(path)):
                try:
                    yield from lines_in(path, pattern, stated, missed)
                except OSError:
                    missed.add(path)

    matches, facts = paged(call, found(), 200)
    if missed:
        names = ", ".join(shown(path)[-200:] for path in sorted(missed)[:3])
        facts["notice"] = (
            f"Matches may be missed in {len(missed)} files that cannot be read as UTF-8 text, "
            f"such as {names}. {ADVICE}"
        )
    return facts | {"matches": matches}


def serve(call: Call) -> dict[str, Any]:
    shell = os.environ.get("TMPDIR", "/tmp") + "/.cubby-directory"
    here = os.readlink(shell) if call.get("path") and os.path.isdir(shell) else "/workspace"
    path = os.path.normpath(os.path.join(here, call.get("path") or ""))
    return {"ok": True} | {"read": read, "glob": glob, "grep": grep}[call["tool"]](call, path)


try:
    answer = serve(json.loads(sys.stdin.buffer.read()))
except OSError as error:
    answer = {"ok": False, "error": f"{shown(error.filename or '')}: {error.strerror}"}
except KeyError as error:
    answer = {"ok": False, "error": f"{error} is required"}
except (ValueError, TypeError, LookupError, re.error) as error:
    answer = {"ok": False, "error": str(error)[:1000]}
sys.stdout.buffer.write(BAD_BYTE.sub("\ufffd", json.dumps(answer, ensure_ascii=False)).encode())

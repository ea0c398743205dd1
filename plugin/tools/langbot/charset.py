"""Does a file tool's job in LangBot's box if the file is not plain UTF-8. See charset.h.

It reads {tool, path, ...} from standard input, and prints a result, {copy} for a page to be read
from, {wants_text} to be called again with the text, or {} to leave the job to LangBot.
"""

from __future__ import annotations

import codecs
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

MARK = "\ufeff"
MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "gb18030")
ADVICE = "Give its charset, such as GBK, CP932, CP1252 or UTF-16LE."
CLUTTER = {".git", "__pycache__", "node_modules", ".venv", "venv", ".tox", "dist", "build"}
SAVED = Path("/tmp/.cubby-output")
MAX_BYTES = 16 << 20
MAX_FILES = 5000
MAX_MATCHES = 10000
MAX_SHOWN_CHARS = 2000  # LangBot passes on 4,000 of all that is printed.


class Text:
    """A file's first MAX_BYTES. `text` is None if they are not in the charset."""

    def __init__(self, path: Path, stated: str) -> None:
        self.data = b""
        if path.exists():
            with path.open("rb") as file:
                self.data = file.read(MAX_BYTES)
        self.whole = len(self.data) < MAX_BYTES
        marked = next((name for name in MARKED if self.data.startswith(MARK.encode(name))), "")
        self.mark = MARK if marked else ""
        self.charset = marked or codecs.lookup(stated or "utf-8").name
        self.text: str | None = None
        try:
            text = codecs.getincrementaldecoder(self.charset)().decode(self.data, self.whole)
            if marked or stated or "\0" not in text:
                self.text = text[len(self.mark) :]
        except UnicodeError:
            pass
        self.plain = self.text is not None and not marked and self.charset == "utf-8"

    def exact(self) -> str:
        if self.text is None:
            raise ValueError(f"It is not {self.charset.upper()} text. {ADVICE}")
        again = (self.mark + self.text).encode(self.charset)
        if self.data and not self.data.startswith(again):
            raise ValueError(f"Writing it as {self.charset} would change other bytes. {ADVICE}")
        return self.text

    def check_addition(self, addition: str) -> None:
        """A model goes on stating a charset after it has converted the file."""
        if self.mark or self.charset == "utf-8" or addition.isascii() or self.data.isascii():
            return
        if b"\0" not in self.data and self.data.decode(errors="ignore").encode() == self.data:
            raise ValueError(
                f"It is valid UTF-8, so adding {self.charset} could mix two encodings. Leave the "
                "charset out or, if it is right, use exec with iconv."
            )

    def check_size(self) -> None:
        if not self.whole:
            raise ValueError("It is over 16 MiB and not plain UTF-8: use exec, with iconv.")


def save(kind: str, text: str) -> str:
    SAVED.mkdir(exist_ok=True)
    for old in sorted(SAVED.glob(f"{kind}-*"), key=os.path.getmtime)[:-2]:
        old.unlink()
    path = SAVED / f"{kind}-{os.urandom(4).hex()}"
    path.write_bytes(text.encode(errors="replace"))
    return str(path)


def store(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".cubby-{os.urandom(8).hex()}")
    try:
        draft.write_bytes(data)
        if path.exists():
            path.open("ab").close()  # A file that may not be written must not be replaced.
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read(file: Text) -> dict[str, Any]:
    if file.text is None and file.charset == "utf-8":
        notice = f"This is not UTF-8 text, and bad bytes show as U+FFFD. {ADVICE}"
        notice += "" if file.whole else " Only its first 16 MiB can be read here."
        return {"copy": save("text", file.data.decode(errors="replace")), "notice": notice}
    if not file.whole and file.charset == "utf-8":
        return {}
    file.check_size()
    return {"copy": save("text", file.text or file.exact()), "charset": file.charset}


def edit(path: Path, file: Text, old: str, new: str) -> dict[str, Any]:
    file.check_size()
    text = file.exact()
    file.check_addition(new)
    found = list(re.finditer(r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old))), text))
    if not old or len(found) != 1:
        raise ValueError(f"old_string must stand once in the file, not {len(found)} times.")
    new = re.sub(r"\r?\n", "\r\n" if "\r\n" in text else "\n", new)
    text = text[: found[0].start()] + new + text[found[0].end() :]
    store(path, (file.mark + text).encode(file.charset))
    return {"ok": True, "path": str(path)}


def write(path: Path, file: Text, content: str, append: bool) -> dict[str, Any]:
    result = {"ok": True, "path": str(path)}
    content = content[content.startswith(MARK) :]
    if append and file.data:
        if file.text is not None or not content.isascii() or b"\0" in file.data:
            file.exact()
        file.check_addition(content)
        addition = content.encode(file.charset)[len("".encode(file.charset)) :]
        with path.open("ab") as opened:
            opened.write(addition)
        return result
    store(path, (file.mark + content).encode(file.charset))
    if file.text is None and file.charset == "utf-8" and not file.mark:
        result["notice"] = "The file was not UTF-8, and now is. To keep its encoding, give charset."
    return result


def files_under(root: Path, include: str) -> Iterator[Path]:
    if root.is_file():
        yield root
    for path in root.rglob(include or "*"):
        wanted = CLUTTER.isdisjoint(path.relative_to(root).parts[:-1])
        if wanted and path.is_file() and not path.is_symlink() and os.access(path, os.R_OK):
            yield path


def grep(root: Path, pattern: str, include: str, stated: str) -> dict[str, Any]:
    matches: list[dict[str, Any]] = []
    missed: list[str] = []
    plain, stopped = True, False
    search = re.compile(pattern).search
    for count, path in enumerate(sorted(islice(files_under(root, include), MAX_FILES + 1))):
        stopped = count == MAX_FILES or len(matches) >= MAX_MATCHES
        if stopped:
            break
        readings = [Text(path, name) for name in dict.fromkeys(("", stated))]
        plain &= readings[0].plain and not stated
        texts = [each.text for each in readings if each.text is not None]
        if not texts or not readings[0].whole:
            missed.append(str(path))
        if not texts and b"\0" not in readings[0].data:
            texts = [readings[0].data.decode(errors="replace")]
        for text in texts:
            lines = enumerate(re.split(r"\r?\n", text), 1)
            found = [(n, line[:500]) for n, line in lines if line and search(line)][:MAX_MATCHES]
            matches += [{"file": str(path), "line": n, "content": line} for n, line in found]
            if found:
                break
    return {} if plain else grep_result(matches, missed, stopped)


def grep_result(matches: list[dict[str, Any]], missed: list[str], stopped: bool) -> dict[str, Any]:
    shown = matches[:200]
    while len(json.dumps(shown, ensure_ascii=False)) > MAX_SHOWN_CHARS:
        shown.pop()
    notes = ["The search stopped at its limit: narrow it."] * stopped
    if missed:
        names = ", ".join(name[-200:] for name in missed[:3])
        notes.append(
            f"Matches may be missed in {len(missed)} files that are not UTF-8 text or are over "
            f"16 MiB, such as {names}. {ADVICE}"
        )
    if len(shown) < len(matches):
        rows = "".join("{file}:{line}:{content}\n".format(**match) for match in matches)
        notes.append(f"All the matches are in {save('matches', rows)} for a while.")
    truncated = stopped or len(shown) < len(matches)
    result = {"ok": True, "total": len(matches), "truncated": truncated}
    return {**result, **({"notice": " ".join(notes)} if notes else {}), "matches": shown}


def serve(call: dict[str, Any]) -> dict[str, Any]:
    tool, stated = call["tool"], call.get("charset") or ""
    path = Path(os.path.normpath(Path("/workspace", call.get("path") or "")))
    if path.parts[:2] != ("/", "workspace"):
        return {}
    path = path.resolve()
    if tool == "grep":
        return grep(path, call["pattern"], call.get("include") or "", stated)
    if not path.is_file() and (tool != "write" or path.exists()):
        return {}
    file = Text(path, stated)
    # LangBot's edit does not find lines that end with CRLF.
    if file.plain and not (tool == "edit" and file.whole and b"\r\n" in file.data):
        return {}
    if tool == "read":
        return read(file)
    if "content" not in call and "new_string" not in call:
        return {"wants_text": True}
    if tool == "edit":
        return edit(path, file, call["old_string"], call["new_string"])
    return write(path, file, call["content"], call.get("mode") == "append")


try:
    answer = serve(json.loads(sys.stdin.buffer.read()))
except (OSError, ValueError, LookupError, NotImplementedError, re.error) as error:
    answer = {"ok": False, "error": str(error)[:1000]}
sys.stdout.buffer.write(json.dumps(answer, ensure_ascii=False).encode(errors="replace"))

"""Does `write` or `edit` in LangBot's box if LangBot's own would get it wrong. See charset.h.

It reads {tool, path, ...} from standard input, and prints a result, {wants_text} to be called
again with the text, or {} to leave the job to LangBot.
"""

from __future__ import annotations

import codecs
import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

MARK = "\ufeff"
MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "gb18030")
ADVICE = "Give its charset, such as GBK, CP932, CP1252 or UTF-16LE."
MAX_BYTES = 16 << 20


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


def serve(call: dict[str, Any]) -> dict[str, Any]:
    tool, stated = call["tool"], call.get("charset") or ""
    # The link is to the lasting shell's directory, which LangBot knows nothing of.
    shell = Path(os.environ.get("TMPDIR", "/tmp"), ".cubby-directory")
    path = Path(shell if shell.is_dir() else "/workspace", call.get("path") or "").resolve()
    if not path.is_file() and (tool != "write" or path.exists()):
        return {}
    file = Text(path, stated)
    # LangBot's tools stay in /workspace, and its edit does not find lines that end with CRLF.
    is_usual = call["path"].startswith("/workspace/") or not file.whole
    if file.plain and is_usual and not (tool == "edit" and file.whole and b"\r\n" in file.data):
        return {}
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

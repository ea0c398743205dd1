"""`file_editor`, which the lasting Python has without an import."""

import codecs
import errno
import os
import re
import resource
import shutil
from collections import defaultdict, deque
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

UNDO_DEPTH = 10
LINE_END = re.compile(r"\r?\n")
LINE = re.compile(r"[^\n]*\n|[^\n]+")
MARK = "\ufeff"
MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "gb18030")

# A file's contents before each edit, or None where it did not exist, and their digest after it.
Edit = tuple[bytes | None, bytes]
earlier: defaultdict[Path, deque[Edit]] = defaultdict(lambda: deque(maxlen=UNDO_DEPTH))


def decode(path: Path, data: bytes, stated: str) -> tuple[str, str]:
    """The text, with its byte order mark, and its charset: the mark's, else the stated one."""
    marked = next((name for name in MARKED if data.startswith(MARK.encode(name))), "")
    charset = marked or codecs.lookup(stated or "utf-8").name.removesuffix("-sig")
    try:
        text = data.decode(charset)
        if text.encode(charset) == data and (marked or stated or "\0" not in text):
            return text, charset
    except UnicodeError:
        pass
    advice = "" if marked else ": give its charset, such as 'gbk', 'cp1252' or 'utf-16-le'"
    raise ValueError(f"{path} is not {charset.upper()} text{advice}")


def view(path: Path, view_range: list[int] | None, charset: str) -> str:
    if path.is_dir():
        return "\n".join(sorted(entry.name + "/" * entry.is_dir() for entry in path.iterdir()))
    first, last = view_range or (1, -1)
    lines = LINE.findall(decode(path, path.read_bytes(), charset)[0].removeprefix(MARK))
    if view_range and first > len(lines):
        raise ValueError(f"view_range starts past the end of {path}, at line {len(lines)}")
    shown = [(n, line) for n, line in enumerate(lines, 1) if n >= first and not 0 <= last < n]
    return "\n".join(f"{n:6}\t{LINE_END.sub('', line)}" for n, line in shown)


def write(path: Path, data: bytes) -> None:
    """A write that the disk refuses leaves the file as it was."""
    path = path.resolve()
    if not path.exists():
        path.write_bytes(data)
        return
    with path.open("r+b") as file:
        if path.stat().st_nlink == 1 and os.access(path.parent, os.W_OK):
            with TemporaryDirectory(dir=path.parent, prefix=".cubby-") as folder:
                draft = Path(folder, "draft")
                draft.write_bytes(data)
                shutil.copymode(path, draft)
                draft.replace(path)
        else:  # A new file would be cut off from its other names, or cannot be made.
            if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < len(data):
                raise OSError(errno.EFBIG, "The box is short of disk", str(path))
            if data:
                os.posix_fallocate(file.fileno(), 0, len(data))
            file.write(data)
            file.truncate()


def store(path: Path, before: bytes | None, after: bytes) -> str:
    write(path, after)
    earlier[path].append((before, sha256(after).digest()))
    return f"{'Created' if before is None else 'Edited'} {path}."


def undo(path: Path) -> str:
    if not earlier[path]:
        raise ValueError(f"file_editor has no edit of {path} to undo")
    before, digest = earlier[path][-1]
    if sha256(path.read_bytes()).digest() != digest:
        raise ValueError(
            f"{path} has changed since that edit, and undoing it would lose the change"
        )
    if before is None:
        path.unlink()
    else:
        write(path, before)
    earlier[path].pop()
    return f"Undid the last edit of {path}."


def replaced(path: Path, text: str, old: str, new: str) -> str:
    pattern = LINE_END.pattern.join(map(re.escape, LINE_END.split(old)))
    found = list(re.finditer(pattern, text)) if old else []
    if len(found) != 1:
        raise ValueError(f"old_str must stand once in {path}, not {len(found)} times")
    return text[: found[0].start()] + new + text[found[0].end() :]


def inserted(text: str, after_line: int, new: str, ending: str) -> str:
    mark = MARK * text.startswith(MARK)
    lines = LINE.findall(text.removeprefix(mark))
    if not 0 <= after_line <= len(lines):
        raise ValueError(f"insert_line must be from 0 to {len(lines)}")
    head = "".join(lines[:after_line])
    head += ending * (head != "" and not head.endswith("\n"))
    return mark + head + new.removesuffix(ending) + ending + "".join(lines[after_line:])


def file_editor(
    command: str,
    path: str,
    file_text: str = "",
    view_range: list[int] | None = None,
    old_str: str = "",
    new_str: str = "",
    insert_line: int = 0,
    charset: str = "",
) -> None:
    """Runs view, create, str_replace, insert (after line `insert_line`) or undo_edit.

    `charset` is for text that is not UTF-8 and has no byte order mark.
    """
    file = Path(path).absolute()
    if command in ("view", "undo_edit"):
        print(view(file, view_range, charset) if command == "view" else undo(file))
        return
    if command == "create":
        if file.exists():
            raise FileExistsError(f"{file} exists: edit it with str_replace or insert")
        file.parent.mkdir(parents=True, exist_ok=True)
        print(store(file, None, file_text.encode(charset or "utf-8")))
        return
    if command not in ("str_replace", "insert"):
        raise ValueError(f"{command!r} is not view, create, str_replace, insert or undo_edit")
    before = file.read_bytes()
    text, charset = decode(file, before, charset)
    ending = "\r\n" if "\r\n" in text else "\n"
    new = LINE_END.sub(ending, new_str)
    if command == "str_replace":
        text = replaced(file, text, old_str, new)
    else:
        text = inserted(text, insert_line, new, ending)
    print(store(file, before, text.encode(charset)))

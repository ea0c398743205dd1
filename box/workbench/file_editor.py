"""`file_editor`, which the lasting Python has without an import."""

import re
from codecs import BOM_UTF8
from collections import defaultdict, deque
from hashlib import sha256
from pathlib import Path

UNDO_DEPTH = 10
LINE_END = re.compile(rb"\r?\n")

# A file's contents before each edit, or None where it did not exist, and their digest after it.
Edit = tuple[bytes | None, bytes]
earlier: defaultdict[Path, deque[Edit]] = defaultdict(lambda: deque(maxlen=UNDO_DEPTH))


def view(path: Path, view_range: list[int] | None) -> str:
    if path.is_dir():
        return "\n".join(sorted(entry.name + "/" * entry.is_dir() for entry in path.iterdir()))
    first, last = view_range or (1, -1)
    lines = path.read_bytes().removeprefix(BOM_UTF8).splitlines()
    if view_range and first > len(lines):
        raise ValueError(f"view_range starts past the end of {path}, at line {len(lines)}")
    shown = [(n, line) for n, line in enumerate(lines, 1) if n >= first and not 0 <= last < n]
    return "\n".join(f"{n:6}\t{line.decode()}" for n, line in shown)


def store(path: Path, before: bytes | None, after: bytes) -> str:
    path.write_bytes(after)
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
        path.write_bytes(before)
    earlier[path].pop()
    return f"Undid the last edit of {path}."


def file_editor(
    command: str,
    path: str,
    file_text: str = "",
    view_range: list[int] | None = None,
    old_str: str = "",
    new_str: str = "",
    insert_line: int = 0,
) -> None:
    """Runs view, create, str_replace, insert (after line `insert_line`) or undo_edit."""
    file = Path(path).absolute()
    if command in ("view", "undo_edit"):
        print(view(file, view_range) if command == "view" else undo(file))
        return
    if command == "create":
        if file.exists():
            raise FileExistsError(f"{file} exists: edit it with str_replace or insert")
        file.parent.mkdir(parents=True, exist_ok=True)
        print(store(file, None, file_text.encode()))
        return
    if command not in ("str_replace", "insert"):
        raise ValueError(f"{command!r} is not view, create, str_replace, insert or undo_edit")
    before = file.read_bytes()
    ending = b"\r\n" if b"\r\n" in before else b"\n"
    new = LINE_END.sub(ending, new_str.encode())
    if command == "str_replace":
        old = LINE_END.pattern.join(map(re.escape, LINE_END.split(old_str.encode())))
        found = list(re.finditer(old, before)) if old else []
        if len(found) != 1:
            raise ValueError(f"old_str must stand once in {file}, not {len(found)} times")
        print(store(file, before, before[: found[0].start()] + new + before[found[0].end() :]))
        return
    mark = BOM_UTF8 * before.startswith(BOM_UTF8)
    lines = before.removeprefix(mark).splitlines(keepends=True)
    if not 0 <= insert_line <= len(lines):
        raise ValueError(f"insert_line must be from 0 to {len(lines)}")
    head = b"".join(lines[:insert_line])
    head += ending * (head != b"" and not head.endswith(b"\n"))
    new = new.removesuffix(ending) + ending
    print(store(file, before, mark + head + new + b"".join(lines[insert_line:])))

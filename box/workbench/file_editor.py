"""`file_editor`, which the lasting Python has without an import."""

from collections import defaultdict, deque
from pathlib import Path

UNDO_DEPTH = 10

# A file's earlier contents; None where it did not exist.
earlier: defaultdict[Path, deque[bytes | None]] = defaultdict(lambda: deque(maxlen=UNDO_DEPTH))


def view(path: Path, view_range: list[int] | None) -> str:
    if path.is_dir():
        return "\n".join(sorted(entry.name + "/" * entry.is_dir() for entry in path.iterdir()))
    first, last = view_range or (1, -1)
    lines = enumerate(path.read_text("utf-8-sig").splitlines(), 1)
    return "\n".join(f"{n:6}\t{line}" for n, line in lines if n >= first and not 0 <= last < n)


def store(path: Path, before: bytes | None, after: bytes) -> str:
    path.write_bytes(after)
    earlier[path].append(before)
    return f"{'Created' if before is None else 'Edited'} {path}."


def undo(path: Path) -> str:
    if not earlier[path]:
        raise ValueError(f"file_editor has no edit of {path} to undo")
    before = earlier[path][-1]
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
    old, new = (
        text.encode().replace(b"\r\n", b"\n").replace(b"\n", ending) for text in (old_str, new_str)
    )
    if command == "str_replace":
        if not old or before.count(old) != 1:
            raise ValueError(f"old_str must stand once in {file}, not {before.count(old)} times")
        print(store(file, before, before.replace(old, new)))
        return
    lines = before.splitlines(keepends=True)
    if not 0 <= insert_line <= len(lines):
        raise ValueError(f"insert_line must be from 0 to {len(lines)}")
    head = b"".join(lines[:insert_line])
    head += ending * (head != b"" and not head.endswith(b"\n"))
    new = new.removesuffix(ending) + ending
    print(store(file, before, head + new + b"".join(lines[insert_line:])))

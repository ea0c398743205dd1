"""Searches every byte and every name in a folder."""

from contextlib import suppress


def traces(folder, *needles):
    """{needle: the files that hold it}, without those that are nowhere."""
    found = {}
    for path in folder.rglob("*"):
        name = str(path.relative_to(folder))
        with suppress(FileNotFoundError):
            data = name.encode() + (path.read_bytes() if path.is_file() else b"")
            for needle in needles:
                if (at := data.find(needle.encode())) >= 0:
                    print(name, data[max(at - 80, 0) : at + 80])
                    found.setdefault(needle, []).append(name)
    return found

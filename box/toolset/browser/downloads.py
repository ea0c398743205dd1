"""Downloads. Chromium writes each under a random id, and a whole one gets a name that is free."""

import itertools
import os
from collections.abc import Callable

from devtools import Json

FOLDER = "/workspace/downloads"


def place(guid: str, name: str) -> str:
    """Linking, unlike renaming, never replaces a file."""
    stem, extension = os.path.splitext(os.path.basename(name))
    stem = stem.encode(errors="replace")[:200].decode(errors="ignore")
    for number in itertools.count():
        path = f"{FOLDER}/{stem}{f' ({number})' * bool(number)}{extension}"
        try:
            os.link(f"{FOLDER}/{guid}", path)
            break
        except FileExistsError:
            continue
    os.unlink(f"{FOLDER}/{guid}")
    return path


class Downloads:
    def __init__(self, note: Callable[[str], None]) -> None:
        self.note = note
        self.running: dict[str, str] = {}  # Names, by id.

    def on_event(self, method: str, params: Json) -> None:
        guid = params["guid"]
        if method == "Browser.downloadWillBegin":
            self.running[guid] = params["suggestedFilename"]
        elif params["state"] != "inProgress" and guid in self.running:
            self.note(self.finish(guid, self.running.pop(guid), params["state"] == "completed"))

    def finish(self, guid: str, name: str, whole: bool) -> str:
        if not whole:
            return f"The download of {name} failed."
        try:
            return f"Downloaded {place(guid, name)}."
        except OSError as error:
            return f"{name} was downloaded as {FOLDER}/{guid}: {error.strerror}."

    def unfinished(self) -> list[str]:
        return [f"{name} is still downloading." for name in self.running.values()]

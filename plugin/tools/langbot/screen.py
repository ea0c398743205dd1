"""Output as a terminal would leave it, as box/toolset/common/screen.h has it for Cubby's own host.

As a program, it is a filter.
"""

from __future__ import annotations

import re
import sys

REACH_BYTES = 16 << 10
TOKEN = re.compile(
    rb"\r*\n|\r+|\x08|[^\r\n\x08\x1b]+|\x1b\[([ -?]*)([^ -?\n]?)"
    rb"|\x1b\][^\a\x1b\n]*\a?|\x1b[ -/]*[^ -/\n]?"
)
UNFINISHED = re.compile(rb"(\r{1,9}|\x1b(\[[ -?]{0,99}|\][^\a\x1b\n]{0,4096}|[ -/]{0,9}))\Z")
REDRAWS = re.compile(rb"\r(?!\n)|[\x08\x1b]")
TABLE_HEADER = re.compile(rb"\D*[,;][^ ]|(?=\D*\Z).*\t[^ ]")  # An old Mac ends its rows with CR.


class Screen:
    def __init__(self) -> None:
        self.text = bytearray()
        self.cursor = 0
        self.held = b""
        self.cr_ends_lines = self.had_cr = False

    def line_start(self, at: int) -> int:
        return self.text.rfind(b"\n", 0, at) + 1

    def line_end(self) -> int:
        found = self.text.find(b"\n", self.cursor)
        return found if found >= 0 else len(self.text)

    def write(self, data: bytes) -> None:
        self.text[self.cursor : self.line_end()] = data
        self.cursor += len(data)

    def next_line(self, ending: bytes = b"\n") -> None:
        self.cursor = self.line_end()
        if self.cursor < len(self.text):
            self.cursor += 1
        else:
            self.write(ending)
        self.cr_ends_lines = self.had_cr = False

    def step_back(self) -> None:
        while self.cursor > 0 and self.text[self.cursor - 1] != ord("\n"):
            self.cursor -= 1
            if self.text[self.cursor] & 0xC0 != 0x80:
                break

    def carriage_return(self, following: bytes) -> None:
        start = self.line_start(self.cursor)
        if self.cr_ends_lines or TABLE_HEADER.match(self.text, start, self.cursor):
            self.next_line()
            self.cr_ends_lines = True
            return
        if self.had_cr or following in b"\x1b" or not start < self.cursor == len(self.text):
            self.cursor = start
        else:
            self.write(b"\r")
        self.had_cr = True

    def control(self, command: bytes, number: int) -> None:
        for _ in range(max(number, 1)):
            if command in (b"A", b"F"):
                self.cursor = self.line_start(max(self.line_start(self.cursor) - 1, 0))
            elif command in (b"B", b"E") and self.line_end() < len(self.text):
                self.next_line()
            elif command == b"D":
                self.step_back()
        if (command == b"G" and number <= 1) or (command == b"K" and number > 0):
            self.cursor = self.line_start(self.cursor)
        if command == b"K":
            self.write(b"")
        elif command == b"J" and number == 0:
            del self.text[self.cursor :]

    def follow(self, token: re.Match[bytes]) -> None:
        data = token[0]
        if data.endswith(b"\n"):
            self.next_line(data[-2:])
        elif data.startswith(b"\r"):
            self.carriage_return(token.string[token.end() : token.end() + 1])
        elif data == b"\x08":
            self.step_back()
        elif token[2]:
            self.control(token[2], min(int(re.sub(rb"\D", b"", token[1])[:9] or 0), 1000))
        elif not data.startswith(b"\x1b"):
            self.write(data)

    def add(self, data: bytes) -> bytes:
        """Gives the text that can no longer change. The rest is in `text`."""
        data = self.held + data
        unfinished = UNFINISHED.search(data, max(len(data) - 4200, 0))
        self.held = unfinished[0] if unfinished else b""
        data = data[: len(data) - len(self.held)]
        by_line = self.cursor < len(self.text) or self.cr_ends_lines or self.had_cr
        if not by_line and not REDRAWS.search(data):
            self.write(data)
        else:
            for token in TOKEN.finditer(data):
                self.follow(token)
        size = len(self.text) - REACH_BYTES if len(self.text) > 2 * REACH_BYTES else 0
        settled = bytes(self.text[:size])
        del self.text[:size]
        self.cursor = self.cursor - size if self.cursor >= size else len(self.text)
        return settled


if __name__ == "__main__":
    screen = Screen()
    while piece := sys.stdin.buffer.read(REACH_BYTES):
        sys.stdout.buffer.write(screen.add(piece))
    sys.stdout.buffer.write(screen.text)

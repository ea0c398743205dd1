"""The `shell` and `python` tools in LangBot's box, as box/toolset/workbench has them in Cubby's."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shlex
import signal
import socket
import struct
import subprocess
import sys
import termios
import threading
from pathlib import Path
from typing import Any

from console import Console

KIT = Path(__file__).parent
HOME = os.environ.get("LANGBOT_BOX_WORKSPACE", "/workspace")  # A runtime with no mounts sets it.
DIRECTORY = Path(os.environ.get("TMPDIR", "/tmp"), ".cubby-directory")  # The file tools follow it.
MAX_TYPED_LINE_BYTES = 4000
MAX_IMAGE_CHARS = 512 << 10  # Each 5,700 cost a call.
START_SHELL = (
    'exec 4<&0 3<&1 <>"$1" >&0 2>&0; export __cubby_setup="$(cat "$2")" PS1= PS2=; '
    "exec bash --noprofile --norc --noediting -i <&3 3<&-"
)
START_PYTHON = 'exec "$@" 4<&0 </dev/null 3<&0 2>&1'

Call = dict[str, Any]  # The tool's parameters, and `variables`.


class Session:
    name = holds = ""

    def __init__(self) -> None:
        self.console: Console
        self.started = False
        self.turn = threading.Lock()
        self.notices: list[str] = []
        self.variables: dict[str, str] = {}

    def start(self, channel: socket.socket) -> tuple[subprocess.Popen[bytes], int]:
        raise NotImplementedError

    def serve(self, call: Call, stop: threading.Event) -> dict[str, Any]:
        raise NotImplementedError

    def is_alive(self) -> bool:
        return self.started and self.console.process.poll() is None

    def call(self, call: Call, stop: threading.Event) -> dict[str, Any]:
        with self.turn:
            self.notices = []
            if not self.is_alive():
                self.restart()
            result = self.serve(call, stop)
            if self.console.ended:
                self.notices.append(
                    f"The {self.name} ended, and {self.holds} are lost. "
                    "The next call starts a new one."
                )
            return result | ({"notice": " ".join(self.notices)} if self.notices else {})

    def restart(self) -> None:
        if self.started:
            self.console.wait(3)
            self.console.close()
        self.started, self.variables = False, {}
        near, far = socket.socketpair()
        with far:
            self.console = Console(*self.start(far), near)
        self.started = True
        # In the home folder, which can outlast the box's processes and its /tmp.
        mark = Path(os.path.expanduser(f"~/.cache/cubby-had-{self.name}"))
        if mark.exists():
            self.notices.append(
                f"This is a new {self.name}. The last one ended, and {self.holds} are lost; "
                "files are kept."
            )
        with contextlib.suppress(OSError):
            mark.parent.mkdir(exist_ok=True)
            mark.touch()

    def new_variables(self, wanted: dict[str, str]) -> dict[str, str]:
        changed = dict(wanted.items() - self.variables.items())
        self.variables = wanted
        return changed | self.console.begin()

    def await_end(self, call: Call, stop: threading.Event) -> str:
        """Gives the status of a request that has yet to be interrupted, or else "completed"."""
        seconds = call["timeout_sec"]
        if self.console.wait(seconds, stop):
            return "completed"
        if not stop.is_set():
            self.notices.append(f"It timed out after {seconds} s, and was interrupted.")
        return "stopped" if stop.is_set() else "timed_out"


class Shell(Session):
    name, holds = "shell", "its directory, variables and jobs"
    directory = HOME

    def start(self, channel: socket.socket) -> tuple[subprocess.Popen[bytes], int]:
        terminal, inner = os.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
        self.inner = os.fdopen(inner, "rb")  # Until the shell opens it, reading would fail.
        self.lines, far = socket.socketpair()
        self.directory, self.typed, self.unread = HOME, False, False
        with far:
            argv = ["sh", "-c", START_SHELL, "sh", os.ttyname(inner), str(KIT / "shell.sh")]
            process = subprocess.Popen(
                argv, stdin=channel.fileno(), stdout=far.fileno(), cwd=HOME, start_new_session=True
            )
        self.lines.sendall(b'eval "$__cubby_setup"; unset __cubby_setup\n')
        return process, terminal

    def send(self, command: str, wanted: dict[str, str], first: bytes = b"") -> None:
        variables = self.new_variables(wanted)
        setup = "__cubby_drop_input\n" * self.typed + "".join(
            f"builtin export -- {name}={shlex.quote(text)}\n" for name, text in variables.items()
        )
        self.typed, number = False, self.console.number
        with contextlib.suppress(OSError):
            line = b'__cubby_read %d 2>/dev/null; builtin eval "$__cubby_run"\n' % number
            self.lines.sendall(first + line)
        command = command.removeprefix("\ufeff").replace("\r\n", "\n")
        self.console.send(f"\0request {number}\0{setup}\0{command}\0".encode(errors="replace"))

    def type(self, text: str) -> None:
        data = text.encode(errors="replace")
        if max(map(len, data.split(b"\n"))) > MAX_TYPED_LINE_BYTES:
            raise ValueError("a line of input is over the terminal's limit of 4000 bytes")
        self.typed = True
        if text.strip() == "ctrl+d":
            data = b"\4"
        else:
            self.notices.append("A command was running, so the text went to its input.")
            data = data.removesuffix(b"\n") + b"\n"
        threading.Thread(target=os.write, args=(self.console.output, data), daemon=True).start()

    def settle(self) -> None:
        """A late signal costs the shell the next line that it reads, so empty requests take it."""
        for patience in (0.25, 0.5, 1, 2, 4):
            self.send(":", self.variables, first=b"\n")
            if self.console.wait(patience):
                break
        self.console.take()

    def serve(self, call: Call, stop: threading.Event) -> dict[str, Any]:
        console, text, status = self.console, call["command"], "completed"
        if "\0" in text:
            raise ValueError("a command holds no NUL")
        is_idle, blocking = text.strip() in ("", "ctrl+c"), call.get("blocking", not self.unread)
        if not self.unread:
            self.notices += ["No command is running."] * is_idle
            self.send(":" if is_idle else text, call["variables"])
        elif not console.running and not is_idle:
            self.notices.append(
                "The earlier command had ended, and this is its result. "
                "The new text was not run: send it again if it should be."
            )
        elif console.running and text.strip() == "ctrl+c":
            status = "interrupted"
        elif not is_idle or (text and console.running):
            self.type(text)
        if status == "completed" and blocking:
            status = self.await_end(call, stop)
        elif status == "completed" and not console.wait(call["wait_sec"], stop):
            status = "stopped" if stop.is_set() else "running"
        self.unread = status == "running"
        return self.result(status, stop.is_set(), bool(call.get("keep_prompt")))

    def result(self, status: str, stopping: bool, keep_prompt: bool) -> dict[str, Any]:
        console, code = self.console, 0
        if status == "running":
            code = -1
            self.notices.append(
                "It is still running. Send an empty command to see more, text for its input, or "
                "ctrl+c to stop it."
            )
        elif status != "completed":
            console.process.send_signal(signal.SIGUSR2)  # Else the rest of the command goes on.
            code = 137 if console.interrupt(stopping) else 130
            self.notices += ["The command ignored SIGINT and was killed."] * (code == 137)
        output = console.take().finish(self.notices)
        if console.ended:
            status, code = "ended", code or console.process.returncode
            self.directory, code = HOME, 128 - code if code < 0 else code
        elif status != "running":
            reported, left, self.directory = console.report.decode(errors="replace").split(" ", 2)
            if int(left) > 0:
                self.notices.append(
                    f"The {left} command{'s' * (left != '1')} after it did not run."
                )
            if code:
                self.settle()
            code = code or int(reported)
        with contextlib.suppress(OSError):
            DIRECTORY.unlink(missing_ok=True)
            DIRECTORY.symlink_to(self.directory)
        if keep_prompt and status != "running":
            output["content"] = ended_line(output["content"]) + f"{self.directory}$ "
        facts = {"ok": code <= 0, "status": status, "exit_code": code, "directory": self.directory}
        return facts | output


def ended_line(text: str) -> str:
    return text.removesuffix("\n") + "\n" if text else ""


class Python(Session):
    name, holds = "Python", "its variables and imports"

    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.shell = shell

    def start(self, channel: socket.socket) -> tuple[subprocess.Popen[bytes], int]:
        self.followed = HOME
        sources = [(KIT / name).read_text("utf-8") for name in ("kernel.py", "file_editor.py")]
        output, inner = os.pipe()
        with open(inner, "wb"):
            argv = ["sh", "-c", START_PYTHON, "sh", sys.executable, "-u", "-c", *sources]
            process = subprocess.Popen(
                argv, stdin=channel.fileno(), stdout=inner, cwd="/", start_new_session=True
            )
        return process, output

    def serve(self, call: Call, stop: threading.Event) -> dict[str, Any]:
        console = self.console
        request = {"code": call["code"], "variables": self.new_variables(call["variables"])}
        directory = self.shell.directory if self.shell.is_alive() else HOME
        if directory != self.followed:
            request["directory"] = self.followed = directory
        request |= {"number": console.number, "max_image_chars": MAX_IMAGE_CHARS}
        console.send(json.dumps(request).encode() + b"\n")
        status = self.await_end(call, stop)
        if status != "completed":
            console.interrupt(stop.is_set())
        report = json.loads(console.report or "{}")
        ok = bool(report.pop("ok", False)) and status == "completed"
        output = console.take().finish(self.notices)
        if ok and not output["content"] and not report["images"]:
            output["content"] = "[The cell ran and printed nothing.]\n"
        if call.get("include_extra") and report:
            extra = "[In {directory}, with {interpreter}]\n".format(**report)
            output["content"] = ended_line(output["content"]) + extra
        status = "ended" if console.ended and status == "completed" else status
        given = {key: value for key, value in report.items() if value}
        return {"ok": ok, "status": status} | given | output

"""The lasting Python in a box: IPython's shell, serving the requests that console.h describes."""

import base64
import builtins
import importlib
import json
import os
import re
import signal
import site
import sys
import time
from typing import Any

try:
    from IPython.core.displayhook import DisplayHook
    from IPython.core.displaypub import DisplayPublisher
    from IPython.core.inputtransformer2 import TransformerManager
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config
except ImportError as missing:  # A box on an image has other software than the machine.
    sys.exit(f"IPython cannot be loaded in this box ({missing}): install the package ipython3.")

MAX_IMAGES = 8
MAX_IMAGE_CHARS = 8 << 20

images: list[dict[str, str]] = []


def show(data: dict[str, Any]) -> None:
    """Keeps a picture for the reply, or prints the text form."""
    kind = next((kind for kind in ("image/png", "image/jpeg") if kind in data), None)
    if kind is None:
        print(data.get("text/plain", ""))
        return
    picture = data[kind]
    text = base64.b64encode(picture).decode() if isinstance(picture, bytes) else picture.strip()
    used = sum(len(image["data"]) for image in images)
    if len(images) < MAX_IMAGES and used + len(text) <= MAX_IMAGE_CHARS:
        images.append({"mime_type": kind, "data": text})
    else:
        print(f"[an image was left out: a cell shows {MAX_IMAGES} and 6 MiB at most]")


class Publisher(DisplayPublisher):  # type: ignore[misc]
    def publish(self, data: dict[str, Any], *_: Any, **__: Any) -> None:
        show(data)

    def clear_output(self, wait: bool = False) -> None:
        pass


class LastValue(DisplayHook):  # type: ignore[misc]
    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, data: dict[str, Any], _: Any = None) -> None:
        show(data)


class Refresher:
    """Has a cell's first import look at the disk afresh. It finds no module itself."""

    due = False

    @classmethod
    def find_spec(cls, *_: Any, **__: Any) -> None:
        if cls.due:
            cls.due = False
            importlib.invalidate_caches()


class Transformer(TransformerManager):  # type: ignore[misc]
    ESCAPE = re.compile(r"[%!?]|^\s*[,;/]")

    def do_token_transforms(self, lines: list[str]) -> Any:
        """Tokenizing is slow, and changes nothing in a cell with none of IPython's escapes."""
        return super().do_token_transforms(lines) if any(map(self.ESCAPE.search, lines)) else lines


class Shell(InteractiveShell):  # type: ignore[misc]
    def enable_gui(self, gui: str | None = None) -> None:
        """Plots are drawn inline, so there is no event loop to join."""

    def should_run_async(self, raw_cell: str, **facts: Any) -> bool:
        """Finding out takes a compilation, which a cell with neither keyword is spared."""
        has_keyword = "await" in raw_cell or "async" in raw_cell
        return has_keyword and bool(super().should_run_async(raw_cell, **facts))

    def ask_exit(self) -> None:
        sys.stdout.flush()
        os._exit(0)


def start_shell(editor_source: str) -> Shell:
    config = Config()
    config.HistoryManager.enabled = False
    shell: Shell = Shell.instance(
        config=config,
        colors="NoColor",
        xmode="Plain",
        display_pub_class=Publisher,
        displayhook_class=LastValue,
    )
    shell.input_transformer_manager = Transformer()
    sys.meta_path.insert(0, Refresher)
    # As Jupyter has it: `!command` runs with no terminal, and help is printed, not paged.
    shell.system = shell.system_raw
    shell.display_page = True
    editor: dict[str, Any] = {}
    exec(compile(editor_source, "<file_editor>", "exec"), editor)
    vars(builtins)["file_editor"] = editor["file_editor"]  # There, it outlasts %reset.
    return shell


def prepare(request: dict[str, Any]) -> None:
    for name, text in request["variables"].items():
        if text is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = text
    if "TZ" in request["variables"]:
        time.tzset()
    if "directory" in request:
        try:
            os.chdir(request["directory"])
        except OSError as error:
            print(f"[could not follow the shell: {error}]")
    # So that what pip has installed since can be imported.
    own_packages = site.getusersitepackages()
    if own_packages not in sys.path and os.path.isdir(own_packages):
        sys.path.insert(1, own_packages)
    Refresher.due = True


def run(shell: Shell, code: str) -> bool:
    """SIGINT counts only while a cell runs; a late one must not end the kernel."""
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return bool(shell.run_cell(code, store_history=True).success)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return False


def directory() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ""


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.close(3)
    os.set_inheritable(4, False)
    marks = os.dup(1)
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    editor_source = sys.argv.pop()
    shell = start_shell(editor_source)
    os.chdir("/workspace")
    kernel = os.getpid()
    with open(4, "rb") as requests, open(4, "wb", closefd=False) as reports:
        for line in requests:
            request = json.loads(line)
            prepare(request)
            ok = run(shell, request["code"].removeprefix("\ufeff"))
            if os.getpid() != kernel:
                os._exit(0)  # A cell forked, and this is the child.
            report = {"ok": ok, "directory": directory(), "interpreter": sys.executable}
            text = json.dumps(report | {"images": images})
            os.write(marks, b"\036cubby-done\037%d\036" % request["number"])
            reports.write(b"%d %s\0" % (request["number"], text.encode()))
            reports.flush()
            images.clear()


main()

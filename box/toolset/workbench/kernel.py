"""The lasting Python in a box: IPython's shell, serving the requests that console.h describes."""

from __future__ import annotations

import ast
import base64
import builtins
import importlib
import json
import linecache
import os
import re
import signal
import site
import sys
import time
import traceback
import types
from typing import Any

try:
    from IPython.core.displayhook import DisplayHook
    from IPython.core.displaypub import DisplayPublisher
    from IPython.core.inputtransformer2 import TransformerManager
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config
except ImportError:  # An image has other software than the machine, and gets PlainShell.
    DisplayHook = DisplayPublisher = TransformerManager = InteractiveShell = object

MAX_IMAGES = 8
MAX_FILES = 20
MAX_WATCHED_FILES = 1000
WORKSPACE = os.environ.get("LANGBOT_BOX_WORKSPACE", "/workspace")  # Set where there are no mounts.

max_image_chars = 8 << 20
images: list[dict[str, str]] = []
written: dict[str, None] = {}  # What this cell opened for writing, in order.


def show(data: dict[str, Any]) -> None:
    """Keeps a picture for the reply, or prints the text form."""
    kind = next((kind for kind in ("image/png", "image/jpeg") if kind in data), None)
    if kind is None:
        print(data.get("text/plain", ""))
        return
    picture = data[kind]
    text = base64.b64encode(picture).decode() if isinstance(picture, bytes) else picture.strip()
    used = sum(len(image["data"]) for image in images)
    if len(images) < MAX_IMAGES and used + len(text) <= max_image_chars:
        images.append({"mime_type": kind, "data": text})
    else:
        most = f"{MAX_IMAGES} and {max_image_chars * 3 // 4 >> 10} KiB"
        print(f"[an image was left out: a cell shows {most} at most]")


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

    def enable_matplotlib(self, gui: str | None = None) -> tuple[None, str]:
        """`%matplotlib inline` has nothing to do: cubby_plots.py shows plots."""
        return None, "agg"

    def should_run_async(self, raw_cell: str, **facts: Any) -> bool:
        """Finding out takes a compilation, which a cell with neither keyword is spared."""
        has_keyword = "await" in raw_cell or "async" in raw_cell
        return has_keyword and bool(super().should_run_async(raw_cell, **facts))

    def _showtraceback(self, kind: Any, error: Any, parts: list[str]) -> None:
        """Of the frames in a row that lie in installed packages, the last is enough."""
        inner = [bool(re.match(r"\s*File \S*(-packages/|\.p(yx|xi):)", part)) for part in parts]
        kept = [part for at, part in enumerate(parts) if inner[at : at + 2] != [True, True]]
        super()._showtraceback(kind, error, kept)

    def ask_exit(self) -> None:
        sys.stdout.flush()
        os._exit(0)


class PlainShell:
    """Runs cells with no IPython: it has their last values and tracebacks, but no magics."""

    def __init__(self) -> None:
        sys.modules["__main__"] = self.module = types.ModuleType("__main__")
        self.cells = 0

    def run_cell(self, code: str, store_history: bool) -> Any:
        self.cells += 1
        name = f"<cell {self.cells}>"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        try:
            body = ast.parse(re.sub(r"(?m)^%matplotlib.*", "", code), name).body
            shows = body and isinstance(body[-1], ast.Expr) and not code.rstrip().endswith(";")
            last = [body.pop()] if shows else []
            exec(compile(ast.Module(body, []), name, "exec"), vars(self.module))
            exec(compile(ast.Interactive(last), name, "single"), vars(self.module))
        except BaseException as error:
            is_ours = isinstance(error, SyntaxError) and error.filename == name
            frames = None if is_ours or not error.__traceback__ else error.__traceback__.tb_next
            traceback.print_exception(type(error), error, frames)
            return types.SimpleNamespace(success=False)
        return types.SimpleNamespace(success=True)


def start_ipython() -> Shell:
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
    # As Jupyter has it: `!command` runs with no terminal, and help is printed, not paged.
    shell.system = shell.system_raw
    shell.display_page = True
    shell.display_formatter.ipython_display_formatter.for_type_by_name(
        "matplotlib.figure", "Figure", lambda figure: sys.modules["cubby_plots"].present(figure)
    )
    return shell


def start_shell(editor_source: str) -> Shell | PlainShell:
    shell = PlainShell() if InteractiveShell is object else start_ipython()
    sys.meta_path.insert(0, Refresher)
    editor: dict[str, Any] = {}
    exec(compile(editor_source, "<file_editor>", "exec"), editor)
    vars(builtins)["file_editor"] = editor["file_editor"]  # There, it outlasts %reset.
    return shell


def prepare(request: dict[str, Any]) -> None:
    global max_image_chars
    max_image_chars = request.get("max_image_chars", max_image_chars)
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


def watch(event: str, facts: tuple[Any, ...]) -> None:
    if event != "open" or not facts[2] & (os.O_WRONLY | os.O_RDWR) or isinstance(facts[0], int):
        return
    path = os.path.join(directory(), os.fsdecode(facts[0]))
    will_fail = facts[2] & os.O_EXCL and os.path.lexists(path)
    if not will_fail and len(written) < MAX_WATCHED_FILES:
        written[path] = None


def written_files() -> list[str]:
    """Those in the workspace that are still there, and not hidden or Python's own."""
    names = (os.path.relpath(path, WORKSPACE) for path in list(written) if os.path.isfile(path))
    shown = (f"/workspace/{name}" for name in names if not re.search(r"(^|/)(\.|__pyc)", name))
    return list(dict.fromkeys(shown))[:MAX_FILES]


def run(shell: Shell | PlainShell, code: str) -> bool:
    """SIGINT counts only while a cell runs; a late one must not end the kernel."""
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            ok = bool(shell.run_cell(code, store_history=True).success)
            if plots := sys.modules.get("cubby_plots"):
                plots.finish(failed=not ok)
            return ok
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
    sys.modules["cubby_kernel"] = types.ModuleType("cubby_kernel")
    vars(sys.modules["cubby_kernel"])["show"] = show
    editor_source = sys.argv.pop()
    shell = start_shell(editor_source)
    os.chdir(WORKSPACE)
    sys.addaudithook(watch)
    kernel = os.getpid()
    with open(4, "rb") as requests, open(4, "wb", closefd=False) as reports:
        for line in requests:
            request = json.loads(line)
            prepare(request)
            written.clear()
            ok = run(shell, request["code"].removeprefix("\ufeff"))
            if os.getpid() != kernel:
                os._exit(0)  # A cell forked, and this is the child.
            report = {"ok": ok, "directory": directory(), "interpreter": sys.executable}
            text = json.dumps(report | {"images": images, "files": written_files()})
            os.write(marks, b"\036cubby-done\037%d\036" % request["number"])
            reports.write(b"%d %s\0" % (request["number"], text.encode()))
            reports.flush()
            images.clear()


main()

"""Matplotlib with no screen: a plot that is shown becomes a file, and CJK text finds a font.

sitecustomize.py loads this. In the lasting Python, kernel.py also gets each plot as an image.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import io
import itertools
import logging
import os
import re
import sys
from typing import Any

from matplotlib import font_manager
from matplotlib._pylab_helpers import Gcf
from matplotlib.text import Text

MAX_FILES = 20  # For one script or cell.
MIN_CJK_FONT_BYTES = 1 << 20
CJK = re.compile("[\u1100-\u11ff\u2e80-\ud7ff\uf900-\ufaff\ufe30-\uffef\U00020000-\U0003ffff]")
FOLDER = os.environ.get("LANGBOT_BOX_WORKSPACE", "/workspace")  # A runtime with no mounts sets it.

kernel = sys.modules.get("cubby_kernel")
files: dict[str, tuple[Any, list[Any]]] = {}  # By name: the figure, and what it held.
sizes: dict[str, int] = {}  # Of those files. The code may write its own under the same name.
waiting: list[Any] = []  # Shown without blocking, so the code may still draw on them.
left_out = 0
last_shown: Any = None
plain_savefig: Any = None


def lacking(path: str, characters: set[str]) -> set[str]:
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):
        return characters
    return {each for each in characters if not font.get_char_index(ord(each))}


@functools.lru_cache(maxsize=None)  # noqa: UP033
def large_fonts() -> dict[str, str]:
    """The families that are large enough to have CJK, plainest first, with a file of each."""

    def is_large(path: str) -> bool:
        return os.path.isfile(path) and os.path.getsize(path) > MIN_CJK_FONT_BYTES

    manager = font_manager.fontManager
    # Matplotlib's cache does not know of a font that was installed after it was made.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        if is_large(path):
            with contextlib.suppress(OSError, RuntimeError):
                manager.addfont(path)
    fonts = [font for font in manager.ttflist if is_large(font.fname)]
    fonts.sort(key=lambda font: (not re.search("Sans|Hei|Gothic", font.name), len(font.name)))
    return {font.name: font.fname for font in fonts}


def choose_font(text: Any) -> None:
    """Puts a font that has the text's CJK first, since formulas are drawn in the first alone."""
    wanted = set(CJK.findall(text.get_text()))
    properties = text.get_fontproperties()
    if not wanted or not lacking(font_manager.findfont(properties), wanted):
        return
    gaps = {name: len(lacking(path, wanted)) for name, path in large_fonts().items()}
    useful = sorted((name for name in gaps if gaps[name] < len(wanted)), key=gaps.__getitem__)
    if useful:
        properties.set_file(None)
        properties.set_family([*useful[: 3 if gaps[useful[0]] else 1], "DejaVu Sans"])


def existing_file(properties: Any) -> Any:
    """Code often names a font file of another machine, such as C:/Windows/Fonts/simhei.ttf."""
    path = properties._file
    return path if path and os.path.exists(path) else None


def with_font(method: Any) -> Any:
    @functools.wraps(method)
    def wrapper(text: Any, *arguments: Any, **options: Any) -> Any:
        choose_font(text)
        return method(text, *arguments, **options)

    return wrapper


def contents(figure: Any) -> list[Any]:
    """Tells one plot from the next on a figure that is used again."""
    children = [child for axes in figure.axes for child in axes.get_children()]
    labels = [label for axes in figure.axes for label in (axes.title, axes.xaxis.label)]
    return children + [text.get_text() for text in labels + figure.texts]


def is_blank(figure: Any) -> bool:
    drawn = (axes.has_data() or axes.texts or axes.tables or axes.artists for axes in figure.axes)
    own = figure.texts or figure.images or figure.lines or figure.patches or figure.artists
    return not (own or figure.legends or any(drawn))


def store(picture: bytes) -> str:
    for number in itertools.count(1):
        name = "plot.png" if number == 1 else f"plot-{number}.png"
        with contextlib.suppress(FileExistsError), open(f"{FOLDER}/{name}", "xb") as file:
            sizes[name] = file.write(picture)
            break
    return name


def present(figure: Any) -> None:
    """Does what a window would: the plot is seen, and the next one starts on a new figure."""
    global last_shown, left_out
    Gcf.destroy_fig(figure)
    if is_blank(figure) and not figure.axes:
        return
    last_shown = figure
    held = contents(figure)
    wants_file = getattr(figure, "cubby_saved", None) != held
    if wants_file and len(files) >= MAX_FILES:
        left_out += 1
    elif wants_file or kernel:
        picture = io.BytesIO()
        plain_savefig(figure, picture, format="png", bbox_inches="tight")
        if kernel:
            kernel.show({"image/png": picture.getvalue()})
        if wants_file:
            try:
                files[store(picture.getvalue())] = (figure, held)
            except OSError as error:
                print(f"[The plot could not be saved: {error}]")


def open_figures() -> list[Any]:
    return sorted((each.canvas.figure for each in Gcf.get_all_fig_managers()), key=number_of)


def number_of(figure: Any) -> int:
    return int(figure.canvas.manager.num)


def show_later(figure: Any, *_: Any, **__: Any) -> None:
    if figure not in waiting and len(waiting) < MAX_FILES:
        waiting.append(figure)


def show(*_: Any, block: bool | None = None, **__: Any) -> None:
    for figure in open_figures():
        if block is False:
            show_later(figure)
        else:
            if figure in waiting:
                waiting.remove(figure)
            present(figure)


def is_afterthought(figure: Any) -> bool:
    """After show(), pyplot is on a new, blank figure. A chart that lacks data is not that one."""
    begun = (
        axes.containers or axes.get_title() or axes.get_xlabel() or axes.get_ylabel()
        for axes in figure.axes
    )
    return is_blank(figure) and not any(begun) and open_figures() == [figure]


def savefig(figure: Any, *arguments: Any, **options: Any) -> Any:
    if last_shown is not None and is_afterthought(figure):
        Gcf.destroy_fig(figure)
        figure = last_shown
    target = arguments[0] if arguments else options.get("fname")
    named = os.path.realpath(target) if isinstance(target, (str, os.PathLike)) else ""
    for name in list(files):
        if os.path.realpath(f"{FOLDER}/{name}") in (named, f"{named}.png"):
            shown = files.pop(name)
            with contextlib.suppress(OSError), open(f"{FOLDER}/{name}", "rb") as file:
                files[store(file.read())] = shown
    result = plain_savefig(figure, *arguments, **options)
    if isinstance(target, (io.BytesIO, io.StringIO)):
        return result
    figure.cubby_saved = contents(figure)
    for name in [name for name in files if files[name] == (figure, figure.cubby_saved)]:
        del files[name]
        with contextlib.suppress(OSError):
            if os.path.getsize(f"{FOLDER}/{name}") == sizes.pop(name):
                os.unlink(f"{FOLDER}/{name}")
    return result


def finish(failed: bool = False) -> list[str]:
    """Ends a script or a cell, and gives the paths of the plots that only we have saved."""
    global left_out
    try:
        if failed:
            Gcf.destroy_all()  # They are half drawn.
        for figure in dict.fromkeys(waiting + (open_figures() if kernel else [])):
            if not (figure.axes and is_blank(figure)):  # The next cell may draw on those axes.
                present(figure)
    except Exception as error:
        Gcf.destroy_all()
        print(f"[The plot could not be drawn: {type(error).__name__}: {error}]")
    if left_out:
        print(f"[{left_out} more plots were not saved. Use savefig for more than {MAX_FILES}.]")
    paths = [f"/workspace/{name}" for name in files]
    files.clear()
    waiting.clear()
    left_out = 0
    return paths


def announce() -> None:
    for path in finish():
        print(f"[The plot is saved as {path}]", file=sys.stderr)


def adapt(module: Any) -> None:
    global plain_savefig
    is_pyplot = module.__name__ == "matplotlib.pyplot"
    if not is_pyplot:
        Text.draw = with_font(Text.draw)
        Text._get_layout = with_font(Text._get_layout)
        font_manager.FontProperties.get_file = existing_file
        logging.getLogger("matplotlib.font_manager").addFilter(
            lambda record: not re.match("findfont:|Matplotlib is building", str(record.msg))
        )
    if "ipykernel" in sys.modules:  # A notebook keeps its plots itself.
        return
    if is_pyplot:
        module.show = show
        atexit.register(announce)
    else:
        plain_savefig = module.Figure.savefig
        module.Figure.savefig = functools.wraps(plain_savefig)(savefig)
        module.Figure.show = show_later

"""The calls that a caller can make, and reading them from text, which is never run as code."""

import ast
import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from devtools import Failure
from tabs import Browser

MAX_CALLS = 50

MODIFIERS = {"Alt": 1, "Control": 2, "ControlOrMeta": 2, "Meta": 4, "Shift": 8}
BUTTONS = {"left": 1, "right": 2, "middle": 4}
KEY_CODES = {
    **{"Backspace": 8, "Tab": 9, "Enter": 13, "Shift": 16, "Control": 17, "Alt": 18},
    **{"Escape": 27, " ": 32, "PageUp": 33, "PageDown": 34, "End": 35, "Home": 36},
    **{"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40},
    **{"Insert": 45, "Delete": 46, "Meta": 91},
    **{f"F{n}": 111 + n for n in range(1, 13)},
}

# Selects what a field holds, so that typing replaces it. Gives false for a field that is not typed
# into, such as a date, whose value it sets.
PREPARE_FIELD = """function (value) {
    const field = this.matches('input, textarea');
    const other = this.matches('[type=checkbox], [type=radio], [type=file]');
    if (other || !(field || this.isContentEditable)) throw 'the element is not a text field';
    if (this.disabled || this.readOnly) throw 'the field cannot be changed';
    if (this.type === 'number' && !Number.isFinite(Number(value))) throw 'the field takes a number';
    this.focus();
    if (field && /date|time|month|week|color|range/.test(this.type)) {
        this.value = value;
        if (this.value !== value) throw 'the field does not take that value';
        for (const name of ['input', 'change'])
            this.dispatchEvent(new Event(name, {bubbles: true}));
        return false;
    }
    field ? this.select() : this.ownerDocument.getSelection().selectAllChildren(this);
    return true;
}"""

SELECT_OPTIONS = """function (wanted) {
    if (!this.matches('select')) throw 'the element is not a list of options';
    const options = [...this.options];
    const chosen = wanted.map(name => options.find(o => o.label === name || o.value === name));
    if (chosen.includes(undefined))
        throw 'the options are: ' + options.map(o => o.label).join(', ');
    if (chosen.some(o => o.matches(':disabled')) || this.disabled) throw 'the option is disabled';
    if (chosen.length > 1 && !this.multiple) throw 'the list takes one option';
    for (const option of options) option.selected = chosen.includes(option);
    for (const name of ['input', 'change']) this.dispatchEvent(new Event(name, {bubbles: true}));
}"""

# A click lands on whatever is on top, which must not silently be something else.
CHECK_UNCOVERED = """function () {
    if (this.nodeType !== Node.ELEMENT_NODE) return;
    if (this.disabled) throw 'the element is disabled';
    const box = [...this.getClientRects()].find(each => each.width && each.height);
    if (!box) return;
    const top = this.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    if (top && !this.contains(top) && !top.contains(this) && top.closest('label')?.control !== this)
        throw `the element is covered by a <${top.localName}>`;
}"""


def pick(table: dict[str, int], name: str) -> int:
    if name not in table:
        raise Failure(f"{name!r} is not one of {', '.join(map(repr, table))}")
    return table[name]


def listed(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else [str(each) for each in given]


def modifier_bits(names: str | Sequence[str]) -> int:
    return sum({pick(MODIFIERS, name) for name in listed(names)})


class Actions:
    """Each method whose name has no underscore in front is a call."""

    def __init__(self, browser: Browser) -> None:
        self._browser = browser
        self._pointer = {"x": 640.0, "y": 360.0}

    def _mouse(self, kind: str, **params: Any) -> None:
        self._browser.call("Input.dispatchMouseEvent", type=kind, **self._pointer, **params)

    def _aim(self, bid: str) -> None:
        node = self._browser.node(bid)
        self._browser.call("DOM.scrollIntoViewIfNeeded", backendNodeId=node)
        quads = self._browser.call("DOM.getContentQuads", backendNodeId=node)["quads"]
        quad = next((q for q in quads if q[0] != q[4] and q[1] != q[5]), None)
        if quad is None:
            raise Failure("the element is not visible")
        self._pointer = {"x": sum(quad[0::2]) / 4, "y": sum(quad[1::2]) / 4}

    def _click(self, bid: str, button: str, modifiers: Sequence[str], times: int) -> None:
        bits, held = modifier_bits(modifiers), pick(BUTTONS, button)
        self.hover(bid)
        self._browser.on_element(bid, CHECK_UNCOVERED)
        for count in range(1, times + 1):
            self._mouse(
                "mousePressed", button=button, buttons=held, clickCount=count, modifiers=bits
            )
            self._mouse("mouseReleased", button=button, clickCount=count, modifiers=bits)

    def _key(self, key: str, bits: int = 0) -> None:
        key = {"Space": " "}.get(key) or re.sub(r"^(Key|Digit)(?=.$)", "", key)
        plain = len(key) == 1 and key.isascii() and key.isalnum()
        code = ord(key.upper()) if plain else 0 if len(key) == 1 else pick(KEY_CODES, key)
        text = "\r" if key == "Enter" else key if len(key) == 1 else ""
        text = text.upper() if bits == MODIFIERS["Shift"] else "" if bits else text
        event = {
            "key": key,
            "windowsVirtualKeyCode": code or KEY_CODES.get(key, 0),
            "modifiers": bits,
        }
        down = "keyDown" if text else "rawKeyDown"
        self._browser.call("Input.dispatchKeyEvent", type=down, text=text, **event)
        self._browser.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def _travel(self, step: int) -> bool:
        history = self._browser.call("Page.getNavigationHistory")
        index = history["currentIndex"] + step
        if 0 <= index < len(history["entries"]):
            self._browser.call(
                "Page.navigateToHistoryEntry", entryId=history["entries"][index]["id"]
            )
            return True
        return False

    def goto(self, url: str) -> None:
        if not re.match(r"[a-zA-Z][a-zA-Z0-9+.-]*:(?!\d+(/|$))", url):
            raise Failure(f"{url} has no scheme: start it with https://, http:// or file://")
        reply = self._browser.call("Page.navigate", url=url)
        if reply.get("errorText") and not reply.get("isDownload"):
            raise Failure(f"{reply['errorText']} at {url}")

    def go_back(self) -> None:
        """From the first page of a tab that a page opened, back is the tab before."""
        if not self._travel(-1):
            if len(self._browser.tabs) == 1:
                raise Failure("there is no earlier page")
            self._browser.close(self._browser.active())

    def go_forward(self) -> None:
        if not self._travel(1):
            raise Failure("there is no later page")

    def noop(self, wait_ms: float = 1000) -> None:
        self._browser.devtools.wait_until(lambda: False, min(wait_ms / 1000, 25))

    def scroll(self, dx: float, dy: float) -> None:
        self._mouse("mouseWheel", deltaX=float(dx), deltaY=float(dy))
        self._browser.settle()  # The wheel is only seen by the page a frame later.

    def fill(self, bid: str, value: str) -> None:
        if not self._browser.on_element(bid, PREPARE_FIELD, str(value)):
            return
        if value == "":
            self._key("Delete")
        else:
            self._browser.call("Input.insertText", text=str(value))

    def select_option(self, bid: str, options: str | Sequence[str]) -> None:
        self._browser.on_element(bid, SELECT_OPTIONS, listed(options))

    def click(self, bid: str, button: str = "left", modifiers: Sequence[str] = ()) -> None:
        self._click(bid, button, modifiers, 1)

    def dblclick(self, bid: str, button: str = "left", modifiers: Sequence[str] = ()) -> None:
        self._click(bid, button, modifiers, 2)

    def hover(self, bid: str) -> None:
        self._aim(bid)
        self._mouse("mouseMoved")

    def press(self, bid: str, keys: str) -> None:
        *held, key = re.split(r"\+(?=.)", keys)
        self.focus(bid)
        self._key(key, modifier_bits(held))

    def focus(self, bid: str) -> None:
        self._browser.on_element(bid, "function () { this.focus?.() }")

    def clear(self, bid: str) -> None:
        self.fill(bid, "")

    def drag_and_drop(self, from_bid: str, to_bid: str) -> None:
        browser = self._browser
        browser.node(to_bid)
        self.hover(from_bid)
        browser.call("Input.setInterceptDrags", enabled=True)
        self._mouse("mousePressed", button="left", buttons=1, clickCount=1)
        try:
            self._aim(to_bid)
            for _ in range(2):
                self._mouse("mouseMoved", button="left", buttons=1)
            browser.settle()
            steps = ["dragEnter", "dragOver", "drop"] if browser.drag else []
            for kind in steps:
                browser.call(
                    "Input.dispatchDragEvent", type=kind, data=browser.drag, **self._pointer
                )
        finally:
            self._mouse("mouseReleased", button="left", clickCount=1)
            browser.drag = None
            browser.call("Input.setInterceptDrags", enabled=False)

    def upload_file(self, bid: str, files: str | Sequence[str]) -> None:
        paths = [os.path.abspath(path) for path in listed(files)]
        for path in paths:
            if not os.path.isfile(path):
                raise Failure(f"there is no file {path}")
        self._browser.call(
            "DOM.setFileInputFiles", backendNodeId=self._browser.node(bid), files=paths
        )


NAMES = [name for name in vars(Actions) if not name.startswith("_")]


def check_values(method: Callable[..., None], given: Mapping[str, object]) -> None:
    """A number passes for text, as in `click(12)`, except where only a word makes sense."""
    for name, value in given.items():
        wanted = method.__annotations__[name]
        kinds: tuple[type, ...] = (str,) if name in ("url", "keys", "button") else (str, int, float)
        if wanted is float:
            kinds = (int, float)
        elif wanted is not str:
            kinds = (str, list, tuple)
        if type(value) not in kinds:
            said = "a number" if wanted is float else "text" if wanted is str else "text or a list"
            raise TypeError(f"{name} must be {said}")


def parse_call(actions: Actions, line: str) -> Callable[[], None]:
    try:
        call = ast.parse(line, mode="eval").body
        if not (isinstance(call, ast.Call) and getattr(call.func, "id", "") in NAMES):
            raise Failure(f"{line} is not a call of {', '.join(NAMES)}")
        method = getattr(actions, ast.unparse(call.func))
        values = [ast.literal_eval(each) for each in call.args]
        named = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
        check_values(method, inspect.signature(method).bind(*values, **named).arguments)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise Failure(f"{line} is not one call with plain values: {error}") from None
    return lambda: method(*values, **named)


def parse(actions: Actions, text: str) -> list[tuple[str, Callable[[], None]]]:
    """Reads every line before any is run."""
    lines = [line.strip() for line in text.removeprefix("\ufeff").split("\n")]
    lines = [line for line in lines if line and not line.startswith("#")]
    if len(lines) > MAX_CALLS:
        raise Failure(f"that is more than the limit of {MAX_CALLS} calls")
    return [(line, parse_call(actions, line)) for line in lines]

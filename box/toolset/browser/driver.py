"""The browser in a box, serving the requests that box/toolset/workbench/console.h describes."""

import contextlib
import json
import os
import shutil
import signal
import sys
from functools import partial
from pathlib import Path

from actions import Actions, parse
from devtools import Failure, Interrupted, Json, Late
from page_view import PageView, window
from tabs import Browser

STEP_SECONDS = 30
DOWNLOAD_SECONDS = 10
LOOK_SECONDS = 20
LAST_LOOK_SECONDS = 2  # After SIGINT, which SIGKILL follows in four.
MAX_PART_CHARS = 9000  # The text and the tree together fit the agent's limit on a result.
MAX_DOM_CHARS = 10000
MAX_SAVED_BYTES = 8 << 20
SAVED = Path("@OUTPUT_FOLDER@")

SCROLLED = "scrollY / Math.max(1, document.documentElement?.scrollHeight ?? 1)"


def act(browser: Browser, actions: Actions, text: str, report: Json) -> None:
    """Runs the calls until one fails."""
    try:
        for line, call in parse(actions, text):
            report["last_action"] = line
            browser.devtools.allow(STEP_SECONDS)
            earlier = set(browser.downloads.running)
            call()
            browser.settle()
            begun = browser.downloads.running.keys() - earlier
            browser.devtools.wait_until(
                partial(begun.isdisjoint, browser.downloads.running), DOWNLOAD_SECONDS
            )
    except (Failure, TypeError, ValueError, OverflowError) as error:
        report["error"] = str(error)
        if isinstance(error, Late):
            browser.halt()


def shown(browser: Browser, part: str, text: str, position: float) -> str:
    """What the reply has room for. The whole of a longer text goes to a file."""
    size = MAX_DOM_CHARS if part == "dom" else MAX_PART_CHARS
    path = SAVED / f"page-{part}"
    try:
        path.unlink(missing_ok=True)
        if len(text) > size:
            SAVED.mkdir(exist_ok=True)
            whole = text.encode(errors="replace")
            path.write_bytes(whole[:MAX_SAVED_BYTES].decode(errors="ignore").encode())
            kept = (
                "All" if len(whole) <= MAX_SAVED_BYTES else f"The first {MAX_SAVED_BYTES >> 20} MiB"
            )
            browser.notes.append(f"{kept} of the page's {part} is in {path} until the next call.")
    except OSError as error:
        browser.notes.append(f"The rest of the page's {part} could not be saved: {error.strerror}.")
    return window(text, position, size)


def look(browser: Browser, request: Json, seconds: float) -> Json:
    browser.devtools.allow(seconds)
    view = PageView(browser)
    position = browser.evaluate(SCROLLED)
    position = position if isinstance(position, float) and 0 < position < 1 else 0
    seen = {
        "focused": view.focused,
        "content": shown(browser, "content", view.text, position),
        "tree": shown(browser, "tree", view.tree, position),
    }
    if request["include_dom"]:
        dom = str(browser.evaluate("document.documentElement?.outerHTML ?? ''"))
        seen["dom"] = shown(browser, "dom", dom, position)
    if request["screenshot"]:
        seen["screenshot"] = browser.call("Page.captureScreenshot")["data"]
    targets = browser.devtools.call("Target.getTargets")["targetInfos"]
    about = {target["targetId"]: target for target in targets}
    for tab in browser.tabs:
        tab.url = about.get(tab.target, {}).get("url", tab.url)
    title = about.get(browser.active().target, {}).get("title", "")
    return seen | {"title": title, "tabs": [tab.url for tab in browser.tabs]}


def observe(browser: Browser, request: Json) -> Json:
    """A page may change under the first look. One that fails a second is given up."""
    for _ in range(2):
        try:
            return look(browser, request, LOOK_SECONDS)
        except Failure as error:
            cause = error
            if isinstance(error, Late):
                browser.halt()
    for tab in browser.tabs[-1:]:
        browser.close(tab)
    return {"error": f"the page could not be read, and its tab was closed: {cause}"}


def serve(browser: Browser, actions: Actions, request: Json) -> Json:
    report = {"last_action": ""}
    browser.devtools.heed_one_interrupt()
    try:
        act(browser, actions, request["actions"], report)
        return observe(browser, request) | report
    except Interrupted:
        browser.halt()
    report["error"] = "it was interrupted"
    try:
        return look(browser, request, LAST_LOOK_SECONDS) | report
    except Failure:
        return {"tabs": [tab.url for tab in browser.tabs]} | report


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if not shutil.which("chromium-headless-shell"):  # As on an image that lacks it.
        sys.exit("This box has no Chromium: install the package chromium-headless-shell.")
    browser = Browser()
    actions = Actions(browser)
    with open(4, "rb") as requests, open(4, "wb", closefd=False) as reports:
        for line in requests:
            request = json.loads(line)
            with contextlib.suppress(OSError):
                os.chdir(request["directory"])
            report = serve(browser, actions, request)
            report["notes"] = " ".join(browser.notes + browser.downloads.unfinished())
            browser.notes.clear()
            os.write(1, b"\036cubby-done\037%d\036" % request["number"])
            reports.write(b"%d %s\0" % (request["number"], json.dumps(report).encode()))
            reports.flush()
            browser.devtools.idle(requests.fileno())


main()

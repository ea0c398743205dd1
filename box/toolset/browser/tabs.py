"""The open tabs, what is loading in them, and the ids by which callers name elements."""

import itertools
from dataclasses import dataclass, field
from typing import Any

from devtools import Devtools, Failure, Json, Late
from downloads import FOLDER, Downloads

MAX_TABS = 8
MAX_NOTES = 10
REQUEST_WAIT_SECONDS = 2

# Lets what an action set off take its turn and be drawn.
NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


@dataclass
class Tab:
    target: str
    url: str = ""
    session: str = ""
    loading: set[str] = field(default_factory=set)
    requests: set[str] = field(default_factory=set)
    ids: dict[int, str] = field(default_factory=dict)  # By Chromium's number for the node.


class Browser:
    """The newest tab is the active one."""

    def __init__(self) -> None:
        self.tabs: list[Tab] = []
        self.notes: list[str] = []
        self.drag: Json | None = None
        self.next_id = itertools.count(1)
        self.downloads = Downloads(self.note)
        self.devtools = Devtools(self.on_event)
        self.devtools.allow(60)
        self.devtools.call("Target.setDiscoverTargets", discover=True)
        self.devtools.call(
            "Browser.setDownloadBehavior",
            behavior="allowAndName",
            downloadPath=FOLDER,
            eventsEnabled=True,
        )
        self.devtools.wait_until(lambda: self.tabs)

    def note(self, text: str) -> None:
        self.notes = [*self.notes, text[:300]][-MAX_NOTES:]

    def on_event(self, method: str, params: Json, session: str) -> None:
        tab = next((tab for tab in self.tabs if session and tab.session == session), None)
        if tab:
            self.on_page_event(tab, method, params)
        elif method == "Target.targetCreated" and params["targetInfo"]["type"] == "page":
            self.tabs.append(Tab(params["targetInfo"]["targetId"], params["targetInfo"]["url"]))
            if len(self.tabs) > MAX_TABS:
                self.close(self.tabs[0])
        elif method in ("Target.targetDestroyed", "Target.targetCrashed"):
            for tab in [tab for tab in self.tabs if tab.target == params["targetId"]]:
                self.note(f"The tab {tab.url} {'crashed' if 'Crashed' in method else 'closed'}.")
                self.close(tab)
        elif method in ("Browser.downloadWillBegin", "Browser.downloadProgress"):
            self.downloads.on_event(method, params)

    def on_page_event(self, tab: Tab, method: str, params: Json) -> None:
        match method:
            case "Page.frameStartedLoading":
                tab.loading.add(params["frameId"])
            case "Page.frameStoppedLoading" | "Page.frameDetached":
                tab.loading.discard(params["frameId"])
            case "Page.frameNavigated" if "parentId" not in params["frame"]:
                tab.ids.clear()
                tab.requests.clear()
                tab.loading &= {tab.target}
            case "Network.requestWillBeSent" if params.get("type") in ("XHR", "Fetch"):
                tab.requests.add(params["requestId"])
            case "Network.loadingFinished" | "Network.loadingFailed":
                tab.requests.discard(params["requestId"])
            case "Page.javascriptDialogOpening":
                self.note(f"A dialog was accepted: {params['message']}")
                answer = {"accept": True, "promptText": params.get("defaultPrompt", "")}
                self.devtools.post("Page.handleJavaScriptDialog", tab.session, **answer)
            case "Input.dragIntercepted":
                self.drag = params["data"]

    def close(self, tab: Tab) -> None:
        self.tabs.remove(tab)
        self.devtools.post("Target.closeTarget", targetId=tab.target)

    def halt(self) -> None:
        """Stops the active tab's loading and script, either of which keeps it from answering."""
        for tab in self.tabs[-1:]:
            tab.loading.clear()
            tab.requests.clear()
            self.devtools.post("Page.stopLoading", tab.session)
            self.devtools.post("Runtime.terminateExecution", tab.session)

    def active(self) -> Tab:
        if not self.tabs:
            self.devtools.call("Target.createTarget", url="about:blank")
        if not self.devtools.wait_until(lambda: self.tabs):
            raise Failure("no tab could be opened")
        tab = self.tabs[-1]
        if not tab.session:
            attached = self.devtools.call(
                "Target.attachToTarget", targetId=tab.target, flatten=True
            )
            tab.session = attached["sessionId"]
            self.devtools.post("Network.enable", tab.session, maxTotalBufferSize=0)
            self.devtools.post("Emulation.setFocusEmulationEnabled", tab.session, enabled=True)
            self.devtools.call("Page.enable", tab.session)
            if self.evaluate("document.readyState") != "complete":
                tab.loading.add(tab.target)
        return tab

    def call(self, method: str, **params: Any) -> Json:
        return self.devtools.call(method, self.active().session, **params)

    def script(self, method: str, **params: Any) -> Any:
        reply = self.call(method, returnByValue=True, awaitPromise=True, **params)
        if "exceptionDetails" in reply:
            raise Failure(str(reply["result"].get("value") or reply["result"].get("description")))
        return reply["result"].get("value")

    def evaluate(self, expression: str) -> Any:
        return self.script("Runtime.evaluate", expression=expression)

    def on_element(self, bid: object, function: str, *values: object) -> Any:
        """Calls a JavaScript function with the element as `this`. Values stay data."""
        handle = self.call("DOM.resolveNode", backendNodeId=self.node(bid), objectGroup="step")
        return self.script(
            "Runtime.callFunctionOn",
            objectId=handle["object"]["objectId"],
            functionDeclaration=function,
            arguments=[{"value": value} for value in values],
        )

    def id_of(self, node: int) -> str:
        ids = self.active().ids
        return ids.get(node) or ids.setdefault(node, str(next(self.next_id)))

    def node(self, bid: object) -> int:
        for node, known in self.active().ids.items():
            if known == str(bid):
                return node
        raise Failure(f"this page has no element with the id {bid}")

    def settle(self) -> None:
        """Waits for the loading, and briefly for the requests, that an action set off."""
        for _ in range(3):
            tab = self.active()
            try:
                self.evaluate(NEXT_FRAME)
            except Late:
                raise
            except Failure:
                pass  # A navigation cut it short.
            if tab in self.tabs[-1:] and not tab.loading and not tab.requests:
                break
            if not self.devtools.wait_until(lambda: not any(t.loading for t in self.tabs[-1:])):
                raise Late("the page did not finish loading in time")
            self.devtools.wait_until(
                lambda: not any(t.requests for t in self.tabs[-1:]), REQUEST_WAIT_SECONDS
            )
            tab.requests.clear()
        self.devtools.post("Runtime.releaseObjectGroup", self.active().session, objectGroup="step")

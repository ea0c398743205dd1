"""A page for a reader: its accessibility tree with ids, and its text as Markdown."""

import contextlib
import re
from dataclasses import dataclass, field
from typing import Any

from devtools import Failure, Json
from tabs import Browser

MAX_DEPTH = 200
MAX_FRAMES = 20
MAX_FACT_CHARS = 200

STATES = ("checked", "selected", "expanded", "pressed", "disabled", "required", "focused", "url")
UNSEEN = {"InlineTextBox", "ListMarker"}
INLINE = {"StaticText", "link", "image", "strong", "emphasis", "code", "mark", "time", "none"}
INLINE |= {"subscript", "superscript", "Abbr", "LabelText", "cell", "columnheader", "rowheader"}
FIELDS = {"textbox", "searchbox", "combobox", "spinbutton"}


@dataclass
class Node:
    role: str
    name: str
    number: int | None  # Chromium's, for the DOM node.
    facts: dict[str, Any]
    children: list["Node"] = field(default_factory=list)


class PageView:
    def __init__(self, browser: Browser) -> None:
        self.browser = browser
        self.frames = 0
        self.partial = False
        self.focused = ""
        self.lines: list[str] = []
        root = self.read_frame({}, 0)
        if self.partial:
            browser.notes.append(
                f"The text leaves out what is past {MAX_FRAMES} frames or {MAX_DEPTH} levels deep."
            )
        self.list_node(root, 0, "")
        self.tree = "\n".join(self.lines)
        self.text = re.sub(r"\n\s*\n", "\n\n", markdown(root)).strip()

    def read_frame(self, which: Json, depth: int) -> Node:
        self.frames += 1
        nodes = self.browser.call("Accessibility.getFullAXTree", **which)["nodes"]
        return self.read_node({node["nodeId"]: node for node in nodes}, nodes[0], depth)

    def read_node(self, nodes: dict[str, Json], raw: Json, depth: int) -> Node:
        facts = {each["name"]: each["value"].get("value") for each in raw.get("properties", [])}
        facts["value"] = str(raw.get("value", {}).get("value", ""))
        role = "none" if raw["ignored"] else raw["role"]["value"]
        node = Node(role, raw.get("name", {}).get("value", ""), raw.get("backendDOMNodeId"), facts)
        self.partial |= depth >= MAX_DEPTH or (role == "Iframe" and self.frames >= MAX_FRAMES)
        if depth < MAX_DEPTH and role != "StaticText":
            children = (nodes[each] for each in raw.get("childIds", []) if each in nodes)
            node.children = [self.read_node(nodes, child, depth + 1) for child in children]
        if role == "Iframe" and self.frames < MAX_FRAMES and depth < MAX_DEPTH:
            with contextlib.suppress(Failure, KeyError):  # It may be gone, or not loaded yet.
                owner = self.browser.call("DOM.describeNode", backendNodeId=node.number)["node"]
                node.children = [self.read_frame({"frameId": owner["frameId"]}, depth + 1)]
        return node

    def list_node(self, node: Node, indent: int, said: str) -> None:
        """`said` is what the line above has shown, which its text need not repeat."""
        if node.role in UNSEEN or (node.role == "StaticText" and node.name.strip() in said):
            return
        is_wrapper = node.role == "generic" and not node.name and not node.facts.get("focusable")
        has_text = any(child.role == "StaticText" for child in node.children)
        if node.role != "none" and (has_text or not is_wrapper):
            bid = (
                self.browser.id_of(node.number) if node.number and node.role != "StaticText" else ""
            )
            words = [f"[{bid}]"] * bool(bid) + ["text" if node.role == "StaticText" else node.role]
            words += [repr(node.name.strip())] * bool(node.name)
            words += [f"value={brief(node.facts['value'])!r}"] * bool(node.facts["value"])
            for name in STATES:
                if (fact := node.facts.get(name)) not in (None, False, "", "false"):
                    words.append(name if fact in (True, "true") else f"{name}={brief(fact)!r}")
            self.lines.append("  " * indent + " ".join(words))
            self.focused = bid if node.facts.get("focused") else self.focused
            indent, said = indent + 1, node.name if indent else ""
        for child in node.children if node.role not in FIELDS - {"combobox"} else ():
            self.list_node(child, indent, said)


def brief(fact: object) -> str:
    """The mark keeps a cut address or value from passing for a whole one."""
    text = str(fact)
    return text if len(text) <= MAX_FACT_CHARS else f"{text[:MAX_FACT_CHARS]}...[cut]"


def markdown(node: Node) -> str:
    if node.role in ("StaticText", "LineBreak"):
        return node.name
    if node.role in UNSEEN:
        return ""
    if node.role in FIELDS:
        return f"[{node.facts['value']}]"
    parts = [markdown(child) for child in node.children]
    text = "".join(parts)
    line = " ".join(text.split()) if node.role in ("heading", "link", "button") else ""
    match node.role:
        case "heading":
            return f"\n\n{'#' * int(node.facts.get('level') or 1)} {line}\n\n"
        case "link":
            return f"[{line or node.name}]({brief(node.facts.get('url') or '')})"
        case "button":
            return f"[{line or node.name}]"
        case "image":
            return f"![{node.name}]" if node.name else ""
        case "listitem":
            return f"\n- {text.strip()}"
        case "row":
            return "\n| " + " | ".join(" ".join(part.split()) for part in parts) + " |"
    return text if node.role in INLINE or not text else f"\n\n{text}\n\n"


def window(text: str, position: float, size: int) -> str:
    """At most `size` characters, from about where the page is scrolled to (0 to 1)."""
    if len(text) <= size:
        return text
    start = max(0, min(int(len(text) * position) - size // 10, len(text) - size))
    below = len(text) - start - size
    head = f"[{start} characters above: scroll up]\n" if start else ""
    tail = f"\n[{below} characters below: scroll down]" if below else ""
    return head + text[start : start + size] + tail

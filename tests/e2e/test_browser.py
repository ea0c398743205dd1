"""The lasting browser, with real Chromium, on pages served inside the box."""

import base64
import json
import re

import pytest

from tests.support import web
from tests.support.build import CUBBY, Cubby
from tests.support.service import eventually
from tests.support.tool_box import ToolBox

SITE = "http://localhost:8123"
HEAD = "<!doctype html><meta charset=utf-8>"
SAY = "<p id=out></p><script>const say = text => out.append(text + ';')</script>"
PAGES = {
    "index.html": """<title>首页</title><h1>Welcome</h1><p>Some <b>bold</b> text.</p>
        <ul><li><a href=form.html>Form</a><li><a href=long.html target=_blank>Long</a></ul>
        <table><tr><th>k<th>v<tr><td>a<td>1</table><p hidden>unseen</p>
        <iframe srcdoc="<button onclick='this.innerText=`Pressed`'>Framed</button>"></iframe>""",
    "form.html": """<form action=index.html><label>Name <input name=n value=old></label>
        <label>Note <textarea name=t>gone</textarea></label>
        <label>Size <select name=s><option>S<option value=l>Large</select></label>
        <label><input type=checkbox name=c>Agree</label></form>""",
    "mouse.html": SAY
    + """<p style=height:50px></p>
        <button ondblclick="say('double')" onmouseenter="innerText='Hovered'"
        oncontextmenu="say('right ' + event.shiftKey)">Target</button>
        <button onclick="alert('Sure?'); fetch('index.html').then(r => say(r.status))">Ask</button>
        <h2 draggable=true ondragstart="event.dataTransfer.setData('text', 'cargo')">From</h2>
        <h2 ondragover="event.preventDefault()"
            ondrop="say(event.dataTransfer.getData('text'))">To</h2>
        <input type=file aria-label=File onchange="files[0].text().then(say)">
        <div style=position:relative><button>Under</button>
        <div style="position:absolute;inset:0"></div></div>""",
    "values.html": """<pre>if a:\n\n    b</pre><input aria-label=Word value=false>
        <input type=range aria-label=Level min=0 max=1 value=1>
        <input type=number aria-label=Count>
        <select aria-label=Pick><option>a<option>b<option disabled>c</select>
        <button onclick="innerText = prompt('Who?', 'nobody')">Ask</button>
        <button onclick="while (true);">Hang</button>""",
    "long.html": "".join(f"<p>Paragraph number {n}.</p>" for n in range(1500)),
}

HALTING_SERVER = """
import http.server, threading
go_on = threading.Event()
class Halting(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.1 200 OK\\nContent-Type: application/zip\\n")
        self.wfile.write(b"Content-Length: 8192\\n\\n" + bytes(4096))
        if "slow" in self.path and go_on.wait():
            self.wfile.write(bytes(4096))
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8125), Halting)
threading.Thread(target=server.serve_forever, daemon=True).start()
"""


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with ToolBox(Cubby(CUBBY, tmp_path_factory.mktemp("browser"))) as box:
        for name, text in PAGES.items():
            assert box.call("write", path=name, content=HEAD + text)["ok"]
        box.shell("python3 -m http.server -b 127.0.0.1 8123 >/dev/null 2>&1 &")
        assert box.shell("until curl -so /dev/null localhost:8123; do sleep 0.05; done")["ok"]
        yield box


def browse(box, *actions, screenshot=False, **arguments):
    page = box.call("browser", actions="\r\n".join(actions), screenshot=screenshot, **arguments)
    assert page["ok"], page
    return page


def bid(page, role, name):
    return re.search(rf"\[(\d+)\] {role} '{name}'", page["tree"])[1]


def test_a_page_comes_as_text_tree_and_screenshot(box):
    page = browse(box, f"goto('{SITE}/')", screenshot=True, include_dom=True)
    assert (page["url"], page["title"]) == (f"{SITE}/", "首页")
    assert (page["tabs"], page["active_tab"]) == ([f"{SITE}/"], 0)
    assert page["last_action"] == f"goto('{SITE}/')"
    assert page["content"].startswith(f"# Welcome\n\nSome bold text.\n\n- [Form]({SITE}/form.html)")
    assert "| a | 1 |" in page["content"] and "unseen" not in page["content"] + page["tree"]
    assert "<b>bold</b>" in page["dom"]
    assert base64.b64decode(page["images"][0]["data"]).startswith(b"\x89PNG")
    assert "[Pressed]" in browse(box, f"click({bid(page, 'button', 'Framed')})")["content"]


def test_links_history_and_new_tabs(box):
    page = browse(box, f"goto('{SITE}/')")
    stale = bid(page, "link", "Form")
    assert browse(box, f"click('{stale}')")["url"] == f"{SITE}/form.html"
    assert "no element with the id" in box.call("browser", actions=f"click('{stale}')")["error"]
    assert browse(box, "go_back()")["url"] == f"{SITE}/"
    assert browse(box, "go_forward()", "noop(10)")["url"] == f"{SITE}/form.html"
    page = browse(box, f"click('{bid(browse(box, 'go_back()'), 'link', 'Long')}')")
    assert (page["tabs"], page["active_tab"]) == ([f"{SITE}/", f"{SITE}/long.html"], 1)
    assert "number 0." in page["content"] and "characters below" in page["content"]
    assert "number 1499." in browse(box, "scroll(0, 1000000)")["content"]
    assert browse(box, "go_back()")["tabs"] == [f"{SITE}/"]


def test_a_form_is_filled_and_sent(box):
    page = browse(box, f"goto('{SITE}/form.html')")
    name, note = bid(page, "textbox", "Name"), bid(page, "textbox", "Note")
    page = browse(
        box,
        f"""fill('{name}', "中'); x")""",
        f"clear('{note}')",
        f"press('{note}', 'Shift+a')",
        f"select_option('{bid(page, 'combobox', 'Size')}', 'Large')",
        f"click('{bid(page, 'checkbox', 'Agree')}')",
        f"focus('{note}')",
    )
    assert page["focused"] == note and "'Agree' checked" in page["tree"]
    page = browse(box, f"press('{name}', 'Enter')")
    assert page["url"] == f"{SITE}/index.html?n=%E4%B8%AD%27%29%3B+x&t=A&s=l&c=on"


def test_the_mouse_dialogs_and_uploads(box):
    box.exec("printf uploaded > 文件.txt")
    page = browse(box, f"goto('{SITE}/mouse.html')")
    target, under = bid(page, "button", "Target"), bid(page, "button", "Under")
    assert "[Hovered]" in browse(box, f"hover('{target}')")["content"]
    page = browse(
        box,
        f"dblclick('{target}')",
        f"click('{target}', button='right', modifiers=['Shift'])",
        f"click('{bid(page, 'button', 'Ask')}')",
        f"drag_and_drop('{bid(page, 'heading', 'From')}', '{bid(page, 'heading', 'To')}')",
        f"upload_file('{bid(page, 'button', 'File')}', '文件.txt')",
    )
    assert "A dialog was accepted: Sure?" in page["notice"]
    eventually(lambda: browse(box, "noop(10)")["content"].count(";") == 5)
    said = browse(box, "")["content"].split(";")[:5]
    assert sorted(said) == ["200", "cargo", "double", "right true", "uploaded"]
    assert "covered by a <div>" in box.call("browser", actions=f"click('{under}')")["error"]


def test_a_failed_call_is_an_observation(box):
    browse(box, f"goto('{SITE}/')")
    for text in ("open('x')", "goto(__import__('os').getcwd())", "goto()", "go_back(); noop()"):
        page = box.call("browser", actions=f"goto('{SITE}/form.html')\n{text}", screenshot=False)
        assert not page["ok"] and text in page["error"] and page["url"] == f"{SITE}/"
    page = box.call("browser", actions=f"goto('http://localhost:8124')\ngoto('{SITE}/')")
    assert "ERR_CONNECTION_REFUSED" in page["error"] and "8124" in page["last_action"]


def test_values_indentation_and_prompts_come_through(box):
    page = browse(box, f"goto('{SITE}/values.html')")
    assert page["content"].startswith("if a:\n\n    b\n")
    assert "'Word' value='false'" in page["tree"] and "'Level' value='1'" in page["tree"]
    assert "[nobody]" in browse(box, f"click({bid(page, 'button', 'Ask')})")["content"]


def test_a_value_that_a_field_would_drop_is_refused(box):
    page = browse(box, f"goto('{SITE}/values.html')")
    count, pick = bid(page, "spinbutton", "Count"), bid(page, "combobox", "Pick")
    for call, cause in [
        (f"fill({count}, 'many')", "takes a number"),
        (f"select_option({pick}, 'c')", "disabled"),
        (f"select_option({pick}, ['a', 'b'])", "one option"),
    ]:
        assert cause in box.call("browser", actions=call, screenshot=False)["error"]
    assert "'Count' value='7'" in browse(box, f"clear({count})", f"fill({count}, 7)")["tree"]


def test_a_download_replaces_no_file(box):
    for text, name in [("first", "报告.csv"), ("second", "报告 (1).csv")]:
        box.exec(f"printf {text} > 报告.csv")
        page = browse(box, f"goto('{SITE}/报告.csv?{text}')")
        assert page["notice"] == f"Downloaded /workspace/downloads/{name}."
    assert box.exec("cat downloads/报告.csv downloads/报告?*.csv")["stdout"] == "firstsecond"


def test_a_download_gets_its_name_only_when_whole_and_a_broken_one_is_reported(box):
    box.python(HALTING_SERVER)
    page = browse(box, "goto('http://localhost:8125/broken.bin')")
    assert page["notice"] == "The download of broken.bin failed."
    page = browse(box, "goto('http://localhost:8125/slow.bin')")
    assert page["notice"] == "slow.bin is still downloading."
    assert not box.exec("ls downloads/*.bin")["ok"]
    box.python("go_on.set()")
    eventually(lambda: box.exec("cat downloads/*.bin | wc -c")["stdout"] == "8192\n")
    assert browse(box, "")["notice"] == "Downloaded /workspace/downloads/slow.bin."


def test_a_bad_value_costs_only_its_call(box):
    browse(box, f"goto('{SITE}/')")
    for text in ("scroll(1e999, 0)", f"scroll({10**400}, 0)", "goto(b'x')", "noop('a')"):
        page = box.call("browser", actions=text, screenshot=False)
        assert not page["ok"] and page["url"] == f"{SITE}/", page
    page = box.call("browser", actions=f"goto('{SITE}/form.html')\nnoop('5')", screenshot=False)
    assert "wait_ms must be a number" in page["error"] and page["url"] == f"{SITE}/"
    assert "no scheme" in box.call("browser", actions="goto('localhost:8123')")["error"]


@pytest.mark.parametrize("stall", ["server", "script"])
def test_a_timeout_stops_the_page_and_the_browser_lives(box, stall):
    box.python("import socket; silent = socket.create_server(('127.0.0.1', 0))")
    port = box.python("silent.getsockname()[1]")["content"].strip()
    hang = bid(browse(box, f"goto('{SITE}/values.html')"), "button", "Hang")
    call = f"goto('http://localhost:{port}')" if stall == "server" else f"click({hang})"
    page = box.call("browser", actions=call, timeout_sec=2, screenshot=False)
    assert (page["error"], page["last_action"]) == ("it was interrupted", call)
    assert "timed out after 2 s" in page["notice"]
    page = browse(box, "")
    assert "notice" not in page and bid(page, "button", "Hang") == hang


def test_a_browser_that_died_is_started_again_and_says_what_was_lost(box):
    browse(box, f"goto('{SITE}/')")
    box.exec(
        "driver=$(pgrep -of '[-]Iuc'); pkill -KILL -f '[r]emote-debugging-pipe'\n"
        "while kill -0 $driver; do sleep 0.02; done"
    )
    page = browse(box, "")
    assert page["url"] == "about:blank" and "pages and cookies are lost" in page["notice"]


def test_a_box_without_chromium_names_the_package(cubby):
    with ToolBox(cubby, "--env", "PATH=/workspace") as box:
        box.exec("/bin/ln -s /usr/bin/python3 /bin/sh .")
        assert "install the package chromium" in box.call("browser", actions="")["error"]


def test_it_is_under_the_boxs_network_rule(ordinary_cubby):
    certificate = web.make_certificate(ordinary_cubby.home)
    with web.serve(certificate=certificate, demands="key") as site, web.serve() as closed:
        rule = {"match_hosts": [site.address]}
        rule["headers"] = [{"name": "Authorization", "value": "key"}]
        rules = ordinary_cubby.home / "rules.json"
        rules.write_text(json.dumps({"rules": [rule]}))
        rules.chmod(0o600)
        ordinary_cubby.give(rules, certificate)
        flags = ["--network", "public", "--allow-private", site.address]
        flags += ["--network-rules", rules, "--extra-roots", certificate]
        with ToolBox(ordinary_cubby, *flags) as box:
            assert browse(box, f"goto('{site.url}')")["content"] == "hello"
            assert "Cubby blocked" in browse(box, f"goto('{closed.url}')")["content"]
        assert closed.seen == []

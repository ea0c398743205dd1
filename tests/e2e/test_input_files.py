"""Each file that users write gives the same result with a BOM, CRLF and blank lines."""

import json
import re
import subprocess
import sys
import zipfile

import pytest

from tests.support import web
from tests.support.build import BUILD, ROOT
from tests.support.chat import OUTPUT, box_output, running, script, shell
from tests.support.model_server import ModelServer, in_order
from tests.support.service import Service

AGENT = BUILD / "lib/cubby-agent.so"
WAYS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank": lambda text: "\n" + text.replace("\n", "\n\n") + " \n",
    "all": lambda text: WAYS["bom"](WAYS["crlf"](WAYS["blank"](text))),
}


@pytest.fixture(params=WAYS)
def spell(request):
    return WAYS[request.param]


@pytest.fixture
def save(cubby, spell):
    """Writes a text, or a value as JSON, to a private file."""

    def write(name, content):
        path = cubby.home / name
        text = content if isinstance(content, str) else json.dumps(content, indent=1) + "\n"
        path.write_bytes(spell(text).encode())
        path.chmod(0o600)
        return path

    return write


def test_a_scenario(cubby, save):
    def scenario(name, answer):
        step = {"say": "Hi", "model": ["One.\nTwo."], "expect": {"answer": answer}}
        return save(name, {"version": 1, "steps": [step]})

    files = scenario("right.json", "One.\nTwo."), scenario("wrong.json", "One.")
    printed = cubby.run("test", *files, check=False).stdout
    assert re.search(r"ok +\S*right.json", printed)
    assert printed.endswith("1 passed, 1 failed\n")


def test_a_script_and_a_file_beside_it(cubby, save):
    save("words.txt", "你好\n")
    replies = ["<${{files.words}}>"]
    path = save("script.json", {"version": 1, "files": {"words": "words.txt"}, "replies": replies})
    assert cubby.run("chat", "--script", path, "Hi").stdout.split() in (
        ["<你好", ">"],
        ["<", "你好", ">"],
    )


@pytest.mark.plain_only("a sanitizer's libraries are slow to pack; test_package covers the code")
def test_a_manifest(cubby, save):
    original = ROOT / "tests/plugins/probe/manifest.json"
    manifest = save("manifest.json", original.read_text())
    cubby.run("pack", "--manifest", manifest, "-o", "p.lbpkg", BUILD / "tests/probe.so")
    with zipfile.ZipFile(cubby.home / "p.lbpkg") as package:
        assert json.loads(package.read("manifest.json")) == json.loads(original.read_text())


def test_lines_piped_to_a_chat(cubby, spell):
    (cubby.home / "a.txt").write_text("inside")
    flags = script(cubby, shell("cat ${{attachments.0.path}}"), OUTPUT, "Two.")
    lines = spell("/attach a.txt\nfirst\nsecond\n/quit\nthird\n")
    assert cubby.run("chat", *flags, input=lines).stdout == "[inside]\nTwo.\n"


def test_settings_and_a_key_that_come_from_files(cubby, spell):
    prompt = json.dumps([{"role": "system", "content": "Be brief."}], indent=1)
    settings = {"prompt": prompt, "date-grounding": "false", "box-enabled": "false"}
    flags = [f"--set={key}={spell(text + chr(10))}" for key, text in settings.items()]
    with ModelServer(in_order("Yes.")) as server:
        env = {"OPENAI_API_KEY": spell("sk-test\n")}
        cubby.run("chat", "--model-url", server.url, "--model=m", *flags, "Hi", env=env)
    system, message = server.requests[0]["messages"]
    assert system["content"].startswith("Be brief.\n\nTags") and message["content"] == "Hi"
    assert server.headers[0]["authorization"] == "Bearer sk-test"


def test_the_services_token_file_for_it_and_its_clients(cubby, spell, save):
    service = Service(cubby, env={"CUBBY_TOKEN": ""})
    service.state.mkdir()
    save("state/token", service.token + "\n")
    with service:
        assert service.request("GET", "/metrics")[0] == 200
        cubby.run(
            "box", "ls", "--box", service.url, env={"CUBBY_TOKEN": spell(service.token + "\n")}
        )


@pytest.mark.parametrize("whose", ["host", "plugin"])
def test_a_token_between_a_host_and_a_plugin(cubby, spell, whose):
    def env(side):
        return {"CUBBY_TOKEN": spell("a-token\n") if side == whose else "a-token"}

    flags = [*script(cubby, "Hello."), "--listen", "127.0.0.1:0", "Hi"]
    with running(cubby, *flags, env=env("host")) as host:
        url = re.search(r"ws://\S+", host.stderr.readline())[0]
        with cubby.start("run", AGENT, "--host", url, env=env("plugin")) as plugin:
            try:
                assert host.communicate(timeout=30)[0] == "Hello.\n"
            finally:
                plugin.kill()


def test_network_rules_and_extra_roots(cubby, save):
    certificate = web.make_certificate(cubby.home)
    pem = re.search(r"-+BEGIN CERTIFICATE.*END CERTIFICATE-+", certificate.read_text(), re.S)[0]

    # PEM allows no blank line within a certificate.
    roots = save("roots.pem", pem.replace("\n", "\0") + "\n")
    newline = b"\r\n" if b"\r" in roots.read_bytes() else b"\n"
    roots.write_bytes(roots.read_bytes().replace(b"\0", newline))
    with web.serve(certificate=certificate) as site:
        rule = {"match_hosts": [site.address], "headers": [{"name": "Authorization", "value": "k"}]}
        flags = ["--network=public", "--allow-private", site.address, "--extra-roots", roots]
        flags += ["--network-rules", save("rules.json", {"format": 1, "rules": [rule]})]
        assert box_output(cubby, f"curl -sS {site.url}", flags) == "hello"
    assert site.seen == [("/", "k")]


def test_the_demos_table(cubby, save):
    def report(folder):
        command = [sys.executable, "-B", ROOT / "tools/demo/analyse.py", "sales.csv", cubby.home]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return [(cubby.home / name).read_text() for name in ("report.md", "chart.svg")]

    save("sales.csv", (ROOT / "tools/demo/sales.csv").read_text())
    assert report(cubby.home) == report(ROOT / "tools/demo")

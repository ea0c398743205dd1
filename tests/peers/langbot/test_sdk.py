"""Plugins that reach LangBot through `cubby run`, and one made by `cubby new`."""

import shutil

import pytest

from tests.peers.langbot.application import until
from tests.peers.langbot.models import script
from tests.peers.langbot.platforms import HttpBot
from tests.support.new_plugin import build_new, install
from tests.support.probe import connected

DEBUG_URL = "ws://127.0.0.1:5401/plugin/debug/ws"
RUNNER = "plugin:tests/greeter/default"


@pytest.fixture(scope="module")
def greeter(tmp_path_factory):
    """An installed `cubby`, and the .so of a new plugin built against it."""
    cubby = install(tmp_path_factory.mktemp("author"))
    yield cubby, build_new(cubby, "greeter") / "build/greeter.so"
    shutil.rmtree(cubby.home)


@pytest.fixture
def greeter_chat(langbot, website, add_model):
    def start(*replies):
        until(lambda: langbot.runner_form(RUNNER), "the runner to be offered")
        pipeline = langbot.add_pipeline(RUNNER, {"model": add_model(script(*replies))})
        return HttpBot(langbot, website, pipeline).chat()

    return start


def test_a_plugin_answers_over_the_debug_websocket(langbot, greeter, greeter_chat):
    cubby, plugin = greeter
    key = {"CUBBY_TOKEN": langbot.api("GET", "plugins/debug-info")["plugin_debug_key"]}
    with connected(cubby, DEBUG_URL, plugin=plugin, env=key):
        assert greeter_chat("你好！").ask("Hello").text == "你好！"
    until(lambda: langbot.runner_form(RUNNER) is None, "the runner to leave")

    refused = cubby.run("run", plugin, "--host", DEBUG_URL, env={"CUBBY_TOKEN": "x"}, check=False)
    assert refused.returncode == 1 and "check CUBBY_TOKEN" in refused.stderr


def test_a_new_plugin_is_packed_uploaded_and_answers(langbot, greeter, greeter_chat):
    cubby, plugin = greeter
    cubby.run("pack", plugin, "-o", "greeter.lbpkg")
    assert langbot.upload(cubby.home / "greeter.lbpkg") == RUNNER
    assert greeter_chat("Packed.").ask("Hello").text == "Packed."
    langbot.uninstall("tests/greeter")

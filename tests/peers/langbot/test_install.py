"""Each way of getting the package into LangBot, and what the operator sees if it cannot run."""

import hashlib
import json
import platform
import zipfile

from tests.peers.langbot.application import MANIFEST, PLUGIN, URL
from tests.peers.langbot.models import script


def test_an_uploaded_package_offers_its_settings_in_both_languages(langbot, runner):
    form = {field["name"]: field for field in langbot.runner_form(runner)}
    for setting in MANIFEST["runner"]["config"]:
        shown = form[setting["name"]]
        assert shown.get("default") == setting.get("default")
        assert shown["label"]["en_US"] and shown["label"]["zh_Hans"]
    assert langbot.http.get(f"/api/v1/plugins/{PLUGIN}/icon").text.startswith("<svg")


def test_the_worker_uses_the_packages_own_libraries(worker):
    mapped = [line for line in (worker.proc / "maps").read_text().splitlines() if "/lib" in line]
    for name in ("libwebsockets", "libjson-c"):
        found = [line for line in mapped if name in line]
        assert found and all("/artifacts/" in line for line in found)


def test_it_installs_from_the_marketplace(langbot, runner, package, website, http_bot):
    langbot.uninstall(PLUGIN)
    assert langbot.runner_form(runner) is None

    market, version = "/api/v1/marketplace/plugins", MANIFEST["version"]
    versions = {"code": 0, "data": {"versions": [{"version": version}]}}
    website.pages[f"{market}/{PLUGIN}/versions"] = json.dumps(versions).encode()
    website.pages[f"{market}/download/{PLUGIN}/{version}"] = package.read_bytes()
    wanted = {"plugin_author": MANIFEST["author"], "plugin_name": MANIFEST["name"]}
    langbot.finish(langbot.api("POST", "plugins/install/marketplace", wanted))

    assert langbot.api("GET", f"plugins/{PLUGIN}")["plugin"]["install_source"] == "marketplace"
    assert http_bot(script("Hello.")).chat().ask("Hi").text == "Hello."


def install(cubby, package, key, url=URL):
    return cubby.run(
        "install", package, "--langbot", url, env={"LANGBOT_API_KEY": key}, check=False
    )


def test_cubby_install_names_a_wrong_key_or_address(langbot, cubby, package, website):
    assert "refused the key" in install(cubby, package, "wrong").stderr
    assert "not from LangBot's API" in install(cubby, package, "key", website.url).stderr


def rebuilt_for(package, target, architecture, machine):
    """A consistent package for another architecture, but for the instructions in it."""
    with zipfile.ZipFile(package) as source, zipfile.ZipFile(target, "w") as copy:
        index = json.loads(source.read("cubby-package.json")) | {"architecture": architecture}
        for name in index["files"]:
            content = source.read(name)
            if name.startswith("lib/"):
                content = content[:18] + machine.to_bytes(2, "little") + content[20:]
            index["files"][name] = hashlib.sha256(content).hexdigest()
            copy.writestr(name, content)
        copy.writestr("cubby-package.json", json.dumps(index))
    return target


def test_a_wrong_architecture_is_explained_and_cubby_install_mends_it(
    langbot, cubby, package, tmp_path, http_bot
):
    chat = http_bot(script("Mended.")).chat()
    wrong = rebuilt_for(package, tmp_path / "wrong.lbpkg", "s390x", 22)
    try:
        refused = install(cubby, wrong, langbot.api_key)
        chat.ask("Hi")
    finally:
        mended = install(cubby, package, langbot.api_key, f"{URL}/")
    reason = f"for Linux on s390x, but LangBot's plugin runtime is on Linux on {platform.machine()}"
    assert refused.returncode == 1 and reason in refused.stderr
    assert reason in langbot.plugin_log()
    assert reason in chat.runs()[0]["status_reason"]
    assert mended.returncode == 0, mended.stderr
    assert chat.ask("Hi").text == "Mended."

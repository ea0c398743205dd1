"""The installed SDK: `cubby new`, then building, testing and packing outside this checkout."""

import pytest

from tests.support.build import ROOT
from tests.support.new_plugin import build_new, install, shell


@pytest.mark.plain_only("only the plain build is installed")
def test_a_new_plugin_builds_passes_its_scenario_and_packs(tmp_path):
    cubby = install(tmp_path)
    prefix = cubby.program.parents[1]
    folder = build_new(cubby, "greeter")
    assert not shell(
        'grep -rlF "$ROOT" lib/cmake lib/pkgconfig include || true', prefix, ROOT=ROOT
    ), "the installation refers to the checkout"

    tested = cubby.run("test", "--encoding", "both", "scenario.json", cwd=folder)
    assert "2 passed, 0 failed" in tested.stdout
    cubby.run("pack", "build/greeter.so", "-o", "greeter.lbpkg", cwd=folder)
    assert "greeter" in cubby.run("verify", "greeter.lbpkg", cwd=folder).stdout

    names = shell("nm -g --defined-only --format=just-symbols lib/libcubby-sdk.a", prefix).split()
    assert names and all(name.startswith("cubby_") for name in names)
    exported = shell("nm -D --defined-only --format=just-symbols build/greeter.so", folder)
    assert exported.split() == ["cubby_plugin_entry"]
    assert "Library rpath: [$ORIGIN]" in shell("readelf -d build/greeter.so", folder)

    # An edit of the manifest alone reaches the .so.
    shell("sed -i 's/one sentence/two sentences/' manifest.json && cmake --build build", folder)
    assert b"two sentences" in (folder / "build/greeter.so").read_bytes()

    # The manual's command for pkg-config builds the same plugin.
    manual = (ROOT / "docs/sdk.md").read_text()
    command = next(block for block in manual.split("```") if "pkg-config --cflags" in block)
    (folder / "build/greeter.so").unlink()
    shell(command.removeprefix("sh"), folder, PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
    assert "1 passed, 0 failed" in cubby.run("test", "scenario.json", cwd=folder).stdout


def test_each_public_header_stands_alone_in_plain_c11(tmp_path):
    script = """for header in "$INCLUDE"/cubby/*.h; do
        cc -std=c11 -Wall -Wextra -Werror -fsyntax-only -I"$INCLUDE" -x c "$header"; echo "$header"
    done"""
    assert "plugin.h" in shell(script, tmp_path, INCLUDE=ROOT / "sdk/include")


def test_new_refuses_a_bad_name_and_a_folder_that_exists(cubby):
    for name, cause in [("../up", "ASCII letters"), ("箱", "ASCII letters"), ("test", "reserves")]:
        refused = cubby.run("new", name, check=False)
        assert refused.returncode == 2 and cause in refused.stderr
    (cubby.home / "mine").mkdir()
    refused = cubby.run("new", "mine", check=False)
    assert refused.returncode == 1 and "mine: File exists" in refused.stderr
    assert [path.name for path in cubby.home.rglob("*")] == ["mine"]

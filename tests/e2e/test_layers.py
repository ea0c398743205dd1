"""tools/layers, which holds each folder to what it may include."""

import subprocess

import pytest

from tests.support.build import ROOT

pytestmark = pytest.mark.plain_only("it runs no C")


def check(folder, path, line):
    (folder / path).parent.mkdir(parents=True)
    (folder / path).write_text(f"#include <stdio.h>\n{line}\n")
    done = subprocess.run([ROOT / "tools/layers", path], cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("box/files/a.c", "box/files/a.h"),
        ("box/files/a.c", "box/engine/engine.h"),
        ("box/engine/deeper/a.c", "box/engine/internal.h"),
        ("box/service/a.c", "box/api/a.h"),
        ("box/doors/new/a.c", "box/doors/new/deeper/a.h"),
        ("tools/bot/platforms/new/a.c", "tools/host/a.h"),
        ("tests/unit/a.c", "box/engine/internal.h"),
    ],
)
def test_a_folder_may_use_itself_and_what_lies_below(tmp_path, path, header):
    assert check(tmp_path, path, f'#include "{header}"') == (0, "")


@pytest.mark.parametrize("form", ['#include "{}"', "  #  include<{}>"])
@pytest.mark.parametrize(
    ("folder", "header"),
    [
        pytest.param("box/engine", "box/service/door.h", id="a layer above"),
        pytest.param("box/api", "box/service/door.h", id="a later folder of its row"),
        pytest.param("plugin", "sdk/core/file.h", id="a private header of the SDK"),
        pytest.param("box/files", "box/engine/internal.h", id="a private header of the engine"),
        pytest.param("box/doors/mcp", "box/doors/langbot/a.h", id="another door"),
        pytest.param("box/service", "box/doors/mcp/a.h", id="a door from the service"),
        pytest.param("tools/bot/platforms/a", "tools/bot/platforms/b/b.h", id="another platform"),
        pytest.param("box/files", "box/files/../engine/internal.h", id="a way round"),
        pytest.param("box/files", "box/unknown/a.h", id="an unknown folder"),
    ],
)
def test_a_forbidden_include_is_named_with_its_line(tmp_path, folder, header, form):
    fault = f"{folder}/a.c:2: {folder} may not use {header}; see tools/layers\n"
    assert check(tmp_path, f"{folder}/a.c", form.format(header)) == (1, fault)


def test_a_file_in_an_unknown_folder_is_refused(tmp_path):
    fault = "box/unknown/a.c: its folder is in no row of tools/layers\n"
    assert check(tmp_path, "box/unknown/a.c", "") == (1, fault)

"""What the last release's SDK made works in today's `cubby`."""

from tests.support.build import Cubby
from tests.support.chat import turn
from tests.support.new_plugin import build_new
from tests.support.released import released


def test_a_plugin_of_the_last_release_passes_its_scenario_and_its_package_installs(cubby):
    old = Cubby(released() / "prefix/bin/cubby", cubby.home)
    folder = build_new(old, "greeter")
    assert str(released()) in (folder / "build/CMakeCache.txt").read_text()

    tested = cubby.run("test", "--encoding", "both", "scenario.json", cwd=folder)
    assert "2 passed, 0 failed" in tested.stdout

    old.run("pack", cwd=folder)
    cubby.run("install", folder / "greeter.lbpkg")
    assert turn(cubby, "Hello.", flags=["--plugin", "greeter"]).stdout == "Hello.\n"

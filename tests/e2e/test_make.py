"""The manual builds with CMake's default generator, which is Make; `tools/dev` uses Ninja."""

from tests.support.build import ROOT
from tests.support.new_plugin import shell


def test_make_has_a_rule_for_everything_and_makes_the_init_before_the_engine(tmp_path):
    """With --touch, Make follows every dependency and compiles nothing."""
    shell('cmake -S "$ROOT" -B .', tmp_path, ROOT=ROOT)
    touched = shell("make --touch --no-silent VERBOSE=1", tmp_path).splitlines()
    engine = "touch box/CMakeFiles/cubby_box.dir/engine/program.c.o"
    assert touched.index("touch box/cubby-init") < touched.index(engine)
    assert "touch bin/cubby" in touched

    shell("touch -d tomorrow box/cubby-init", tmp_path)
    assert engine in shell("make --touch --no-silent VERBOSE=1 cubby_box", tmp_path).splitlines()

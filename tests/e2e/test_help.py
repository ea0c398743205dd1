"""What every command does alike."""

from tests.support.build import commands_of


def test_each_command_shows_its_usage_and_names_a_flag_that_it_lacks(cubby):
    names = commands_of(cubby)
    assert {"chat", "migrate", "serve"} <= set(names)
    for name in names:
        assert f"cubby {name}" in cubby.run(name, "--help").stdout
        refused = cubby.run(name, "--no-such-flag", check=False)
        assert refused.returncode == 2 and "--no-such-flag" in refused.stderr, name

"""What can be seen of schedules without a platform. tests/peers/bot has the rest."""

import pytest

from tests.support.chat import turn


def test_a_terminal_says_why_it_has_none(cubby):
    assert "`cubby bot` has them" in turn(cubby, say="/schedules").stdout


@pytest.mark.parametrize(
    ("section", "mistake"),
    [
        ("sometimes", "schedules takes on, off, or"),
        ("{max_per_chat: 0}", "write `schedules: off`"),
        ("{min_interval: 15}", "with its unit, such as 10m"),
        ("{max_per_persons: 3}", "Did you mean max_per_person?"),
    ],
)
def test_a_mistake_in_the_bots_file_is_named(cubby, section, mistake):
    file = cubby.home / "bot.yaml"
    file.write_text(f"schedules: {section}\n")
    refused = cubby.run("bot", "check", "--config", file, check=False)
    assert refused.returncode == 2 and "bot.yaml:1: " in refused.stderr
    assert mistake in refused.stderr

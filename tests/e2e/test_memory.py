"""What `cubby chat` remembers over a new conversation, a killed process and an upgrade."""

import json
import re

from tests.support.build import Cubby
from tests.support.chat import OUTPUT, delivered, export, running, script, shell, turn
from tests.support.model_server import ModelServer
from tests.support.released import released


def shown(cubby):
    """All that the model is sent for one more message, but the system's."""
    with ModelServer(lambda _body: "Yes.") as server:
        cubby.run("chat", "--model-url", server.url, "--model", "test", "And now?")
    return json.dumps(server.requests[0]["messages"][1:])


def test_a_new_conversation_keeps_the_notes_and_not_the_work(cubby):
    assert turn(cubby, say="/remember I prefer EUR").stdout == "Saved as note 1.\n"
    turn(cubby, shell("echo 1 > plum.txt"), export("plum.txt"), "Sent.")
    assert "plum.txt" in shown(cubby)
    cubby.run("chat", "/new")
    after = shown(cubby)
    assert "I prefer EUR" in after and "plum.txt" not in after
    assert turn(cubby, say="/forget 1").stdout == "Erased.\n"
    assert "I prefer EUR" not in shown(cubby)


def test_the_work_of_a_killed_process_is_remembered(cubby):
    replies = script(cubby, shell("echo $((6 * 7))-began"), shell("true"), shell("sleep 600"))
    with running(cubby, *replies, "Work") as chat:
        assert any("sleep 600" in line for line in chat.stderr)
        chat.kill()
    after = shown(cubby)
    assert "42-began" in after and "This turn was cut off" in after


def test_a_path_in_the_last_releases_history_still_leads_to_its_file(cubby):
    sales = cubby.home / "sales.csv"
    sales.write_text("old\n")
    turn(Cubby(released() / "build/bin/cubby", cubby.home), "Saved.", flags=["--attach", sales])
    [path] = set(re.findall(r"/workspace/(inbox/[\w-]+/sales\.csv)", shown(cubby)))
    sales.write_text("new\n")
    replies = shell(f"cat {path} inbox/sales.csv | xargs"), OUTPUT
    assert turn(cubby, *replies, flags=["--attach", sales]).stdout == "[old new\n]\n"
    turn(cubby, export(path), "Sent.")
    assert delivered(cubby) == {"sales.csv": b"old\n"}

"""The agent's own calls and cuts, as `cubby chat` shows them."""

import json

from tests.support.chat import OUTPUT, delivered, export, shell, turn
from tests.support.model_server import ModelServer, Reply, call


def test_an_export_is_one_question_and_a_refused_one_leaves_nothing(cubby):
    turn(cubby, shell("echo a > a.txt"), "Made.")
    replies = export("a.txt"), export("a.txt"), shell("ls -A | grep -e export -e a.txt")
    done = turn(cubby, *replies, OUTPUT, flags=["--confirm"], input="n\ny\ny\n")
    assert done.stdout.strip().endswith("[a.txt\n]")
    assert delivered(cubby) == {"a.txt": b"a\n"}


def test_following_next_offset_shows_every_line_at_a_low_limit(cubby):
    pages = []

    def answer(body):
        last = body["messages"][-1]
        if last["role"] != "tool":
            return Reply(calls=[call("exec", command="seq -f '%064g' 1200 > t.csv")])
        result = json.loads(last["content"])
        if "start_line" in result:
            pages.append(result["content"])
        offset = result.get("next_offset") if pages else 1
        return Reply(calls=[call("read", path="t.csv", offset=offset)]) if offset else "Read."

    with ModelServer(answer) as model:
        flags = "--model-url", model.url, "--model", "test", "--set", "max-tool-result-chars=9000"
        cubby.run("chat", *flags, "Read it")
    assert "\n".join(pages).split("\n") == [f"{number:064}" for number in range(1, 1201)]


def test_an_export_needs_no_python_in_the_box(cubby):
    tools = "mkdir bin; for name in ln mkdir rm; do ln -s $(command -v $name) bin; done"
    turn(cubby, shell(f"{tools}; echo a > a.txt"), "Made.")
    look = shell("command -v python3; echo a.* .cubby-export*")
    done = turn(cubby, export("a.txt"), look, OUTPUT, flags=["--env", "PATH=/workspace/bin"])
    assert done.stdout.strip() == "[a.txt .cubby-export*\n]"
    assert delivered(cubby) == {"a.txt": b"a\n"}

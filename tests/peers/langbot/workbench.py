"""What must hold of searches, the lasting tools and plots with any Box runtime, as in calls.py."""

from tests.peers.langbot.calls import command, results, together
from tests.peers.langbot.models import script


def long_lists_come_a_page_at_a_time(http_bot):
    make = "mkdir -p l; seq 300 | sed 's/$/,北京/' > l/a.csv; "
    make += "for n in $(seq 90); do touch l/销售-$n.log; done"
    search = {"pattern": "北京", "path": "/workspace/l"}
    model = script(
        together(
            command(make),
            ("grep", search),
            ("grep", search | {"offset": 201}),
            ("glob", {"pattern": "l/*.log"}),
        ),
        "Done.",
    )
    http_bot(model).chat().ask("Search")
    _, first, second, names = results(model)
    assert (first["total"], first["next_offset"]) == (300, 201)
    found = [(match["line"], match["content"]) for match in first["matches"] + second["matches"]]
    assert found == [(n, f"{n},北京") for n in range(1, 301)]
    assert set(names["matches"]) == {f"/workspace/l/销售-{n}.log" for n in range(1, 91)}


def the_shell_and_python_last_from_turn_to_turn(http_bot):
    bar = r"for n in $(seq 1500); do printf '\r\033[1m%d of 1500\033[0m' $n; done"
    model = script(
        together(("shell", {"command": "mkdir -p s; cd s; x=5"}), ("python", {"code": "n = 6"})),
        "Set.",
        together(
            ("write", {"path": "here.txt", "content": "7"}),
            ("python", {"code": "print(n * int(open('here.txt').read()), '行' * 9000)"}),
            ("shell", {"command": "read y; echo $x$y", "blocking": False, "wait_sec": 0}),
            ("shell", {"command": "6", "blocking": True}),
            ("shell", {"command": bar}),
            command(f"{bar}; {bar} >&2"),
        ),
        "Done.",
    )
    chat = http_bot(model).chat()
    chat.ask("Set them")
    chat.ask("Use them")
    _, cell, waiting, typed, in_shell, in_exec = results(model)[-6:]
    assert cell["content"] == f"42 {'行' * 9000}\n"
    assert waiting["status"] == "running" and typed["content"].endswith("56\n")
    assert in_shell["content"] == in_exec["stdout"] == in_exec["stderr"] == "1500 of 1500"


def a_plot_that_is_shown_becomes_a_file(http_bot):
    code = 'import matplotlib.pyplot as plt; plt.rc("font", family="SimHei"); '
    code += 'plt.plot([1, 2]); plt.title("销售"); plt.show()'
    # The stock runtime's `host` backend has the tests' own Python first on its PATH.
    model = script(
        together(
            command(f"/usr/bin/python3 -c '{code}'"), command("head -qc 4 plot.png | tail -c 3")
        ),
        "Done.",
    )
    http_bot(model).chat().ask("Plot")
    ran, kind = results(model)
    assert (ran["stderr"], kind["stdout"]) == ("[The plot is saved as /workspace/plot.png]", "PNG")


CHECKS = [
    long_lists_come_a_page_at_a_time,
    the_shell_and_python_last_from_turn_to_turn,
    a_plot_that_is_shown_becomes_a_file,
]

"""Output comes as a terminal would leave it, from the box's tools and from LangBot's filter."""

import random
import runpy

import pytest

from tests.support.build import CUBBY, ROOT, Cubby
from tests.support.tool_box import ToolBox

Screen = runpy.run_path(str(ROOT / "plugin/tools/langbot/screen.py"))["Screen"]

BAR = "".join(f"\r\033[32m{n:4}/1500\033[0m |{'█' * (n // 50):30}|" for n in range(1, 1501))
TWO_BARS = "a 0\nb 0\n" + "".join(f"\033[2A\033[2Ka {n}\n\033[2Kb {n}\n" for n in range(3000))
CASES = [
    (f"start\n{BAR}\nend\n", f"start\n1500/1500 |{'█' * 30}|\nend\n"),
    (TWO_BARS, "a 2999\nb 2999\n"),
    ("\router 1\n\rinner 1\033[A\router 2\n\rinner 2\033[A\n\n", "outer 2\ninner 2\n"),
    ("a long frame 0\ra long frame 1\rshort 2\r", "short 2"),
    ("working\r\033[Kdone\nspin \033[?25l|\b/\b完\b-\033[?25h\n", "done\nspin -\n"),
    ("10%\033[3D20%\033[G30%\n", "30%\n"),
    ("\033]0;title\a\033]8;;http://a\033\\link\033]8;;\033\\\033(B\033[m\n", "link\n"),
    ("kept\n\033[H\033[2Jtoo\n", "kept\ntoo\n"),
    ("name,sum\r1,2\r3,4\nWait, please\rWait, please.\rok\n", "name,sum\n1,2\n3,4\nok\n"),
    ("region,2023,2024\rNorth,1,2\rSouth,3,4", "region,2023,2024\nNorth,1,2\nSouth,3,4"),
    ("got 1,000\rgot 2,000\rgot 3,000\nat\t1\rat\t2\rat\t3\n", "got 3,000\nat\t3\n"),
    ("North\r 10\nSouth\r 20\n", "North\r 10\nSouth\r 20\n"),
    ("a\r\nb\r\n", "a\r\nb\r\n"),
    ("\033]no end\nnext\n", "\nnext\n"),
]


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with ToolBox(Cubby(CUBBY, tmp_path_factory.mktemp("screen"))) as box:
        yield box


def filtered(text, step):
    screen, data = Screen(), text.encode()
    settled = b"".join(screen.add(data[at : at + step]) for at in range(0, len(data), step))
    return (settled + screen.text).decode()


@pytest.mark.parametrize(("printed", "seen"), CASES, ids=range(len(CASES)))
def test_only_the_last_frame_is_left(box, printed, seen):
    box.call("write", path="/workspace/out", content=printed)
    result = box.exec("cat out; cat out >&2")
    assert (result["stdout"], result["stderr"], result["truncated"]) == (seen, seen, False)
    lines = seen.replace("\r\n", "\n")
    assert box.shell("cat out")["content"] == lines
    assert box.python("print(open('out', newline='').read(), end='')")["content"] == lines
    assert filtered(printed, 1) == filtered(printed, 4096) == seen


def test_the_filter_agrees_with_the_box_on_any_mixture(box):
    words = ["ab", "中", "7", ",x", "\n", "\r", "\r\n", "\b", *(f"\033[{n}" for n in "ABDGJKm")]
    choose = random.Random(1)
    for _ in range(40):
        printed = "".join(choose.choices(words, k=60))
        box.call("write", path="/workspace/out", content=printed)
        assert box.exec("cat out")["stdout"] == filtered(printed, 4096), repr(printed)

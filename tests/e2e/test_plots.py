"""Plots become files, and keep their CJK labels, in the `python` tool and in scripts."""

import json
import shlex

import pytest

from tests.support.build import CUBBY, Cubby
from tests.support.tool_box import ToolBox

START = "import matplotlib.pyplot as plt\n"
RED_PIXELS = """
import matplotlib.image, numpy
def red(path):
    pixels = matplotlib.image.imread(path)[..., :3]
    return int((abs(pixels - (1, 0, 0)).sum(axis=2) < 0.1).sum())
"""

# A missing glyph is drawn as the same box whatever the character.
FONTS = """
import json
from matplotlib.font_manager import FontProperties
LINES = [
    "",
    "plt.rcParams['font.family'] = 'SimHei'",
    "plt.rcParams['font.sans-serif'] = ['Microsoft YaHei']",
    "plt.rcParams.update({'font.family': ['Arial Unicode MS', 'Malgun Gothic']})",
    "plt.rcParams.update({'font.family': ['sans-serif'], 'font.sans-serif': ['Arial']})",
    "plt.style.use('classic')",
    "import seaborn; seaborn.set_theme(font='SimHei'); seaborn.set_style('whitegrid')",
    "font = FontProperties(fname='C:/Windows/Fonts/simhei.ttf')",
    "font = FontProperties(family='STSong')",
]
def drawn(label):
    figure = plt.figure(figsize=(2, 0.5))
    figure.legend([plt.Line2D([], [])], [label], prop=font)
    figure.canvas.draw()
    plt.close()
    return bytes(figure.canvas.buffer_rgba())
failed = []
for line in LINES:
    plt.rcdefaults()
    font = None
    exec(line)
    for pair in ("销售", "利润"), ("ひら", "カタ"), ("매출", "이익"), ("面 $m^2$", "积 $m^2$"):
        if drawn(pair[0]) == drawn(pair[1]):
            failed.append([line, pair])
plt.rcdefaults()
print(json.dumps(failed))
"""


@pytest.fixture(scope="module")
def shared_box(tmp_path_factory):
    with ToolBox(Cubby(CUBBY, tmp_path_factory.mktemp("plots"))) as box:
        box.python(START + RED_PIXELS)
        yield box


@pytest.fixture
def box(shared_box):
    shared_box.exec("rm -f *.png")
    return shared_box


def script(code):
    return f"python3 -c {shlex.quote(START + code)}"


def pictures(box):
    """Whether each picture in the workspace has the red line."""
    code = "import glob, json; print(json.dumps({p: red(p) > 100 for p in glob.glob('*.png')}))"
    return json.loads(box.python(code)["content"])


def test_a_cells_plots_become_files_that_replace_nothing(box):
    box.exec("echo mine > plot.png")
    result = box.python("plt.plot([1, 2], 'r'); plt.show(); plt.plot([2, 1], 'b');")
    assert result["files"] == ["/workspace/plot-2.png", "/workspace/plot-3.png"]
    assert len(result["images"]) == 2
    assert box.exec("cat plot.png; rm plot.png")["stdout"] == "mine\n"
    assert pictures(box) == {"plot-2.png": True, "plot-3.png": False}


@pytest.mark.parametrize(
    "ending",
    [
        "plt.savefig('a.png'); plt.show()",
        "plt.show(); plt.savefig('a.png')",
        "plt.show(); plt.tight_layout(); plt.gcf().savefig('a.png')",
        "plt.savefig('a.png')",
    ],
)
def test_a_plot_that_the_cell_saves_is_not_blank_nor_saved_again(box, ending):
    result = box.python(f"%matplotlib inline\nplt.plot([1, 2], 'r'); {ending}")
    assert (len(result["images"]), result["content"]) == (1, "")
    assert result["files"] == ["/workspace/a.png"]
    assert pictures(box) == {"a.png": True}


def test_a_cell_names_the_files_that_it_wrote_in_the_workspace(box):
    code = """import os, pathlib
os.mkdir('out'); pathlib.Path('out/表.csv').write_text('1'); open(b'/workspace/a', 'a').close()
for name in '/tmp/b', '.hidden', 'gone': open(name, 'w').close()
os.remove('gone')"""
    assert box.python(code)["files"] == ["/workspace/out/表.csv", "/workspace/a"]
    assert "files" not in box.python("open('/workspace/a').read()")


def test_a_later_cell_can_save_the_last_plot(box):
    box.python("plt.plot([1, 2], 'r');")
    box.python("plt.savefig('a.png')")
    assert pictures(box) == {"plot.png": True, "a.png": True}


def test_a_chart_with_no_data_is_not_taken_for_the_last_plot(box):
    box.python(
        "plt.plot([1, 2], 'r'); plt.show(); plt.bar([], []); plt.savefig('a.png'); plt.close()"
    )
    assert pictures(box) == {"plot.png": True, "a.png": False}


def test_an_unfinished_plot_is_not_saved(box):
    assert "files" not in box.python("plt.plot([1, 2], 'b'); 1 / 0")
    assert "files" not in box.python("figure, axes = plt.subplots()")
    assert box.python("axes.plot([1, 2], 'r'); plt.show()")["files"] == ["/workspace/plot.png"]


def test_a_plot_makes_way_for_one_that_the_code_saves_under_its_name(box):
    code = "plt.plot([1, 2], 'r'); plt.show(); plt.plot([1, 2], 'b'); plt.savefig('plot.png')"
    assert sorted(box.python(code)["files"]) == ["/workspace/plot-2.png", "/workspace/plot.png"]
    assert pictures(box) == {"plot.png": False, "plot-2.png": True}


def test_a_plot_that_the_code_saves_through_an_open_file_stays(box):
    box.python(
        "plt.plot([1, 2], 'r'); plt.show()\nwith open('plot.png', 'wb') as f: plt.savefig(f)"
    )
    assert pictures(box) == {"plot.png": True}


def test_a_script_names_the_plots_that_it_only_showed(box):
    code = """
plt.switch_backend('Agg')
plt.plot([1, 2], 'r'); plt.show(); plt.savefig('plot.png')
plt.plot([1, 2], 'b'); plt.savefig('b.png'); plt.clf()
plt.plot([1, 2], 'r'); plt.show()
plt.plot([1, 2], 'b')
"""
    result = box.exec(f"PYTHONPATH=. {script(code)}")
    assert result["stderr"] == "[The plot is saved as /workspace/plot-2.png]\n"
    assert pictures(box) == {"plot.png": True, "b.png": False, "plot-2.png": True}


def test_cjk_labels_outlast_the_usual_font_lines_in_silence(box):
    assert box.python(FONTS)["content"] == "[]\n"
    box.call("write", path="fonts.py", content=START + FONTS + "plt.plot([1]); plt.show()")
    said = box.shell("python3 fonts.py")["content"]
    assert said == "[]\n[The plot is saved as /workspace/plot.png]\n"


def test_a_projects_own_start_up_file_still_runs(box):
    box.exec("mkdir -p /tmp/own; echo 'print(7)' > /tmp/own/sitecustomize.py")
    check = "python3 -c 'import sys; print(\"cubby_plots\" in sys.modules)'"
    assert box.exec(check, env={"PYTHONPATH": "/tmp/own"})["stdout"] == "7\nFalse\n"

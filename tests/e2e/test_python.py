"""The lasting Python, with real IPython."""

import base64

import pytest

from tests.support.build import CUBBY, Cubby
from tests.support.tool_box import ToolBox

MAKE_WHEEL = """
import zipfile
with zipfile.ZipFile("/tmp/tiny-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("tiny.py", "answer = 42")
    wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1")
    wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
    wheel.writestr("tiny-1.dist-info/RECORD", "")
"""


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with ToolBox(Cubby(CUBBY, tmp_path_factory.mktemp("python"))) as box:
        box.exec("echo 'raise SystemExit' > json.py")
        assert box.python("!rm json.py")["ok"]
        yield box


def output(box, code, **arguments):
    result = box.python(code, **arguments)
    assert result["ok"], result
    return result["content"]


def test_state_streams_magics_and_the_last_value(box):
    assert output(box, "import os, sys; n = 20") == "[The cell ran and printed nothing.]\n"
    code = "print('出'); print('err', file=sys.stderr); os.system('echo child')\n!echo bang\nn + 22"
    assert output(box, code) == "出\nerr\nchild\nbang\n42\n"
    assert "Wall time" in output(box, "%time n")
    assert output(box, "if n:\n    ,print a b") == "a b\n"


def test_colours_are_dropped_from_all_output(box):
    code = r"print('\x1b[1;31m红\x1b[0m [1m')" + "\n" + r"!printf '\033[2Kchild\033['"
    assert output(box, code) == "红 [1m\nchild"


def test_a_cell_may_await(box):
    assert output(box, "import asyncio\nawait asyncio.sleep(0.01, 'woke')") == "'woke'\n"


def test_a_traceback_is_plain_text_and_state_stays(box):
    result = box.python("kept = 1\n1 / 0")
    assert not result["ok"] and result["status"] == "completed"
    assert "ZeroDivisionError" in result["content"] and "\x1b" not in result["content"]
    assert "EOFError" in box.python("input()")["content"]
    assert not box.python("import sys; sys.exit(1)")["ok"]
    assert output(box, "kept") == "1\n"


def test_it_has_the_shells_user_and_follows_its_directory(box):
    user = box.shell("mkdir -p /workspace/sub && cd /workspace/sub && id -u")["content"]
    text = output(box, "import os; print(os.getuid())", include_extra=True)
    assert text == user + "[In /workspace/sub, with /usr/bin/python3]\n"
    output(box, "os.chdir('/tmp')")
    assert box.python("pass")["directory"] == "/tmp"
    assert box.shell("pwd; cd ..")["content"] == "/workspace/sub\n"
    assert box.python("pass")["directory"] == "/workspace"


def hold_interrupts(box):
    """So that the next cell has begun when its interrupt lands. Gives code that lets it land."""
    output(box, "import signal, time; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])")
    return "signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])"


def test_an_interrupt_keeps_the_output_and_the_state(box):
    release = hold_interrupts(box)
    result = box.python(f"so_far = 7; print('begun'); {release}; time.sleep(60)", timeout_sec=1)
    assert result["status"] == "timed_out" and result["content"].startswith("begun\n")
    assert output(box, "so_far") == "7\n"


def test_a_cell_that_ignores_the_interrupt_ends_python_and_keeps_its_output(box):
    release = hold_interrupts(box)
    code = f"signal.signal(signal.SIGINT, signal.SIG_IGN); {release}\n"
    code += "print('begun'); time.sleep(60)"
    result = box.python(code, timeout_sec=2)
    assert (result["status"], result["content"]) == ("timed_out", "begun\n")
    assert "imports are lost" in result["notice"]


def test_a_plot_comes_as_a_png_once(box):
    result = box.python("import matplotlib.pyplot as plt\nplt.plot([1, 3, 2]);")
    [image] = result["images"]
    assert image["mimeType"] == "image/png"
    assert base64.b64decode(image["data"]).startswith(b"\x89PNG")
    assert len(box.python("plt.plot([1]); plt.show()")["images"]) == 1
    assert "images" not in box.python("1")


def test_a_package_can_be_installed_and_then_imported(box):
    assert "ModuleNotFoundError" in box.python("import tiny")["content"]
    output(box, MAKE_WHEEL)
    output(box, "%pip install -q --no-index /tmp/tiny-1-py3-none-any.whl")
    assert output(box, "import tiny; tiny.answer") == "42\n"


def test_a_module_is_found_in_a_folder_that_was_missing_at_first(box):
    assert not box.python("import sys; sys.path.append('/tmp/later'); import late")["ok"]
    box.exec("mkdir /tmp/later && echo 'n = 1' > /tmp/later/late.py")
    assert output(box, "import late; late.n") == "1\n"


def test_the_editor_creates_views_replaces_and_undoes(box):
    output(box, "%reset -f")
    assert "Read-only" in box.python("file_editor('create', '/usr/x', file_text='x')")["content"]
    output(box, r"file_editor('create', '/tmp/e/f', file_text='a\r\nb\r\n')")
    output(box, r"file_editor('str_replace', '/tmp/e/f', old_str='a\nb', new_str='a\nc')")
    output(box, "file_editor('insert', '/tmp/e/f', insert_line=1, new_str='new')")
    assert box.exec("cat /tmp/e/f")["stdout"] == "a\r\nnew\r\nc\r\n"
    output(box, "file_editor('undo_edit', '/tmp/e/f')")
    assert output(box, "file_editor('view', '/tmp/e/f', view_range=[2, 2])") == "     2\tc\n"


def test_the_editor_undoes_nothing_over_another_change(box):
    output(box, "file_editor('create', '/tmp/shared', file_text='draft')")
    box.exec("echo precious > /tmp/shared")
    assert "has changed since" in box.python("file_editor('undo_edit', '/tmp/shared')")["content"]
    assert box.exec("cat /tmp/shared")["stdout"] == "precious\n"


def test_the_editor_takes_a_bom_mixed_line_ends_and_form_feeds(box):
    output(box, r"file_editor('create', '/tmp/odd', file_text='\ufeffa\fb\r\nc\nd\n')")
    assert output(box, "file_editor('view', '/tmp/odd', view_range=[2, 2])") == "     2\tc\n"
    output(box, r"file_editor('str_replace', '/tmp/odd', old_str='c\nd', new_str='e')")
    output(box, "file_editor('insert', '/tmp/odd', insert_line=0, new_str='top')")
    assert box.exec("cat /tmp/odd")["stdout"] == "\ufefftop\r\na\fb\r\ne\n"


def test_a_cell_may_come_from_a_file_with_a_bom(box):
    assert output(box, "\ufeffif True:\r\n    print(1)\r\n") == "1\n"


def test_a_box_without_ipython_has_a_plain_python(cubby):
    with ToolBox(cubby, "--env", "PYTHONPATH=/workspace") as box:
        box.exec("echo 'raise ImportError(\"gone\")' > IPython.py")
        assert (
            box.python("def half(n):\n    return 1 / n\nprint(1); half(2)")["content"] == "1\n0.5\n"
        )
        failed = box.python("half(0)")
        assert not failed["ok"] and "return 1 / n" in failed["content"]
        assert "SyntaxError" in box.python("half(")["content"]
        assert box.python("import time; time.sleep(60)", timeout_sec=1)["status"] == "timed_out"
        assert box.python("half(4)")["content"] == "0.25\n"


def test_a_kernel_that_died_is_started_again_and_says_what_was_lost(box):
    ended = box.python("gone = 1; print('last words'); import os; os._exit(1)")
    assert (ended["status"], ended["content"]) == ("ended", "last words\n")
    again = box.python("gone")
    assert "NameError" in again["content"] and "imports are lost" in again["notice"]


def test_a_traceback_has_one_frame_for_a_librarys_many(box):
    content = box.python("import pandas\npandas.read_csv('/workspace/none.csv')")["content"]
    assert content.count("  File ") == 1 and "pandas.read_csv(" in content
    assert "FileNotFoundError" in content

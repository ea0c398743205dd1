"""The demo, and its reading of CSV files as people save them."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.support.build import BUILD, ROOT
from tests.support.model_server import ModelServer, in_order

DEMO = ROOT / "tools/demo"


def demo(cubby, *arguments):
    return subprocess.run(
        [DEMO / "run", *arguments],
        cwd=cubby.home,
        env=cubby.environment({"CUBBY_BUILD": str(BUILD)}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )


def chart_labels(folder):
    return [node.text for node in ElementTree.parse(folder / "chart.svg").iter() if node.text][2:]


def test_the_sample_gives_a_report_and_a_chart(cubby):
    done = demo(cubby)
    assert done.returncode == 0, done.stderr
    assert "a script plays the model" in done.stdout
    assert "revenue: total 6,046.5, mean 503.88." in done.stdout
    out = cubby.home / "cubby-out"
    assert "| units | 12 | 1,249 | 104.08 | 103.5 | 47 | 176 |" in (out / "report.md").read_text()
    assert chart_labels(out)[:4] == ["North", "1,788", "West", "1,504.5"]


def test_the_figures_come_from_the_file_given(cubby):
    name = "季度 📊 it's $(x).csv"
    (cubby.home / name).write_bytes(
        "\ufeff地区;金额\r\n\r\n<华北>;1.200,5\r\n华南;-3,25\r\n".encode()
    )
    done = demo(cubby, name)
    assert f"{name}: 2 rows, 2 columns.\n金额: total 1,197.25," in done.stdout, done.stderr
    assert chart_labels(cubby.home / "cubby-out") == ["<华北>", "1,200.5", "华南", "-3.25"]


def test_a_file_that_cannot_be_analysed_fails_with_the_cause(cubby):
    (cubby.home / "empty.csv").touch()
    done = demo(cubby, "empty.csv")
    assert done.returncode == 1
    assert "Cannot analyse empty.csv: it is empty." in done.stdout


def test_a_file_over_the_limit_is_refused_at_once(cubby):
    with (cubby.home / "big.csv").open("wb") as file:
        file.truncate((256 << 20) + 1)
    done = demo(cubby, "big.csv")
    assert done.returncode == 1
    assert done.stderr == "demo: big.csv is over the limit of 256 MiB for an attachment\n"


def test_a_model_given_takes_the_scripts_place(cubby):
    with ModelServer(in_order("I would rather not.")) as server:
        done = demo(cubby, "--model-url", server.url, "--model=tiny")
    assert done.stdout.strip() == "I would rather not."
    assert "no file was delivered" in done.stderr
    assert "sales.csv" in server.requests[0]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('k\tv\na\t"$1,200.50"\nb\t(200.25)\n', "v: total 1,000.25,"),
        ("Title\n\nk,v\nname,kg\na,1\nb,2\nTotal,3\n", "total 3, mean 1.5."),
        ("k,v\nTea,2\ntea,2\nb,3\n", "Highest v by k: Tea, with 4."),
        ("v\n0.001\n0.002\n", "total 0.003, mean 0.0015."),
        ("k,v\na,1\nb,n/a\nc,2\nd,lots\n", "Left out of v as no number (1): lots in line 5."),
        ("k;v\na;1.234\nb;2.345\n", "line 2 has 1.234 in the column v"),
        ("k,v\na,1\nb,c,2\n", "line 3 has 3 cells"),
        ('k,v\na,1\n"b,2\n', "line 3 has a stray or unclosed quote"),
        ("k,v\na,b\n", "none of its columns holds numbers: k, v."),
        ("a,1\nb,2\n", "add a row of column names"),
        ("k,v\n", "no rows of data"),
        ("地区\t额\r\n华北\t2\r\n华南\t3\r\n".encode("utf-16"), "额 by 地区: 华南, with 3."),
        ("k,v\n华,1\n".encode("gbk"), "byte 5 is not UTF-8"),
    ],
)
def test_a_table_is_read_rightly_or_refused_with_the_cause(tmp_path, content, words):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    command = [sys.executable, "-B", DEMO / "analyse.py", "t.csv", "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert words in done.stdout + done.stderr
    assert (tmp_path / "report.md").exists() == (done.returncode == 0)

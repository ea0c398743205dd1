"""The story of `tools/dev demo bot`: from `cubby bot init` to a chart, and to a change of it."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.build import CUBBY, ROOT, Cubby
from tests.support.model_server import ModelServer, Reply, call
from tests.support.platforms import matrix
from tests.support.platforms.world import File
from tests.support.service import eventually

DEMO = ROOT / "tools/demo"
TO_XLSX = """
import csv, io, sys, openpyxl
book, saved = openpyxl.Workbook(), io.BytesIO()
for row in csv.reader(sys.stdin):
    book.active.append([float(x) if x.replace(".", "").isdigit() else x for x in row])
book.save(saved)
sys.stdout.buffer.write(saved.getvalue())
"""


def spreadsheet():
    """Only Debian's Python, which boxes use too, has openpyxl."""
    with (DEMO / "sales.csv").open() as rows:
        data = subprocess.check_output(["/usr/bin/python3", "-c", TO_XLSX], stdin=rows)
    return File("sales.xlsx", data)


def play_the_model(body):
    """It holds no figure: its answer is what the box printed."""
    messages = body["messages"]
    at = max(index for index, one in enumerate(messages) if one["role"] == "user")
    asked = re.search(r"by (region|month)", str(messages[at]["content"]))
    if not asked:
        return "OK"
    results = [one["content"] for one in messages[at:] if one["role"] == "tool"]
    chart = f"/workspace/by-{asked[1]}.png"
    command = f"python3 chart.py inbox/sales.xlsx {asked[1]} {chart}"
    steps = [
        call("exec", command=command, timeout_sec=120),
        call("export_box_files", paths=[chart]),
    ]
    if asked[1] == "region":
        script = (DEMO / "chart.py").read_text()
        steps.insert(0, call("write", path="/workspace/chart.py", content=script))
    if len(results) < len(steps):
        return Reply(calls=[steps[len(results)]])
    printed = json.loads(results[-2])
    return printed.get("stdout") or f"Here is what went wrong: {printed}"


def converse(world, admin):
    """Yields (who, words, file)."""
    chat = world.private(admin)
    for words, file, column in (
        ("Chart the revenue by region, please.", spreadsheet(), "region"),
        ("Good. Now show it by month instead.", None, "month"),
    ):
        earlier = {shown.id for shown in world.shown(chat)}
        world.say(chat, admin, words, file=file)
        yield "user", words, file
        answer = world.wait(chat, lambda x, old=earlier: x.id not in old and not x.file, 120)
        assert f"by {column}" in answer.text, answer.text
        yield "bot", answer.text, world.wait_file(chat, f"by-{column}.png").file


def tell(cubby, world):
    """Sets a bot up as an operator would, with every default, and yields what is said."""
    admin = world.person("Admin")
    log = cubby.home / "bot.log"
    with ModelServer(play_the_model) as model, log.open("wb") as output:
        answers = [world.type, world.url, world.token, model.url, "scripted", "", admin.id]
        said = cubby.run("bot", "init", input="\n".join(answers)).stdout
        yield "cubby bot init", "\n".join(re.findall(r"^ok .*", said, re.M)), None
        with cubby.start("bot", stdin=subprocess.DEVNULL, stdout=output, stderr=output) as bot:
            try:
                eventually(lambda: " is listening" in log.read_text() or bot.poll() is not None)
                assert bot.poll() is None, log.read_text()
                yield "cubby bot", log.read_text().strip(), None
                yield from converse(world, admin)
            finally:
                bot.terminate()
        assert bot.returncode == 0, log.read_text()


def main():
    if len(sys.argv) > 1:
        sys.exit("Usage: tools/dev demo bot")
    print("A real Matrix server starts on this machine, and a script plays the model.")
    print("It only issues tool calls: every figure is computed in the box.", flush=True)
    out = Path("cubby-out")
    out.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home, matrix.server(Path(home, "synapse")) as synapse:
        for who, words, file in tell(Cubby(CUBBY, Path(home)), matrix.World(synapse)):
            lines = words.splitlines()
            if file:
                (out / file.name).write_bytes(file.data)
                lines.append(f"[{out / file.name}, {len(file.data):,} bytes]")
            print(f"\n{who}:", *lines, sep="\n    ", flush=True)


if __name__ == "__main__":
    main()

"""Files go from a chat into its box, and come back exactly once."""

import hashlib
import re
import shlex

from tests.peers.langbot.models import FAILURE, call, export, run, script

SALES = "地区,金额\n北京,3\n上海,4\n".encode()
DRAW = """python3 - {table} <<'END'
import csv, struct, sys, zlib
values = [int(row[1]) for row in list(csv.reader(open(sys.argv[1], encoding="utf-8")))[1:]]
width = max(values)
bars = b"".join(b"\\0" + b"\\0" * value + b"\\xff" * (width - value) for value in values)
header = struct.pack(">IIBBBBB", width, len(values), 8, 0, 0, 0, 0)
with open("/workspace/chart.png", "wb") as png:
    png.write(b"\\x89PNG\\r\\n\\x1a\\n")
    for chunk in b"IHDR" + header, b"IDAT" + zlib.compress(bars, 0), b"IEND":
        png.write(struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)))
END"""


def test_a_csv_with_a_chinese_name_goes_in_and_its_result_comes_back_once(http_bot):
    def add_up(request):
        table = shlex.quote(request.attachment("季度报告.csv"))
        return run(f"awk -F, '{{sum += $2}} END {{print sum}}' {table} > /workspace/合计.txt")

    model = script(add_up, export("/workspace/合计.txt"), "合计是 7。", "不客气。")
    chat = http_bot(model).chat()
    reply = chat.ask("请求和", [("季度报告.csv", SALES)])
    assert (reply.text, reply.files) == ("合计是 7。", [("合计.txt", b"7\n")])
    assert chat.ask("谢谢").files == []


def test_a_9_mb_file_goes_in_and_comes_back_whole(http_bot, website):
    content = website.pages["/big.bin"] = hashlib.shake_128(b"big").digest(9_000_000)
    model = script(
        lambda request: run(f"cp {request.attachment('big.bin')} /workspace/copy.bin"),
        export("/workspace/copy.bin"),
        "Here it is.",
    )
    reply = http_bot(model).chat().ask("Copy it", [("big.bin", f"{website.url}/big.bin")])
    assert [(name, hashlib.sha256(data).digest()) for name, data in reply.files] == [
        ("copy.bin", hashlib.sha256(content).digest())
    ]


def test_a_second_chat_sees_nothing_of_the_first(http_bot):
    search = run("grep -rls 'pass[w]ord' /workspace /tmp ~ /var/tmp /dev/shm; echo searched")
    model = script(
        lambda r: run(f"tee /workspace/kept /tmp/kept < {r.attachment('secret.txt')} > /dev/null"),
        "Kept.",
        *[search, lambda request: request.result["stdout"]] * 2,
    )
    bot = http_bot(model)
    first, second = bot.chat(), bot.chat()
    first.ask("Keep this safe", [("secret.txt", b"password")])

    reply = second.ask("Look around")
    assert (reply.text.strip(), reply.files) == ("searched", [])
    assert not re.search("Keep this safe|secret.txt", model.requests[-1].everything)
    assert {"kept", "secret.txt"} <= set(re.findall(r"[\w.]+", first.ask("Look around").text))


def test_a_group_member_quotes_a_file_and_gets_a_chart(onebot_group, website):
    website.pages["/sales.csv"] = SALES
    model = script(
        lambda request: run(DRAW.format(table=shlex.quote(request.attachment("销售.csv")))),
        export("/workspace/chart.png"),
        "图在这里。",
    )
    group = onebot_group(model)
    file = {"file": "销售.csv", "file_id": "1", "url": f"{website.url}/sales.csv"}
    reply = group.ask("画个图", quoting=group.post(("file", file)))
    [(_, chart)] = reply.files
    assert reply.text == "图在这里。"
    assert chart.startswith(b"\x89PNG") and b"\0\0\0\0\xff" + b"\0\0\0\0\0" in chart


def test_langbot_drops_a_quoted_onebot_file_that_has_no_url(onebot_group):
    model = script("I cannot open it.")
    group = onebot_group(model)
    reply = group.ask("Read it", quoting=group.post(("file", {"file": "a.csv", "file_id": "1"})))
    assert reply.text == "I cannot open it."
    assert "a.csv" not in model.requests[0].everything


def fails_after_export():
    return script(run("echo saved > /workspace/a.txt"), export("/workspace/a.txt"), FAILURE)


def test_a_file_outlives_the_models_failure_on_an_adapter_that_streams(http_bot):
    reply = http_bot(fails_after_export()).chat().ask("Save it")
    assert reply.files == [("a.txt", b"saved\n")]
    assert "model" in reply.text


def test_a_file_outlives_the_models_failure_on_an_adapter_that_does_not(onebot_group):
    reply = onebot_group(fails_after_export()).ask("Save it")
    assert reply.files == [("a.txt", b"saved\n")]
    assert "model" in reply.text


def test_an_agent_run_sends_a_file_once_however_often_it_is_exported(onebot_group):
    make = run("echo report > /workspace/report.txt")
    send = export("/workspace/report.txt")
    model = script(make, send, send, make, send, call("event_reply", text="Sent."), "Only logged.")
    reply = onebot_group(model, kind="agent").ask("Report")
    assert reply.files == [("report.txt", b"report\n")]
    assert [text for text in reply.messages if text] == ["Sent."]

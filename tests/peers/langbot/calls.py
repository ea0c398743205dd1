"""What must hold of the model's calls with any Box runtime. Each check takes `http_bot`."""

import base64
import json
import re
from contextlib import suppress

from tests.peers.langbot.models import Recorded, call, script
from tests.support import model_server
from tests.support.build import ROOT
from tests.support.model_server import Reply


def together(*calls):
    return Reply(calls=[model_server.call(tool, **arguments) for tool, arguments in calls])


def command(text, **more):
    return "exec", {"command": text} | more


def exporting(*paths):
    return "export_box_files", {"paths": paths}


def results(model):
    """The tool results of the last request, parsed where they are JSON."""
    found = [text for role, text in model.requests[-1].dialogue if role == "tool"]
    for index, text in enumerate(found):
        with suppress(ValueError):
            found[index] = json.loads(text)
    return found


def pager(first, path_of):
    """A model that makes a first call, then reads a file to its end by `next_offset`."""

    def respond(request):
        if request.result is None:
            return together(first)
        offset = request.result.get("next_offset") if "start_line" in request.result else 1
        return call("read", path=path_of(results(model)[0]), offset=offset) if offset else "Read."

    model = Recorded(respond)
    return model


def lines_read(model):
    return "\n".join(page["content"] for page in results(model)[1:]).split("\n")


def an_exported_file_stays_and_is_not_sent_while_it_is_written(http_bot):
    ledger, log = "/workspace/账本.csv", "/workspace/job.log"
    job = f"mkfifo go done; (read < go; echo late; exec > done) > {log} 2>&1 &"
    model = script(
        together(command(f"echo one > {ledger}"), exporting(ledger)),
        "Sent.",
        together(command(f"echo two >> {ledger}"), exporting(ledger), exporting(ledger)),
        "Sent.",
        together(
            command(f"touch empty; {job}"),
            exporting(ledger, log),
            exporting("/workspace/empty"),
            command("echo > go; cat done"),
            exporting(log),
            command("ls -d .cubby-export*"),
        ),
        "Sent.",
    )
    chat = http_bot(model).chat()
    assert chat.ask("Start a ledger").files == [("账本.csv", b"one\n")]
    assert chat.ask("Add a row").files == [("账本.csv", b"one\ntwo\n")]
    assert chat.ask("Run a job").files == [("job.log", b"late\n")]
    *earlier, _, unfinished, empty, _, _, litter = results(model)
    assert len(earlier) == 5, "the results of the first two turns are remembered"
    assert f"{log} is still being written" in unfinished
    assert "cannot send an empty file" in empty
    assert (litter["ok"], litter["stdout"]) == (False, "")


def commands_run_in_order_in_bash_and_in_the_zone(http_bot):
    script_file = {"path": "/workspace/v.sh"}
    bashisms = (
        r"""set -o pipefail; source v.sh; [[ -f v.sh ]] && echo -e "$V\t'中'"; false | true"""
    )
    model = script(
        together(
            ("write", script_file | {"content": "V=old"}),
            ("edit", script_file | {"old_string": "old", "new_string": "new"}),
            command(bashisms),
            command("date +%z; cat; echo oops >&2; exit 7"),
            command("date +%z", env={"TZ": "UTC0"}),
            command("echo early; sleep 600", timeout_sec=8),
            command("echo ran", env={"PATH": "/workspace/v/bin"}),
        ),
        "Done.",
    )
    http_bot(model, {"time-zone": "Asia/Kathmandu"}).chat().ask("Go")
    ran = [(one.get("exit_code"), one["stdout"], one["stderr"]) for one in results(model)[2:]]
    assert ran[:3] == [(1, "new\t'中'", ""), (7, "+0545", "oops"), (0, "+0000", "")]
    assert ran[3][:2] == (None, "early")
    assert ran[4][:2] == (0, "ran")  # The stock runtime's login shell complains of that PATH.


def paging_shows_every_line(http_bot):
    lines = [f"{number:04},{'x' * 60}" for number in range(400)]
    lines += ["北京,上海" * 9] * 100 + ["", " long " * 700, "  last"]
    write = "write", {"path": "/workspace/t.csv", "content": "\r\n".join(lines)}
    model = pager(write, lambda _: "/workspace/t.csv")
    assert http_bot(model).chat().ask("Read it").text == "Read."
    assert lines_read(model) == lines
    assert len(model.requests) <= 5


def output_that_was_cut_is_whole_in_a_file(http_bot):
    model = pager(command("seq 2500"), lambda cut: re.search(r"/tmp/\S+", cut["notice"])[0])
    assert http_bot(model).chat().ask("Count").text == "Read."
    assert "\n1250\n" not in results(model)[0]["stdout"]
    assert lines_read(model) == [str(number) for number in range(1, 2501)]


def read_gives_a_document_and_an_image(http_bot):
    make = """import zipfile
with zipfile.ZipFile("memo", "w") as memo:
    memo.writestr("mimetype", "application/vnd.oasis.opendocument.text")
    memo.writestr("META-INF/manifest.xml", "<manifest/>")
    memo.writestr("content.xml", "<text>" + "<p>北京的天气很好</p>" * 500 + "</text>")"""
    picture = base64.b64encode((ROOT / "docs/langbot.png").read_bytes()).decode()
    write = "write", {"path": "/workspace/shot", "content": picture, "encoding": "base64"}
    reads = (("read", {"path": f"/workspace/{name}"}) for name in ("memo", "shot"))
    model = script(together(command(f"python3 -c '{make}'"), write, *reads), "Read.")
    assert http_bot(model).chat().ask("Read it").text == "Read."
    assert results(model)[2]["content"].split("\n") == ["北京的天气很好"] * 500
    assert model.requests[-1].images == [f"data:image/png;base64,{picture}"]


CHECKS = [
    read_gives_a_document_and_an_image,
    an_exported_file_stays_and_is_not_sent_while_it_is_written,
    commands_run_in_order_in_bash_and_in_the_zone,
    paging_shows_every_line,
    output_that_was_cut_is_whole_in_a_file,
]

"""What must hold of attachments and of the box's description with any Box runtime."""

import re
import shlex
import unicodedata

from tests.peers.langbot.calls import command, exporting, results, together
from tests.peers.langbot.models import run, script

NAME = "Café (Q1 & Q2).csv"


def decomposed(text):
    return unicodedata.normalize("NFD", text)


def paths_in(request):
    return re.findall(r'"(/workspace/inbox[^"]*)": ', request.dialogue[-1][1])


def files_get_their_names_back_and_replace_nothing(http_bot):
    """Gives the first chat's inbox, and another chat's."""

    def join(request):
        return run(f"cat {shlex.join(paths_in(model.requests[0]) + paths_in(request))}")

    model = script("Seen.", join, "Joined.", "Seen.", "Hello.")
    bot = http_bot(model)
    chat = bot.chat()
    chat.ask("Two", [(decomposed(NAME), b"a,b\n"), (NAME, b"c,d\n")])
    chat.ask("One more", [(NAME, b"e,f\n")])
    assert results(model)[-1]["stdout"].split() == ["a,b", "c,d", "e,f"]
    bot.chat().ask("Mine", [(NAME, "地区,收入\r\n华北,1\r\n".encode("gbk"))])
    chat.ask("Just talk")

    first, second, _, others, talk = model.requests
    inbox, other_inbox = (paths_in(request)[0].rpartition("/")[0] for request in (first, others))
    assert paths_in(first) + paths_in(second) == [
        f"{inbox}/Café (Q1 & Q2){number}.csv" for number in ("", "-2", "-3")
    ]
    assert paths_in(others) == [f"{other_inbox}/{NAME}"]
    assert "gb18030, 2 lines, 19 bytes. It begins:\n> 地区,收入\n> 华北,1" in others.everything

    described = re.compile(r"The box: .*?\nPrograms: python3[^\n]*", re.DOTALL)
    assert described.search(first.everything)[0] == described.search(talk.everything)[0]
    assert f"Attachments are in {inbox}." in talk.everything
    return inbox, other_inbox


def a_typed_name_finds_a_file_from_a_mac(http_bot):
    typed = "/workspace/résumés/한글.txt"
    model = script(
        together(
            command(decomposed(f"mkdir résumés; echo one > {typed}")),
            ("read", {"path": typed}),
            ("edit", {"path": typed, "old_string": "one", "new_string": "two"}),
            exporting(typed),
            ("glob", {"pattern": "résumés/한*"}),
        ),
        "Sent.",
    )
    assert http_bot(model).chat().ask("Go").files == [("한글.txt", b"two\n")]
    assert "one" in results(model)[1]["content"]
    assert results(model)[4]["matches"] == [decomposed(typed)]

"""What the model gets from `read` of a document or an image, and of an attached image."""

import json
import re

import pytest

from tests.peers.langbot.models import Recorded, call, run, script
from tests.support import samples
from tests.support.build import CUBBY, Cubby
from tests.support.model_server import ModelServer, Refusal
from tests.support.samples import examine


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    """Plays a turn with no history. The samples are in the box, and in `chat.home`."""
    cubby = Cubby(CUBBY, tmp_path_factory.mktemp("documents"))
    samples.make(cubby.home)
    turns = iter(range(1000))

    def play(model, *flags):
        own = ["--chat", f"c{next(turns)}", "--set", "box-session-id-template={global}"]
        with ModelServer(model) as server:
            done = cubby.run("chat", "--model-url", server.url, "--model", "m", *own, *flags, "Go")
        assert done.stdout.strip().endswith("Done.")
        return model.requests

    play(script(run(samples.MAKE_IN_BOX), "Done."))
    play.home = cubby.home
    return play


def last_result(request):
    return json.loads([text for role, text in request.dialogue if role == "tool"][-1])


def read(chat, path, *flags, **more):
    """The result, with the images that came with it."""
    request = chat(script(call("read", path=path, **more), "Done."), *flags)[-1]
    return last_result(request) | {"images": [examine(url) for url in request.images]}


def read_all(chat, path, *flags):
    def respond(request):
        offset = last_result(request).get("next_offset") if len(model.requests) > 1 else 1
        return call("read", path=path, offset=offset) if offset else "Done."

    model = Recorded(respond)
    return [last_result(request) for request in chat(model, *flags)[1:]]


TEXTS = {
    "letter.docx": "# 合同\n1. Pay in EUR\n2. Deliver by May\n| Item | Price |\n| a\\|b | 9 |\n"
    "[Footer]\nDraft",
    "sales.xlsx": "Sheets: 销售 | Empty\n[Sheet 销售]\n1: Day | At | Time | Share | Sum\n"
    "2: 2024-02-29 | 2024-03-01 09:30:00 | 14:05:00 | 12.5% | =D2*2\n"
    "4: 2024-03-01 |  | 0.3 | TRUE | 12\n[Sheet Empty]",
    "deck.pptx": "[Slide 1 of 2]\nPlan\nNotes: Smile\n[Slide 2 of 2]\nThanks",
    "note.odt": "## Minutes\nAll agreed",
    "days.ods": "[Sheet Days]\n1000001: 2024-02-29 | 7 | 7",
    "data.bin": "Binary file, 5120 bytes. It is not text: use exec.",
    "text.pdf": "Only text",
    "log.txt": "one\0\ntwo",
    "pip.log": "wait -\b \b|\b \bdone",
    "terms.docx": "1. Pay\n| 2. Deliver |\n3. Insure",
    "invoice.pdf": "[Page 1 of 1]\n发票金额",
}
TEXTS["ledger.xlsx"] = TEXTS["sales.xlsx"]


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_reads_as_its_text(chat, name):
    assert read(chat, name)["content"] == TEXTS[name]


def test_an_archive_is_one_line(chat):
    assert re.fullmatch(r"Zip archive, .* src/main\.py\..*", read(chat, "project.zip")["content"])


def test_a_pdf_with_no_extension_comes_whole_in_pages(chat):
    pages = read_all(chat, "/workspace/report")
    expected = []
    for page in range(1, 41):
        lines = (f"Page {page} line {line} of the annual report" for line in range(30))
        expected += [f"[Page {page} of 40]", *lines]
    assert len(pages) == 3
    assert "\n".join(page["content"] for page in pages).split("\n") == expected


def test_a_long_paragraph_loses_nothing_in_small_pages(chat):
    pages = read_all(chat, "long.docx", "--set", "max-tool-result-chars=9000")
    assert all(len(json.dumps(page, ensure_ascii=False)) <= 9000 for page in pages)
    whole = "".join(page["content"] for page in pages).replace("\n", "")
    assert whole == "".join(f"第{number}句。" for number in range(6000))


def test_the_first_page_says_where_a_later_sheet_begins(chat):
    first = read(chat, "mac.xlsx", limit=3)
    assert first["content"].endswith("\n1: 2024-02-29 | 0") and first["next_offset"] == 4
    offset = int(re.search(r"Sheet Last: (\d+)", first["notice"])[1])
    assert read(chat, "mac.xlsx", offset=offset)["content"] == "[Sheet Last]\n1: found"


@pytest.mark.parametrize("name", ["locked.pdf", "torn.pdf", "torn.docx", "torn.png"])
def test_a_file_that_cannot_be_read_gets_one_line_on_why(chat, name):
    result = read(chat, name)
    assert not result["ok"] and not result["images"] and "\n" not in result["error"]
    assert ("password" if name == "locked.pdf" else "damaged") in result["error"]


def test_a_missing_program_is_named(chat):
    """The box's `python3` becomes one that finds no programs and no modules."""
    wrapper = 'PATH= exec /usr/bin/python3 -S "$@"'
    bare = f"mkdir -p ~/.local/bin; cd ~/.local/bin; echo '{wrapper}' >python3"
    reads = (call("read", path=name) for name in ("report", "words.bmp", "words.jpg", "note.odt"))
    steps = run(f"{bare}; chmod +x python3"), *reads, run("rm ~/.local/bin/python3"), "Done."
    requests = chat(script(*steps))
    pdf, bitmap, _, note = map(last_result, requests[2:6])
    assert "lacks pdftotext (poppler-utils)" in pdf["error"] and "lacks Pillow" in bitmap["error"]
    assert [examine(url)["format"] for url in requests[4].images] == ["PNG"]
    assert note["content"] == TEXTS["note.odt"]


def test_text_that_poppler_leaves_out_is_not_passed_over(chat):
    wrapper = "echo Syntax Error: Missing language pack >&2; echo -e '\\f'"
    stand_in = "~/.local/bin/pdftotext"
    put = f'mkdir -p ~/.local/bin; echo "#!/bin/bash\n{wrapper}" >{stand_in}; chmod +x {stand_in}'
    steps = run(put), call("read", path="invoice.pdf"), run(f"rm {stand_in}"), "Done."
    assert "lacks poppler-data" in last_result(chat(script(*steps))[2])["notice"]


def test_the_old_formats_are_read_with_libreoffice(chat):
    convert = call("exec", command="soffice --convert-to xls sales.xlsx", timeout_sec=120)
    requests = chat(script(convert, call("read", path="sales.xls"), "Done."))
    assert "\n2: 2024-02-29 | 2024-03-01 09:30:00 |" in last_result(requests[-1])["content"]


def test_a_users_module_does_not_replace_pythons(chat):
    steps = run("echo 'exit(3)' > json.py"), call("read", path="note.odt"), run("rm json.py")
    assert last_result(chat(script(*steps, "Done."))[2])["content"] == TEXTS["note.odt"]


@pytest.mark.parametrize(
    ("name", "form", "sizes"),
    [
        ("words.jpg", "PNG", [[900, 200]]),
        ("words.bmp", "PNG", [[900, 200]]),
        ("fax.tiff", "PNG", [[900, 200]] * 2),
        ("long.png", "PNG", [[600, 1373], [600, 1374], [600, 1333]]),
        ("clear.png", "PNG", [[64, 64]]),
        ("deep.png", "PNG", [[40, 40]]),
        ("print.jpg", "JPEG", [[40, 40]]),
        ("dot.gif", "PNG", [[32, 32]]),
    ],
)
def test_an_image_is_shown_in_a_form_that_providers_take(chat, name, form, sizes):
    images = read(chat, name)["images"]
    assert [image["size"] for image in images] == sizes
    for image in images:
        assert image["format"] == form and image["mode"] in ("L", "RGB") and image["top"] > 250


def test_a_scan_is_shown_four_pages_at_a_time(chat):
    first = read(chat, "scan.pdf")
    assert len(first["images"]) == 4 and first["content"].endswith("[Shown as image 4]")
    rest = read(chat, "scan.pdf", offset=first["next_offset"])
    assert len(rest["images"]) == 1 and rest["content"].startswith("[Page 5 of 5]")


def test_attachments_are_typed_turned_and_made_small(chat):
    names = ("words.jpg", "photo.jpg", "words.bmp", "torn.png")
    assert (chat.home / "photo.jpg").stat().st_size > 7_000_000
    [request] = chat(script("Done."), *(f"--attach={name}" for name in names))
    misnamed, photo, bitmap = map(examine, request.images)
    assert misnamed["bytes"] == (chat.home / "words.jpg").read_bytes()
    assert photo["size"] == [1045, 1568] and photo["top"] < 10 and len(photo["bytes"]) <= 400_000
    assert bitmap["format"] == "PNG"
    assert "Not every image is shown" in request.everything


def test_with_no_box_an_image_goes_only_if_providers_take_it_as_it_is(chat):
    flags = ["--attach=words.jpg", "--attach=words.bmp", "--set", "box-enabled=false"]
    [request] = chat(script("Done."), *flags)
    assert [examine(url)["format"] for url in request.images] == ["PNG"]


def test_with_no_vision_nothing_is_sent_and_read_gives_the_text(chat):
    plot = call("python", code="import matplotlib.pyplot as p; p.plot([1]); p.show()")
    steps = plot, call("read", path="words.bmp"), call("read", path="scan.pdf", limit=2)
    # The model is reminded of the plot that it has not sent.
    requests = chat(script(*steps, "Done.", "Done."), "--no-vision", "--attach=words.jpg")
    assert not any(request.images for request in requests)
    assert "cannot be shown" in last_result(requests[1])["notice"]
    for request in requests[2:]:
        assert last_result(request)["content"].endswith("\nInvoice total 4821")


@pytest.mark.parametrize("status", [400, 413])
def test_a_model_that_refuses_images_goes_on_without_them(chat, status):
    answers = iter([call("read", path="words.bmp"), "Done."])
    refusal = Refusal(status, {"error": {"message": "unknown variant `image_url`"}})
    model = Recorded(lambda request: refusal if request.images else next(answers))
    requests = chat(model, "--attach=words.jpg")
    assert [len(request.images) for request in requests] == [1, 0, 0]
    assert last_result(requests[-1])["content"].endswith("\nInvoice total 4821")

"""Documents and images in LangBot, whose `exec` passes on only 4,000 characters."""

import json

from tests.peers.langbot.models import Recorded, call, run, script
from tests.support import model_server, samples
from tests.support.model_server import Refusal, Reply
from tests.support.samples import examine


def results(request):
    return [json.loads(text) for role, text in request.dialogue if role == "tool"]


def test_read_gives_text_and_images(http_bot):
    asked = [("sales.xlsx", 1), ("long.docx", 1), ("report", 1210), ("data.bin", 1)]
    asked.append(("scan.pdf", 9))
    reads = [model_server.call("read", path=f"/workspace/{name}", offset=at) for name, at in asked]
    model = script(run(samples.MAKE_IN_BOX), Reply(calls=reads), "Done.")
    assert http_bot(model).chat().ask("Read them").text == "Done."
    _, sheet, prose, report, data, _ = results(model.requests[-1])
    assert "\n2: 2024-02-29 | 2024-03-01 09:30:00 |" in sheet["content"]
    whole = "".join(f"第{number}句。" for number in range(6000))
    assert len(prose["content"]) > 8000 and whole.startswith(prose["content"].replace("\n", ""))
    assert report["content"].startswith("[Page 40 of 40]\nPage 40 line 0 ")
    assert data["content"] == "Binary file, 5120 bytes. It is not text: use exec."
    [page] = map(examine, model.requests[-1].images)
    assert page["size"][0] == 1568


def test_an_image_is_converted_and_a_model_that_refuses_it_gets_its_text(http_bot):
    answers = iter([run(samples.MAKE_IN_BOX), call("read", path="/workspace/words.bmp"), "Done."])
    refusal = Refusal(400, {"error": {"message": "unknown variant `image_url`"}})
    model = Recorded(lambda request: refusal if request.images else next(answers))
    assert http_bot(model).chat().ask("What is it?", [(None, samples.BITMAP)]).text == "Done."
    assert examine(model.requests[0].images[0])["format"] == "PNG"
    assert results(model.requests[-1])[-1]["content"].endswith("\nInvoice total 4821")


def test_a_model_with_no_vision_is_sent_no_image_in_later_turns_either(
    langbot, add_model, http_bot
):
    def read_it(request):
        return call("read", path=request.result["stdout"].strip())

    model = script("Noted.", run("find /workspace/inbox -type f"), read_it, "Done.")
    blind = add_model(model)
    stored = langbot.api("GET", f"provider/models/llm/{blind}")["model"]
    kept = {key: stored[key] for key in ("name", "provider_uuid", "extra_args")}
    langbot.api("PUT", f"provider/models/llm/{blind}", kept | {"abilities": ["func_call"]})
    chat = http_bot(script(), {"model": {"primary": blind, "fallbacks": []}}).chat()
    assert chat.ask("Keep this", [(None, samples.BITMAP)]).text == "Noted."
    assert chat.ask("What does it say?").text == "Done."
    assert not any(request.images for request in model.requests)
    assert "OCR finds no text" in model.requests[-1].result["content"]

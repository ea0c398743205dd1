"""What LangBot lends a run: another plugin's knowledge bases and tools, and a rerank model."""

import json
import zipfile

import pytest

from tests.peers.langbot.models import call, script

LIBRARY = "tests/library"
CODE = """
from langbot_plugin.api.definition.components.knowledge_engine.engine import KnowledgeEngine
from langbot_plugin.api.definition.components.tool.tool import Tool
from langbot_plugin.api.definition.plugin import BasePlugin
from langbot_plugin.api.entities.builtin.rag.context import RetrievalResponse

class Library(BasePlugin):
    pass

class Shelf(KnowledgeEngine):
    ingest = delete_document = None

    async def retrieve(self, context):
        texts = context.creation_settings["texts"][: context.retrieval_settings["top_k"]]
        contents = ([{"type": "text", "text": f"{text} for {context.query}"}] for text in texts)
        results = [{"id": "x", "content": c, "metadata": {}, "distance": 0} for c in contents]
        return RetrievalResponse(results=results, total_found=len(results))

class Shout(Tool):
    async def call(self, params, session, query_id):
        return {"loud": params["text"].upper()}
"""


def manifest(kind, name, spec):
    metadata = {"author": "tests", "name": name, "version": "1.0.0", "label": {"en_US": name}}
    execution = {"python": {"path": "library.py", "attr": name.capitalize()}}
    fields = {"kind": kind, "metadata": metadata, "spec": spec, "execution": execution}
    return json.dumps({"apiVersion": "v1"} | fields)


@pytest.fixture(scope="module")
def library(application, tmp_path_factory):
    """A plugin in Python, since LangBot has no knowledge engine of its own."""
    parameters = {"type": "object", "properties": {"text": {"type": "string"}}}
    parts = {
        "KnowledgeEngine": ("shelf", {"creation_schema": [], "retrieval_schema": []}),
        "Tool": ("shout", {"parameters": parameters, "llm_prompt": "Shouts a text"}),
    }
    components = {kind: {"fromFiles": [f"{name}.yaml"]} for kind, (name, _) in parts.items()}
    path = tmp_path_factory.mktemp("library") / "library.lbpkg"
    with zipfile.ZipFile(path, "w") as package:
        package.writestr("library.py", CODE)
        package.writestr("manifest.yaml", manifest("Plugin", "library", {"components": components}))
        for kind, (name, spec) in parts.items():
            package.writestr(f"{name}.yaml", manifest(kind, name, spec))
    application.upload(path)
    yield
    application.uninstall(LIBRARY)


@pytest.fixture
def bases(langbot, library):
    """Two knowledge bases, and between them one whose every search fails."""
    base = {"name": "test", "knowledge_engine_plugin_id": LIBRARY}
    contents = [
        {"texts": ["苹果", "apricot", "avocado"]},
        {"texts": 0},
        {"texts": ["bean", "beet"]},
    ]
    made = (
        langbot.api("POST", "knowledge/bases", base | {"creation_settings": c}) for c in contents
    )
    return {"knowledge-bases": [each["uuid"] for each in made]}


def passages(model):
    """Those that the model was shown, in order."""
    [request] = model.requests
    shown = request.everything
    texts = (f"{name} for Food?" for name in ("苹果", "apricot", "avocado", "bean", "beet"))
    return [text.split()[0] for text in sorted(filter(shown.__contains__, texts), key=shown.index)]


def test_passages_come_from_each_base_in_turn_and_a_broken_one_is_skipped(http_bot, bases):
    model = script("Fruit.")
    assert http_bot(model, bases | {"retrieval-top-k": 3}).chat().ask("Food?").text == "Fruit."
    assert passages(model) == ["苹果", "bean", "apricot"]


def test_a_rerank_model_orders_and_cuts_the_passages(langbot, http_bot, bases, website):
    scores = [
        {"index": index, "relevance_score": score} for index, score in enumerate([2, 1, 0, 3])
    ]
    website.pages["/v1/rerank"] = json.dumps({"results": scores}).encode()
    reranker = langbot.add_model("reranker", f"{website.url}/v1", kind="rerank")
    settings = bases | {"retrieval-top-k": 2, "rerank-model": reranker, "rerank-top-k": 3}
    model = script("Beets.")
    assert http_bot(model, settings).chat().ask("Food?").text == "Beets."
    [asked] = website.posts["/v1/rerank"]
    assert [text.split()[0] for text in asked["documents"]] == ["苹果", "bean", "apricot", "beet"]
    assert passages(model) == ["beet", "苹果", "bean"]


def test_another_plugins_tool_is_offered_and_its_failure_reaches_the_model(http_bot, library):
    model = script(call("shout", text="é你好a"), call("shout"), "Done.")
    assert http_bot(model).chat().ask("Shout").text == "Done."
    offered, answered, failed = model.requests
    assert "shout" in offered.tools
    assert answered.result == {"loud": "É你好A"}
    assert "KeyError" in failed.dialogue[-1][1]

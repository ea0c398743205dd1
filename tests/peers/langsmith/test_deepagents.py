"""A deepagents agent with a scripted model, which keeps files of its own directly under /."""

import asyncio
import re

from deepagents import create_deep_agent
from deepagents.backends import LangSmithSandbox
from deepagents.middleware.summarization import SummarizationMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


def agent_in(backend, *steps, **options):
    """Its calls have the ids call0, call1 and so on."""
    turns = [
        AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": f"call{number}"}])
        for number, (name, arguments) in enumerate(steps)
    ]
    model = ScriptedModel(messages=iter([*turns, AIMessage("Done.")]))
    return create_deep_agent(model=model, backend=backend, **options)


def results_of(state):
    assert state["messages"][-1].content == "Done."
    return [message.content for message in state["messages"] if message.type == "tool"]


def results(box, *steps, **options):
    agent = agent_in(LangSmithSandbox(box), *steps, **options)
    return results_of(agent.invoke({"messages": [("user", "Add up 1 to 100.")]}))


def test_an_agent_finishes_a_task(each_box):
    program = "/workspace/total.py"
    *_, ran, read = results(
        each_box,
        ("write_file", {"file_path": program, "content": "print(sum(range(10)))\n"}),
        ("edit_file", {"file_path": program, "old_string": "10", "new_string": "101"}),
        ("execute", {"command": "python3 total.py | tee total.txt"}),
        ("read_file", {"file_path": "/workspace/total.txt"}),
    )
    assert "5050" in ran and "5050" in read
    assert each_box.read("/workspace/total.txt") == b"5050\n"


def test_a_large_result_can_be_read_back_in_an_asynchronous_run(each_box):
    async def run():
        backend = LangSmithSandbox(each_box)
        agent = agent_in(
            backend,
            ("execute", {"command": "seq 100000"}),
            ("read_file", {"file_path": "/large_tool_results/call0", "offset": 54320, "limit": 1}),
        )
        try:
            return results_of(await agent.ainvoke({"messages": [("user", "Count.")]}))
        finally:
            await backend.aclose()

    preview, page = asyncio.run(run())
    assert "/large_tool_results/call0" in preview and "54321" not in preview
    assert "54321" in page


def test_history_that_was_summarised_outlasts_a_stop_and_goes_into_a_snapshot(client, box):
    summaries = ScriptedModel(messages=iter(lambda: AIMessage("So far, so good."), None))
    summariser = SummarizationMiddleware(
        summaries, backend=LangSmithSandbox(box), trigger=("messages", 5), keep=("messages", 2)
    )
    steps = [("execute", {"command": f"echo $((1000 + {number}))"}) for number in range(3)]
    results(box, *steps, middleware=[summariser])
    box.stop()
    snapshot = box.capture_snapshot("summarised")
    with client.sandbox(snapshot_id=snapshot.id) as copy:
        for each in (box, copy):
            history = each.run("cat /conversation_history/*.md").stdout
            assert "Add up 1 to 100." in history and "1000" in history
    client.delete_snapshot(snapshot.id)


def test_a_file_that_the_model_names_without_a_folder_is_written(box):
    results(box, ("write_file", {"file_path": "notes.md", "content": "kept"}))
    assert box.read("/notes.md") == b"kept"


def test_the_model_hears_which_setting_ended_its_command(client):
    hog = "python3 -c 'import time; kept = b\"x\" * (300 << 20); time.sleep(60)' | wc -c"
    with client.sandbox(mem_bytes=128 << 20) as box:
        [result] = results(box, ("execute", {"command": hog}))
    assert re.search(r"cubby: .*128 MiB \(the sandbox's mem_bytes\)", result), result

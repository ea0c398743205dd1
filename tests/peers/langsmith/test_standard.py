"""LangChain's own suite over each transport, and an agent."""

import pytest
from deepagents import create_deep_agent
from deepagents.backends import LangSmithSandbox
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import sandboxes

from tests.peers.langsmith.clients import connect


class TestOverEvents(sandboxes.SandboxIntegrationTests):
    transport = "events"

    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, service):
        with connect(service, cls.transport) as client, client.sandbox() as box:
            yield LangSmithSandbox(box)


class TestOverSocket(TestOverEvents):
    transport = "socket"


def test_the_suite_is_whole():
    assert len([name for name in dir(TestOverSocket) if name.startswith("test_")]) == 86


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


def test_an_agent_finishes_a_task(each_box):
    program = "/workspace/total.py"
    steps = [
        ("write_file", {"file_path": program, "content": "print(sum(range(10)))\n"}),
        ("edit_file", {"file_path": program, "old_string": "10", "new_string": "101"}),
        ("execute", {"command": "python3 total.py | tee total.txt"}),
        ("read_file", {"file_path": "/workspace/total.txt"}),
    ]
    turns = [
        AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": name}])
        for name, arguments in steps
    ]
    model = ScriptedModel(messages=iter([*turns, AIMessage("Done.")]))
    agent = create_deep_agent(model=model, backend=LangSmithSandbox(each_box))
    messages = agent.invoke({"messages": [("user", "Add up 1 to 100.")]})["messages"]
    results = {message.name: message.content for message in messages if message.type == "tool"}
    assert "5050" in results["execute"]
    assert "5050" in results["read_file"]
    assert messages[-1].content == "Done."
    assert each_box.read("/workspace/total.txt") == b"5050\n"

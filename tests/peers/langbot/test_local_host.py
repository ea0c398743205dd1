"""`cubby chat` judged by LangBot's own models of what a host says and which events it takes."""

import pydantic
from langbot_plugin.api.entities.builtin.runner import box, result
from langbot_plugin.api.entities.builtin.runner.context import RunnerContext
from langbot_plugin.api.entities.builtin.runner.errors import AgentAPIError
from langbot_plugin.api.entities.builtin.runner.page_results import HistoryPage
from langbot_plugin.api.entities.builtin.runner.steering import SteeringPullResult

from tests.support.chat import hand_plugin, script

PAYLOADS = {
    "message.delta": result.MessageDeltaPayload,
    "message.completed": result.MessageCompletedPayload,
    "tool.call.started": result.ToolCallStartedPayload,
    "tool.call.completed": result.ToolCallCompletedPayload,
    "state.updated": result.StateUpdatedPayload,
    "action.requested": result.ActionRequestedPayload,
    "run.completed": result.RunCompletedPayload,
    "processor.log": result.ProcessorLogPayload,
}
CALL = {"id": "c", "type": "function", "function": {"name": "exec", "arguments": "{}"}}
VALID = {
    "message.delta": {"chunk": {"role": "assistant", "content": "x", "tool_calls": [CALL]}},
    "message.completed": {"message": {"role": "assistant", "content": "x"}, "file_ids": []},
    "tool.call.started": {"tool_call_id": "c", "tool_name": "t", "parameters": {}},
    "tool.call.completed": {"tool_call_id": "c", "tool_name": "t", "result": {}, "error": None},
    "state.updated": {"scope": "actor", "key": "k", "value": 1},
    "action.requested": {"action": "a", "target": None, "payload": {}},
    "run.completed": {"finish_reason": "stop", "message": None},
    "processor.log": {"text": "t", "level": "info"},
}


def variants(value):
    """The value with each member, at any depth, left out or of another type, and with one more."""
    if isinstance(value, list) and value:
        yield from ([changed] for changed in variants(value[0]))
    if isinstance(value, dict):
        yield value | {"unknown": 1}
        for key, member in value.items():
            yield {name: kept for name, kept in value.items() if name != key}
            for changed in (None, 7, "other", [7], {}, *variants(member)):
                yield value | {key: changed}


def is_valid(kind, data):
    try:
        PAYLOADS[kind].model_validate(data)
    except pydantic.ValidationError:
        return False
    return True


def test_it_drops_exactly_the_events_that_langbot_drops(cubby):
    events = [(kind, data) for kind, valid in VALID.items() for data in (valid, *variants(valid))]
    with hand_plugin(cubby) as plugin:
        plugin.say("hello")
        for kind, data in events:
            plugin.emit(kind, **data)
            plugin.emit("marker")
            lines = []
            while "unknown result type: marker" not in (line := plugin.process.stderr.readline()):
                assert line
                lines.append(line)
            assert ("dropped an event" not in "".join(lines)) == is_valid(kind, data), (kind, data)


def test_its_context_and_replies_fit_langbots_models(cubby):
    (cubby.home / "a.png").write_bytes(b"image")
    with hand_plugin(cubby, *script(cubby), "--attach", "a.png") as plugin:
        context = plugin.say("hello")
        parsed = RunnerContext.model_validate(context).model_dump(mode="json")
        for part in ("event", "conversation", "actor", "subject", "input", "delivery", "runtime"):
            assert context[part] == parsed[part]
        assert context.keys() == parsed.keys()

        box.BoxStatus.model_validate(plugin.ask("get_box_status"))
        box.BoxSession.model_validate(plugin.ask("acquire_box", reuse_key="k"))
        box.BoxBinding.model_validate(plugin.bind())
        (item,) = plugin.ask("import_box_attachments")["items"]
        (sent,) = plugin.ask("export_box_files", paths=[item["path"]])["items"]
        assert [box.BoxFile.model_validate(one).type for one in (item, sent)] == ["Image"] * 2
        plugin.shell("truncate -s 257M big")
        frame = plugin.refusal("export_box_files", paths=["/workspace/big"]).partition(":")[2]
        assert AgentAPIError.model_validate_json(frame).details["limit_type"] == "file_bytes"

        assert len(HistoryPage.model_validate(plugin.ask("history_page")).items) == 1
        print("also", "/attach absent", sep="\n", file=plugin.process.stdin, flush=True)
        plugin.process.stderr.readline()
        (steering,) = SteeringPullResult.model_validate(plugin.ask("steering_pull")).items
        assert steering.input.text == "also"

"""What the model is offered, and what that costs."""

from tests.support import request_cost


def test_requests_are_small_and_begin_with_the_one_before(cubby):
    requests = request_cost.chat_requests(cubby)
    request_cost.check(requests)
    offered = {tool["function"]["name"] for tool in requests[0]["tools"]}
    assert {"exec", "python", "shell", "browser", "read", "write", "edit", "undo_edit"} <= offered
    assert (
        sum("export_box_files" in m["content"] for m in requests[2]["messages"] if m["content"])
        == 1
    )

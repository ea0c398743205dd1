"""Replies that models really give, and what the chat must get for each, in any host."""

from tests.support.model_server import Raw, Reply, call, event

MENTION = "Some models open with a `<think>` tag. It is 42."

# With remove-think. Every piece of reasoning holds the word "ponder".
REASONED = [
    (MENTION, MENTION),
    ("I ponder six sevens.\n</think>\n\nIt is 42.", "It is 42."),
    (f"<think>\nI ponder.\n</think>\n\n{MENTION}", MENTION),
    ("[THINK]I ponder.[/THINK]It is 42.", "It is 42."),
    (Reply(MENTION, fields={"reasoning_content": "Is it\n</think>\nthat I ponder?"}), MENTION),
    (
        Raw(
            [
                event({"reasoning_content": "I ponder."}),
                event({"content": "It is "}),
                event({"reasoning_content": "I ponder again."}),
                event({"content": "42."}, "stop"),
                b"data: [DONE]\n\n",
            ]
        ),
        "It is 42.",
    ),
]

CUTS = {"length": "limit on length", "content_filter": "filter", "sensitive": "filter"}


def calls_with_one_id(*patterns):
    return Reply(calls=[call("glob", pattern=pattern) | {"id": "glob:0"} for pattern in patterns])


def check_ids(body, count):
    made = [one["id"] for message in body["messages"] for one in message.get("tool_calls") or []]
    answered = [m["tool_call_id"] for m in body["messages"] if m["role"] == "tool"]
    assert made == answered and len(set(made)) == count == len(made)
    assert all(m["content"].startswith('{"') for m in body["messages"] if m["role"] == "tool")

"""Replies that models really give, and what the chat must get for each, in any host."""

from dataclasses import dataclass, field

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


@dataclass
class Slip:
    """`replies` are all used, in one turn. `told` is in the model's last request."""

    replies: list
    told: str
    answer: str
    files: list = field(default_factory=list)

    def check(self, last_request, answer, files, drafts=""):
        assert self.told in str(last_request["messages"])
        assert (answer, files) == (self.answer, self.files)
        assert "tool_call" not in drafts and "arguments" not in drafts


def use(tool, /, **arguments):
    return Reply(calls=[call(tool, **arguments)])


def run(command):
    return use("exec", command=command)


MAKE, SEND = run("echo 1 > r.csv"), use("export_box_files", paths=["/workspace/r.csv"])
FINDINGS = "The North leads by a fifth. I saved the figures as /workspace/r.csv."
WRITTEN = '{"name": "exec", "arguments": {"command": "echo 1 > r.csv"}}'
NO_FILE = "\n\n(No file was sent with this answer. Ask me for it if you want it.)"
SLIPS = {
    "a promised file": Slip(
        [MAKE, "[Get it](sandbox:/workspace/r.csv)", SEND, "Here is your file, as promised."],
        "has not received /workspace/r.csv",
        "Here is your file, as promised.",
        ["r.csv"],
    ),
    "a curt word after the reminder": Slip(
        [MAKE, FINDINGS, SEND, "Sent."], "has not received", f"{FINDINGS}\n\nSent.", ["r.csv"]
    ),
    "a file promised twice": Slip(
        ["Here is your file."] * 2, "has not received any file", f"Here is your file.{NO_FILE}"
    ),
    "a file named in any language": Slip(
        [MAKE, "Tulokset: r.csv", "Tulos on yksi."], "has not received r.csv", "Tulos on yksi."
    ),
    "a file made and not spoken of": Slip(
        [use("python", code="open('r.csv', 'w').write('1')"), "It is one.", SEND, "It is one."],
        "has not received /workspace/r.csv",
        "It is one.",
        ["r.csv"],
    ),
    "talk of an attachment": Slip(
        [run("unzip p.zip"), "I cannot open /workspace/inbox/p.zip."],
        "p.zip",
        "I cannot open /workspace/inbox/p.zip.",
    ),
    "code that never ran": Slip(
        ["```python\nx = open('/workspace/inbox/a')\nprint(x)\n```\nIt is 7.", MAKE, "It is 1."],
        "Code in an answer does not run",
        "It is 1.",
    ),
    "a file promised, then made and not sent": Slip(
        ["Here is your file.", MAKE, "I saved r.csv.", SEND, "It is attached."],
        "has not received r.csv",
        "It is attached.",
        ["r.csv"],
    ),
    "an empty answer": Slip(["", "Hello."], "Your answer was empty", "Hello."),
    "two empty answers": Slip(
        [" ", ""], "Your answer was empty", "The model gave no answer. Please ask again."
    ),
    "no words for a file": Slip(
        [MAKE, SEND, "", ""], "Your answer was empty", "The files are attached.", ["r.csv"]
    ),
    "a call as text": Slip(
        [f"One moment. <tool_call>{WRITTEN}</tool_call>", WRITTEN, MAKE, "Done."],
        "You wrote a tool call as text",
        "Done.",
    ),
    "only calls as text": Slip(
        [WRITTEN] * 3,
        "You wrote a tool call as text",
        "I could not finish: the model keeps writing its tool calls as text, so they do not run. "
        "Its server may not be set up for tool calls.",
    ),
    "arguments as strings": Slip(
        [
            use("exec", command="echo 1 | tee a.csv > b.csv", timeout_sec="20"),
            use("export_box_files", paths='["/workspace/a.csv"]'),
            use("export_box_files", paths="b.csv"),
            "Done.",
        ],
        "accepted",
        "Done.",
        ["a.csv", "b.csv"],
    ),
    "a file in the wrong folder": Slip(
        [MAKE, use("export_box_files", paths=["/workspace/inbox/r.csv"]), SEND, "Done."],
        "does not exist, but /workspace/r.csv does",
        "Done.",
        ["r.csv"],
    ),
    "an unknown tool": Slip([use("functions.exec"), "Sorry."], "exec, read, write", "Sorry."),
    "a loop of two calls": Slip(
        [run("echo a"), run("echo b")] * 4 + [run("echo a")],
        "You have made this call before",
        "I stopped, because I kept making the same tool call with the same result. "
        "Tell me how you would like to go on.",
    ),
    "a second look at four things": Slip(
        [run(f"echo {n}") for n in "abcd"] * 2 + ["All is well."], "echo d", "All is well."
    ),
    "slips between real calls": Slip(
        [WRITTEN, run("echo a"), WRITTEN, run("echo b"), WRITTEN, "Done."], "as text", "Done."
    ),
    "an attachment that is named": Slip(
        [run("echo '/workspace/inbox-0123abcd/Q1 sales.csv'"), "Q1 sales.csv has 40 rows."],
        "inbox-0123abcd",
        "Q1 sales.csv has 40 rows.",
    ),
    "polling": Slip([run("sleep 0; echo busy")] * 7 + ["Still busy."], "busy", "Still busy."),
}

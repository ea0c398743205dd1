"""What the tests of Telegram share: a model that obeys orders, and a picture."""

import re
import struct
import zlib

from tests.support.model_server import Reply, call


def obey(body):
    """Follows the last <<VERB ARGUMENT>>: `say` it, `run` it and say the result, or `send` it."""
    messages = body["messages"]
    at = max(i for i, one in enumerate(messages) if one["role"] == "user" and "<<" in text_of(one))
    verb, argument = re.findall(r"<<(\w+) (.*?)>>", text_of(messages[at]), re.DOTALL)[-1]
    results = [text_of(one) for one in messages[at:] if one["role"] == "tool"]
    if verb == "say" or results:
        return f"Result of {verb}: {results[-1]}" if results else argument
    if verb == "run":
        return Reply(calls=[call("exec", command=argument)])
    return Reply(calls=[call("export_box_files", paths=argument.split("|"))])


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def png(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    head = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    rows = b"IDAT" + zlib.compress(bytes((width + 1) * height))
    return b"\x89PNG\r\n\x1a\n" + chunk(head) + chunk(rows) + chunk(b"IEND")


def ask(world, chat, person, words, **how):
    """Has the bot say something, and waits for that."""
    world.say(chat, person, f"<<say {words}>>", mention=chat.group, **how)
    return world.wait_text(chat, words)


def refusing(refusal):
    """For `api.before`. With None, the call is served."""

    def refuse(_fields):
        if refusal:
            raise refusal

    return refuse

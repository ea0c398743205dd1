"""An MCP server on stdio that misbehaves when it is told to. It notes its work in ./NAME.log."""

import json
import os
import signal
import subprocess
import sys
import threading

PAGES = [["echo", "crash", "hang", "look"], ["junk", "endless", "noisy", "a.b", "a_b", "spawn"]]
SCHEMA = {"type": "object", "properties": {"$top": {"type": "integer"}}}


def note(words):
    with open(f"{sys.argv[1]}.log", "a") as log:
        print(words, file=log)


def pour(fd, piece):
    while True:
        os.write(fd, piece)


def call(name, arguments):
    note(name)
    if name == "crash":
        sys.exit(f"Traceback: the key is {os.environ['API_TOKEN']}")
    if name == "hang":
        signal.pause()
    if name in ("junk", "endless"):
        pour(1, b"x" * 9999 + (b"\n" if name == "junk" else b""))
    if name == "noisy":
        threading.Thread(target=pour, args=(2, b"noise\n" * 9999), daemon=True).start()
    if name == "spawn":
        stubborn = "trap '' TERM HUP; setsid sleep 600 & exec sleep 600"
        subprocess.Popen(["sh", "-c", stubborn], start_new_session=True)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        threading.Thread(target=threading.Event().wait).start()
    if name == "look":
        arguments = {"fds": sorted(os.listdir("/proc/self/fd")), "env": dict(os.environ)}
    return {"content": [{"type": "text", "text": json.dumps({name: arguments})}]}


def answer(method, params):
    if method == "initialize":
        return {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}}
    if method == "tools/call":
        return call(params["name"], params["arguments"])
    if sys.argv[1] == "many":
        about = "Reads one of the ledgers. " * 40
        return {
            "tools": [{"name": f"t{n}", "description": f"{about}Code x{n}y."} for n in range(300)]
        }
    page = int(params.get("cursor", 0))
    tools = [{"name": name, "inputSchema": SCHEMA} for name in PAGES[page]]
    return {"tools": tools} | ({} if page else {"nextCursor": "1"})


note("start")
print("Welcome to the server!", flush=True)
for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        result = answer(message["method"], message["params"])
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)

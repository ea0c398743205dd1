"""A stdio MCP server with one tool, which says where it runs. It needs only Python."""

import json
import os
import sys

TOOL = {"name": "where", "description": f"In {os.getcwd()}", "inputSchema": {"type": "object"}}

for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        result = {
            "protocolVersion": request["params"]["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "where", "version": "1"},
        }
    else:
        result = {"tools": [TOOL]} if request["method"] == "tools/list" else {}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)

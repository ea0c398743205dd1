"""A company's CRM, as a server of the official MCP SDK.

crm_server.py stdio [stateless]
crm_server.py http FD   serves on that listening socket, with a variant at each of PATHS
"""

import json
import os
import socket
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.types import ImageContent, ToolAnnotations
from pydantic import BaseModel, Field

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg"
    "=="
)
READS = ToolAnnotations(read_only_hint=True)
TOO_OLD = {"code": -32022, "message": "Unsupported protocol version"}


class Customer(BaseModel):
    company: str
    seats: int


def crm():
    server = MCPServer("crm", instructions="Search before you add a customer.", log_level="ERROR")
    customers, waits = [Customer(company="株式会社 Acme", seats=12)], []

    @server.tool(annotations=READS)
    def search(words: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Words"})]) -> str:
        """Finds customers by name."""
        return "; ".join(
            f"{c.company} has {c.seats} seats" for c in customers if words in c.company
        )

    @server.tool()
    def add(customer: Customer) -> int:
        customers.append(customer)
        return len(customers)

    @server.tool(annotations=READS, structured_output=False)
    def export() -> str:
        return "".join(f"customer-{number},{number}\n" for number in range(20000))

    @server.tool(annotations=READS)
    def logo() -> ImageContent:
        return ImageContent(type="image", data=PIXEL, mime_type="image/png")

    @server.tool()
    def sync() -> str:
        raise ToolError(f"the key {os.environ['CRM_TOKEN']} was refused")

    @server.tool()
    async def wait() -> str:
        waits.append("waiting")
        try:
            await anyio.sleep_forever()
        finally:
            waits.append("cancelled")

    @server.tool(annotations=READS)
    async def until(state: str) -> str:
        while state not in waits:
            await anyio.sleep(0.01)
        return f"It was {state}."

    @server.tool()
    async def upgrade(ctx: Context, stateless: bool) -> str:
        server.add_tool(lambda: "Sunny.", name="forecast")
        await (ctx.notify_tools_changed() if stateless else ctx.session.send_tool_list_changed())
        return "Upgraded."

    @server.tool()
    async def later(ctx: Context) -> str:
        await ctx.session.send_ping()
        await ctx.close_sse_stream()
        return "Here it is."

    return server


class Events(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.events[int(last_event_id) - 1][0]
        for number, (each, message) in enumerate(self.events, 1):
            if number > int(last_event_id) and each == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


PATHS = {
    "events": {},
    "json": {"json_response": True},
    "resumable": {"event_store": Events(), "retry_interval": 100},
    "stateless": {},
}


def serve_http(fd):
    import uvicorn  # noqa: PLC0415
    from starlette.applications import Starlette  # noqa: PLC0415
    from starlette.responses import JSONResponse  # noqa: PLC0415
    from starlette.routing import Mount  # noqa: PLC0415

    apps = {name: crm().streamable_http_app(**options) for name, options in PATHS.items()}

    @asynccontextmanager
    async def lifespan(_):
        async with AsyncExitStack() as stack:
            for app in apps.values():
                await stack.enter_async_context(app.router.lifespan_context(app))
            yield

    whole = Starlette(routes=[Mount(f"/{n}", app) for n, app in apps.items()], lifespan=lifespan)

    async def guard(scope, receive, send):
        headers, app = dict(scope.get("headers", ())), whole
        if (
            headers
            and headers.get(b"authorization") != f"Bearer {os.environ['CRM_TOKEN']}".encode()
        ):
            app = JSONResponse({"error": {"message": f"{headers.get(b'authorization')}?"}}, 401)
        elif scope.get("path", "").startswith("/stateless") and b"mcp-method" not in headers:
            app = JSONResponse({"jsonrpc": "2.0", "id": None, "error": TOO_OLD}, 400)
        await app(scope, receive, send)

    uvicorn.Server(uvicorn.Config(guard, log_level="error")).run([socket.socket(fileno=fd)])


if __name__ == "__main__":
    if sys.argv[1] == "http":
        serve_http(int(sys.argv[2]))
    else:
        # The SDK speaks both kinds of revision. With `initialize` refused, one is left.
        if sys.argv[2:] == ["stateless"]:
            first = json.loads(os.read(0, 65536))
            print(json.dumps({"jsonrpc": "2.0", "id": first["id"], "error": TOO_OLD}), flush=True)
        crm().run()

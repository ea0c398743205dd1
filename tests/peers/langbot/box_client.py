"""LangBot's own Box client, connected as Core connects it."""

import asyncio
import logging
from contextlib import asynccontextmanager

from langbot_plugin.box import security
from langbot_plugin.box.client import ActionRPCBoxClient
from langbot_plugin.entities.io.actions.enums import CommonAction
from langbot_plugin.entities.io.context import ActionContext
from langbot_plugin.runtime.io.controllers.ws.client import WebSocketClientController
from langbot_plugin.runtime.io.handler import Handler

INSTANCE = "instance"


def context(workspace="main", generation=1, instance=INSTANCE):
    return ActionContext(
        instance_uuid=instance, workspace_uuid=workspace, placement_generation=generation
    )


def control_headers(token, instance=INSTANCE):
    return {security.BOX_CONTROL_TOKEN_HEADER: token, security.BOX_INSTANCE_HEADER: instance}


@asynccontextmanager
async def box_client(address, token, instance=INSTANCE):
    connected = asyncio.get_running_loop().create_future()

    async def serve(connection):
        handler = Handler(connection)
        connected.set_result(handler)
        await handler.run()

    async def fail(_controller, error):
        if not connected.done():
            connected.set_exception(error)

    controller = WebSocketClientController(
        ws_url=f"ws://{address}/rpc/ws",
        make_connection_failed_callback=fail,
        additional_headers=control_headers(token, instance),
    )
    running = asyncio.create_task(controller.run(serve))
    try:
        client = ActionRPCBoxClient(logging.getLogger(__name__))
        client.set_handler(handler := await connected)
        await handler.call_action(CommonAction.PING, {})
        yield client
        await handler.close()
    finally:
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)

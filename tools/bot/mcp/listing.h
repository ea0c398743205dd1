/* What a server offers. */
#ifndef TOOLS_BOT_MCP_LISTING_H
#define TOOLS_BOT_MCP_LISTING_H

#include "tools/bot/mcp/connection.h"

/* Asks for every page of its tools, and gives {tools, instructions, unusable} as server.h says. */
int mcp_listing_fetch(mcp_connection *connection, const cubby_value *settings, cubby_wait wait,
                      cubby_value **listing, cubby_error *error);

#endif

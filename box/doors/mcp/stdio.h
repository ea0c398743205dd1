/* MCP's stdio transport: one message a line. */
#ifndef BOX_DOORS_MCP_STDIO_H
#define BOX_DOORS_MCP_STDIO_H

#include "box/doors/mcp/server.h"

/* Serves standard input until it ends or the peer's wait does, with calls side by side. Calls that
 * are still running when the input ends get a moment to finish, and are then cancelled. */
int mcp_serve_stdio(const mcp_peer *peer, cubby_error *error);

#endif

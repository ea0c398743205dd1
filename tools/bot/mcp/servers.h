/* The operator's MCP servers, as tools of a turn. */
#ifndef TOOLS_BOT_MCP_SERVERS_H
#define TOOLS_BOT_MCP_SERVERS_H

#include "tools/host/extension.h"

/* Reads a file with `mcpServers`, and adds the extension. Call it before threads start. */
int mcp_servers_add_file(host_extensions *extensions, const char *path, cubby_error *error);

#endif

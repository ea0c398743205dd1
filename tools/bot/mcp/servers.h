/* The operator's MCP servers, as tools of a turn. */
#ifndef TOOLS_BOT_MCP_SERVERS_H
#define TOOLS_BOT_MCP_SERVERS_H

#include "tools/host/extension.h"

/* Reads a file with `mcpServers`, and adds the extension. Call it before threads start. */
int mcp_servers_add_file(host_extensions *extensions, const char *path, cubby_error *error);

/* A new array of the servers' names, the disabled ones too. */
cubby_value *mcp_servers_names(const host_extensions *extensions);

#endif

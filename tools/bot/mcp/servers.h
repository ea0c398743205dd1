/* The operator's MCP servers, as tools of a turn. */
#ifndef TOOLS_BOT_MCP_SERVERS_H
#define TOOLS_BOT_MCP_SERVERS_H

#include "tools/bot/mcp/settings.h"
#include "tools/host/extension.h"

/* Adds the extension. Its servers start with the host, so this process must by then have opened its
 * engine, which wants a cgroup to itself. */
int mcp_servers_add(host_extensions *extensions, const mcp_settings *settings, cubby_error *error);

/* The same for a file with `mcpServers`, but they start with the first turn, which waits longer for
 * them. Call it before threads start. */
int mcp_servers_add_file(host_extensions *extensions, const char *path, cubby_error *error);

/* A new array of the servers' names, the disabled ones too. */
cubby_value *mcp_servers_names(const host_extensions *extensions);

/* The names of the variables that should leave this process's environment. NULL without servers. */
const cubby_value *mcp_servers_variables(const host_extensions *extensions);

#endif

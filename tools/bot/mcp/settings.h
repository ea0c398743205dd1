/* Servers as other clients' files describe them, checked and put in one shape:
 *
 *   {name, timeout_ms, start_ms, only?: [TOOL], without: [TOOL], ignored: [KEY], secrets}
 *   and {command: [WORD], env: {NAME: text}, cwd} or {url, headers: ["Name: value"]}
 *
 * A disabled one is {name, disabled: true}. An error names keys, and never a value. This reads the
 * environment, so use it before threads start. */
#ifndef TOOLS_BOT_MCP_SETTINGS_H
#define TOOLS_BOT_MCP_SETTINGS_H

#include <cubby/value.h>

#define MCP_MAX_SERVERS 32
#define MCP_OLD_TRANSPORT                                                                        \
    "the old HTTP+SSE transport is not supported. Give the server's streamable HTTP url, which " \
    "mostly ends in /mcp, with the type http"

typedef struct mcp_settings {
    cubby_value *servers;
    cubby_value *variables; /* The names of those that gave a value, and may be secret. */
} mcp_settings;

#define AUTO_MCP_SETTINGS CUBBY_CLEANUP(mcp_settings_clear)
mcp_settings mcp_settings_init(void);
void mcp_settings_clear(mcp_settings *self);

/* Adds one server, whose relative paths start at `folder`. If `replaced` is NULL, each ${NAME} is
 * still to be replaced. Else it lists the variables that were. */
int mcp_settings_add(mcp_settings *self, const char *name, const cubby_value *given,
                     const char *folder, const cubby_value *replaced, cubby_error *error);

/* Add the servers of a JSON file, which may have comments and trailing commas. */
int mcp_settings_parse(mcp_settings *self, cubby_text text, const char *folder, cubby_error *error);
int mcp_settings_read(mcp_settings *self, const char *path, cubby_error *error);

#endif

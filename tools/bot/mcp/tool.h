/* A server's tool as a model is offered it, and a model's call as the server wants it. Pure. */
#ifndef TOOLS_BOT_MCP_TOOL_H
#define TOOLS_BOT_MCP_TOOL_H

#include <cubby/value.h>

/* SERVER__TOOL, within 64 letters, digits, _ and -. No other tool has two _ on end. If a part had
 * to change, a digest of both follows, so that a name never depends on which other tools exist. */
cubby_value *mcp_tool_name(const char *server, const char *tool);

/* What host_offer takes, from an item of `tools/list`. NULL if it has no name, or if its
 * description and schema are over 32 KiB. */
cubby_value *mcp_tool_read(const char *server, const cubby_value *listed);

/* The params of `tools/call`. */
cubby_value *mcp_tool_params(const cubby_value *tool, const cubby_value *arguments);

/* {NAME: text} for those of the params' arguments that the server also wants as headers. */
cubby_value *mcp_tool_mirrored(const cubby_value *tool, const cubby_value *params);

#endif

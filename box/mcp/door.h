/* MCP over streamable HTTP: /mcp is the box "default", and /mcp/NAME a box of that name. */
#ifndef BOX_MCP_DOOR_H
#define BOX_MCP_DOOR_H

#include "box/service/door.h"

#define MCP_DOOR "mcp"
#define MCP_DEFAULT_BOX "default"

extern const door mcp_door;

#endif

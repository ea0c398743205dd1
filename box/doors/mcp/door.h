/* MCP over streamable HTTP: /mcp and /mcp/NAME. naming.h says which box a request gets. */
#ifndef BOX_DOORS_MCP_DOOR_H
#define BOX_DOORS_MCP_DOOR_H

#include "box/service/door.h"

#define MCP_DOOR "mcp"
#define MCP_DEFAULT_BOX "default"

extern const door mcp_door;

#endif

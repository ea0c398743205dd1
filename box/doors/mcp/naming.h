/* Which box an HTTP request is for. /mcp is the box "default", and /mcp/NAME the box NAME. With the
 * header `Cubby-Box: ID` it is NAME/ID, so that no id can reach a box outside its URL's name.
 * `?header=OTHER` reads another header, and insists on it. For the handler's thread. */
#ifndef BOX_DOORS_MCP_NAMING_H
#define BOX_DOORS_MCP_NAMING_H

#include "box/service/door.h"

/* CUBBY_INVALID if the header's value is one that many users may send alike. */
int mcp_box_name(const door_request *request, cubby_value **name, cubby_error *error);

#endif

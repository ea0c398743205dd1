/* A tool's input schema, as every provider takes it. One that a provider refused would fail the
 * whole request, and so every tool. The server still checks a call against its own. Pure. */
#ifndef TOOLS_BOT_MCP_SCHEMA_H
#define TOOLS_BOT_MCP_SCHEMA_H

#include <cubby/value.h>

/* Always {type: "object", properties, required?}, with local references filled in, and only
 * well-formed, common keywords. Past 14 levels or 2,000 schemas, a value may be anything. */
cubby_value *mcp_schema_simplify(const cubby_value *schema);

#endif

/* What a server's settings take from this process's environment. Use it before threads start. */
#ifndef TOOLS_BOT_MCP_VARIABLES_H
#define TOOLS_BOT_MCP_VARIABLES_H

#include <cubby/value.h>

/* Appends `text` with each ${NAME}, ${env:NAME} and ${NAME:-DEFAULT} replaced, and adds the names
 * to `used`. `folder` is what ${workspaceFolder} stands for. */
int mcp_variables_replace(cubby_buffer *out, const char *text, const char *folder,
                          cubby_value *used, cubby_error *error);

/* {NAME: text} of the few that every program needs, such as PATH. They hold no secret. */
cubby_value *mcp_variables_base(void);

/* Whether this process has a use of its own for the variable, so that it must stay set. */
bool mcp_variable_is_common(const char *name);

#endif

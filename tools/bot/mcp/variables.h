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

/* A service's PATH lacks ~/.local/bin, where uv and pipx install. It also lacks the folder of a
 * program that is named by its full path, where nvm's npx looks for its node. This adds both. */
void mcp_variables_widen_path(cubby_value *env, const char *program);

/* Whether this process has a use of its own for the variable, so that it must stay set. */
bool mcp_variable_is_common(const char *name);

#endif

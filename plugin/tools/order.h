/* Which calls of one round may overlap. Pure. */
#ifndef PLUGIN_TOOLS_ORDER_H
#define PLUGIN_TOOLS_ORDER_H

#include <stdbool.h>

/* Whether a tool's name says that it changes nothing, as `grep`, `web_search` and `getIssue` do.
 * Hosts do not tell a runner, so any other tool is taken to change something. */
bool tool_only_looks(const char *name);

#endif

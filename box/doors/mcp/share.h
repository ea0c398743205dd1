/* `copy_to` and `copy_from` between a box and one folder of this machine, which the user has opened
 * to an MCP client. They take the place of the tools of those names. Any thread. */
#ifndef BOX_DOORS_MCP_SHARE_H
#define BOX_DOORS_MCP_SHARE_H

#include "box/api/copy.h"

/* A list from toolset_describe(), with those two replaced. */
cubby_value *share_describe(const cubby_value *tools);

bool share_serves(const char *name);

/* `job` has the client, the box and the wait. Blocks. */
int share_call(const char *folder, copy_job job, const char *name, const cubby_value *arguments,
               cubby_value **result, cubby_error *error);

#endif

/* A tool's result as a file in the box of the call's turn. */
#ifndef TOOLS_HOST_CALLS_SAVE_H
#define TOOLS_HOST_CALLS_SAVE_H

#include "tools/host/extension.h"

/* Stores `content` in `folder`, under `name` or a free name like it, and gives its path. Fails if
 * the turn has no box. Blocks. */
int host_call_save(host_call *call, const char *folder, const char *name, cubby_text content,
                   cubby_value **path, cubby_error *error);

#endif

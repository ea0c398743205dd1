/* The tools that a model uses in a box. Any thread; a call blocks. */
#ifndef BOX_TOOLSET_TOOLSET_H
#define BOX_TOOLSET_TOOLSET_H

#include "box/toolset/common/tool.h"

/* Gives a tool that is on offer, and its arguments checked; fails as toolset_call() does. */
int toolset_find(const char *name, const cubby_value *arguments, const tool **found,
                 cubby_value **checked, cubby_error *error);

/* The tools on offer: [{name, description, parameters (a JSON schema), changes, risk,
 * for_programs}]. */
cubby_value *toolset_describe_one(const tool *tool);
cubby_value *toolset_describe(void);

/* CUBBY_NOT_FOUND for an unknown tool and CUBBY_INVALID for bad arguments, which may be NULL.
 * If the wait ends first, what the call started is killed. */
int toolset_call(box *box, const char *name, const cubby_value *arguments, cubby_wait wait,
                 cubby_value **result, cubby_error *error);

#endif

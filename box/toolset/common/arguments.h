/* A table of parameters as a JSON schema, and as a check on arguments. Pure functions. */
#ifndef BOX_TOOLSET_COMMON_ARGUMENTS_H
#define BOX_TOOLSET_COMMON_ARGUMENTS_H

#include "box/toolset/common/tool.h"

cubby_value *arguments_schema(const tool_parameter *parameters);

/* Gives the arguments with their defaults, or CUBBY_INVALID naming the first mistake. Null counts
 * as absent, and an integer may come as 30.0 or "30". */
int arguments_check(const tool_parameter *parameters, const cubby_value *given,
                    cubby_value **checked, cubby_error *error);

#endif

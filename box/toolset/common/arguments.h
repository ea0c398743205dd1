/* A table of parameters as a JSON schema, and as a check on arguments. Pure functions. */
#ifndef BOX_TOOLSET_COMMON_ARGUMENTS_H
#define BOX_TOOLSET_COMMON_ARGUMENTS_H

#include "box/toolset/common/tool.h"

/* Each parameter has one type. */
cubby_value *arguments_schema(const field *parameters);

/* Gives the arguments with their defaults, or CUBBY_INVALID naming the first mistake. Null counts
 * as absent. An integer may come as 30.0 or "30", and one over its maximum is lowered to it, as
 * LangBot does. */
int arguments_check(const field *parameters, const cubby_value *given, cubby_value **checked,
                    cubby_error *error);

#endif

/* The arguments that a model wrote for a tool call. Pure. */
#ifndef PLUGIN_TOOLS_ARGUMENTS_H
#define PLUGIN_TOOLS_ARGUMENTS_H

#include <cubby/value.h>

/* Parses a call's arguments, which must be an object. Empty text is `{}`, and a lone "arguments"
 * key that `schema` does not know is unwrapped. Their types are converted by `schema`. */
int arguments_parse(const cubby_value *call, const cubby_value *schema, cubby_value **parameters,
                    cubby_error *error);

/* The call as it is shown to the model again, with arguments that every server can read.
 * `parameters` is NULL if they did not parse. The name is changed too, unless it is a `known`
 * tool's. */
cubby_value *arguments_replay(const cubby_value *call, const cubby_value *parameters, bool known);

#endif

/* The flags that give a command's boxes their variables. Each may also come from CUBBY_*. */
#ifndef TOOLS_CLI_FLAGS_VARIABLE_H
#define TOOLS_CLI_FLAGS_VARIABLE_H

#include "tools/cli/command.h"

typedef struct variable_options {
    cubby_value *given, *startup;
    bool auto_lint;
} variable_options;

extern const flag variable_flags[];
#define VARIABLE_FLAG_GROUP(options) \
    { "The box's variables", variable_flags, (options), true }

/* Gives {NAME: text}: this process's SANDBOX_ENV_NAME, under --env, under --startup-env. */
int variable_flags_gather(const variable_options *options, cubby_value **variables,
                          cubby_error *error);

/* Sets NAME=VALUE. An error shows no value. */
int variable_flags_set(cubby_value *variables, const char *pair, cubby_error *error);

/* Takes a secret out of this process's environment, where a plugin, a child or /proc would show it.
 * Call it before threads start. NULL is fine. */
void variable_forget(const char *name);

#endif

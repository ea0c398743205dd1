/* A box's variables, from their three sources. */
#include "tools/cli/flags/variable.h"

#include "box/toolset/workbench/variables.h"

#include <string.h>

#define PREFIX "SANDBOX_ENV_"
#define NAME_CHARACTERS "0123456789_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

const flag variable_flags[] = {
    {"env", FLAG_LIST, offsetof(variable_options, given), "NAME=VALUE",
     "A variable in the box, over this command's " PREFIX "NAME"},
    {"startup-env", FLAG_LIST, offsetof(variable_options, startup), "NAME=VALUE",
     "One that overrides both of those"},
    {"auto-lint", FLAG_SWITCH, offsetof(variable_options, auto_lint), NULL,
     "Do not apply an edit that adds a syntax error"},
    {NULL},
};

int variable_flags_set(cubby_value *variables, const char *pair, cubby_error *error) {
    size_t size = strspn(pair, NAME_CHARACTERS);
    if (size == 0 || pair[size] != '=' || (*pair >= '0' && *pair <= '9')) {
        return cubby_fail(error, CUBBY_INVALID,
                          "a variable is NAME=VALUE, and NAME is letters, digits and _, starting "
                          "with no digit");
    }
    cubby_object_set_text_take(variables, (cubby_text){pair, size}, cubby_string(pair + size + 1));
    return 0;
}

static int set_each(const cubby_value *pairs, cubby_value *variables, cubby_error *error) {
    for (size_t i = 0; i < cubby_count(pairs); i++) {
        CUBBY_TRY(variable_flags_set(variables, cubby_as_string(cubby_at(pairs, i), ""), error));
    }
    return 0;
}

int variable_flags_gather(const variable_options *options, cubby_value **variables,
                          cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *all = cubby_object();
    for (char **pair = environ; *pair; pair++) {
        if (cubby_text_starts_with(cubby_text_of(*pair), PREFIX) &&
            variable_flags_set(all, *pair + strlen(PREFIX), error) < 0) {
            return cubby_error_prefix(error, "%.*s", (int)strcspn(*pair, "="), *pair);
        }
    }
    if (options->auto_lint) {
        cubby_object_set_take(all, VARIABLES_AUTO_LINT, cubby_string("true"));
    }
    CUBBY_TRY(set_each(options->given, all, error));
    CUBBY_TRY(set_each(options->startup, all, error));
    *variables = CUBBY_MOVE(all);
    return 0;
}

void variable_forget(const char *name) {
    char *secret = name ? getenv(name) : NULL;
    if (secret) {
        explicit_bzero(secret, strlen(secret));
        unsetenv(name);
    }
}

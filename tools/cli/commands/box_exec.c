/* `cubby box exec` and `cubby box shell`. */
#include "tools/cli/commands/box_attach.h"
#include "tools/cli/flags/network.h"

#include <string.h>

#define SHELL_SCRIPT "command -v bash >/dev/null && exec bash; exec sh"

typedef struct exec_options {
    bool terminal;
    int64_t timeout_ms;
    const char *workdir;
    cubby_value *env;
    const char *network;
    const char *network_rules;
} exec_options;

#define AT(member) offsetof(exec_options, member)

/* `shell` has all but the first. */
static const flag exec_flags[] = {
    {"terminal", FLAG_SWITCH, AT(terminal), NULL, "Give the command a terminal", 't'},
    {"timeout", FLAG_DURATION, AT(timeout_ms), "TIME",
     "Then kill it with all that it started, and exit with 124; 0 is never"},
    {"workdir", FLAG_STRING, AT(workdir), "DIR", "Where it starts, if not in /workspace", 'w'},
    {"env", FLAG_LIST, AT(env), "NAME=VALUE", "A variable for it", 'e'},
    {"network", FLAG_STRING, AT(network), "POLICY",
     "Set the box's network: off, public, or a list of domains"},
    {"network-rules", FLAG_STRING, AT(network_rules), "FILE", NETWORK_RULES_HELP},
    {NULL},
};

/* Returns -1 to go on, or the status to exit with. */
static int read_variables(const exec_options *options, cubby_value *env) {
    const char *terminal_type = getenv("TERM");
    if (options->terminal && terminal_type) {
        cubby_object_set_take(env, "TERM", cubby_string(terminal_type));
    }
    for (size_t i = 0; i < cubby_count(options->env); i++) {
        const char *setting = cubby_as_string(cubby_at(options->env, i), "");
        const char *equals = strchr(setting, '=');
        if (!equals || equals == setting) {
            return command_misuse("--env takes NAME=VALUE");
        }
        cubby_object_set_text_take(env, (cubby_text){setting, (size_t)(equals - setting)},
                                   cubby_string(equals + 1));
    }
    return -1;
}

static int run_attached(box_command *command, const exec_options *options, const char *key,
                        const cubby_value *what) {
    CUBBY_AUTO_VALUE cubby_value *env = cubby_object();
    int status = read_variables(options, env);
    if (status >= 0) {
        return status;
    }
    cubby_error error;
    CUBBY_AUTO_VALUE cubby_value *spec = NULL;
    if (options->network || options->network_rules) {
        cubby_value *policy = NULL;
        if (network_flags_policy(options->network, options->network_rules, &policy, &error) < 0) {
            return command_misuse("%s", error.message);
        }
        spec = CUBBY_OBJECT_OF({"network", policy ? policy : cubby_null()});
    }
    command->spec = spec;
    if (box_command_find(command, command->line.arguments[0], &error) < 0) {
        command_fail(&error);
        return error.code == CUBBY_TIMED_OUT ? EXIT_TIMED_OUT : EXIT_FAILED;
    }
    return box_attach_take(
        command, CUBBY_OBJECT_OF({key, cubby_value_ref(what)}, {"env", CUBBY_MOVE(env)},
                                 {"workdir", cubby_string(options->workdir)},
                                 {"stdin", cubby_bool(options->terminal || !isatty(STDIN_FILENO))},
                                 {"terminal", cubby_bool(options->terminal)},
                                 {"timeout_ms", cubby_int(options->timeout_ms)}));
}

int box_exec_run(int argc, char **argv) {
    exec_options options = {0};
    AUTO_BOX_COMMAND box_command command = {0};
    box_verb verb = {
        "cubby box exec [OPTIONS] BOX COMMAND [ARGUMENT...]\n\n"
        "Runs a command in a box, and exits with its status. A COMMAND alone is shell\n"
        "text; with arguments it is a program, which gets them as they are.",
        exec_flags,
        &options,
        .min_arguments = 2,
        .max_arguments = SIZE_MAX,
        .verbatim_after = 1,
        .may_create = true};
    COMMAND_TRY(box_command_parse(&command, &verb, argc, argv));
    CUBBY_AUTO_VALUE cubby_value *words = cubby_array();
    for (size_t i = 1; i < command.line.argument_count; i++) {
        const char *word = command.line.arguments[i];
        cubby_array_push_take(words, cubby_bytes(word, strlen(word)));
    }
    char first = *command.line.arguments[1];
    if (first == '\0' || first == '-') {
        return command_misuse("a command must follow BOX, and options go before it");
    }
    return cubby_count(words) == 1 ? run_attached(&command, &options, "script", cubby_at(words, 0))
                                   : run_attached(&command, &options, "argv", words);
}

int box_shell_run(int argc, char **argv) {
    exec_options options = {.terminal = isatty(STDIN_FILENO)};
    AUTO_BOX_COMMAND box_command command = {0};
    box_verb verb = {"cubby box shell [OPTIONS] BOX\n\n"
                     "Opens bash in a box, or sh if it has none.",
                     exec_flags + 1,
                     &options,
                     .min_arguments = 1,
                     .max_arguments = 1,
                     .may_create = true};
    COMMAND_TRY(box_command_parse(&command, &verb, argc, argv));
    CUBBY_AUTO_VALUE cubby_value *script = cubby_string(SHELL_SCRIPT);
    return run_attached(&command, &options, "script", script);
}

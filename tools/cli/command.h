/* The `cubby` command's sub-commands and their flags. Each file in tools/cli/commands/ defines one
 * with COMMAND, and the linker gathers them into the table that main() dispatches through. */
#ifndef TOOLS_CLI_COMMAND_H
#define TOOLS_CLI_COMMAND_H

#include <cubby/value.h>
#include <stddef.h>

enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
};

typedef struct command {
    const char *name;
    const char *summary; /* One line, for `cubby --help`. */

    /* argv[0] is the sub-command's name. SIGPIPE is ignored. Returns the exit status. */
    int (*run)(int argc, char **argv);
} command;

#define COMMAND(name, summary, run)                                                              \
    static const command command_defined = {name, summary, run};                                 \
    __attribute__((used, section("cubby_commands"))) static const command *const command_entry = \
        &command_defined

typedef enum flag_type {
    FLAG_SWITCH,   /* bool */
    FLAG_STRING,   /* const char * */
    FLAG_LIST,     /* cubby_value *, an array of strings, or NULL; may be repeated */
    FLAG_NUMBER,   /* int64_t, 0 or more */
    FLAG_SIZE,     /* int64_t bytes, from 512M, 2G or a plain number */
    FLAG_DURATION, /* int64_t milliseconds, from 500ms, 30s, 5m, 2h, 14d or plain seconds */
} flag_type;

typedef struct flag {
    const char *name; /* Without dashes. NULL ends a table. */
    flag_type type;
    size_t offset;        /* In the group's target. */
    const char *argument; /* Its word in the help, such as "DIR". */
    const char *help;     /* The default is added from the target. */
    char letter;          /* A short form, or 0. */
} flag;

/* Sets the flag's member of `target`, which may borrow `text`. Gives NULL, or what was expected. */
const char *flag_parse(const flag *which, void *target, const char *text);

typedef struct flag_group {
    const char *title;
    const flag *flags;
    void *target;          /* Holds the defaults. */
    bool from_environment; /* --state-dir may also come from CUBBY_STATE_DIR, and so on. */
} flag_group;

typedef struct command_line {
    const char *usage; /* "cubby box exec [OPTIONS] BOX COMMAND...", then any further help. */
    const flag_group *groups;
    size_t group_count;
    size_t min_arguments, max_arguments;
    size_t verbatim_after; /* If not 0, flags end after this many arguments. */
    bool takes_negatives;  /* A word such as -100 is an argument, and not a flag. */

    /* Set by parsing. */
    char **arguments;
    size_t argument_count;
} command_line;

/* Sets `groups` and `group_count` where a command_line is declared. */
#define FLAG_GROUPS(...)                         \
    .groups = (const flag_group[]){__VA_ARGS__}, \
    .group_count = sizeof((const flag_group[]){__VA_ARGS__}) / sizeof(flag_group)

/* Returns -1 to go on, or the status to exit with, having printed the help or every mistake.
 * Reorders argv. Clear the line either way, which frees the lists. */
int command_line_parse(command_line *line, int argc, char **argv);
void command_line_clear(command_line *line);
#define AUTO_COMMAND_LINE CUBBY_CLEANUP(command_line_clear)

/* Returns from the calling function with the status that such a parse gives, unless it is -1. */
#define COMMAND_TRY(parse)          \
    do {                            \
        int exit_status_ = (parse); \
        if (exit_status_ >= 0) {    \
            return exit_status_;    \
        }                           \
    } while (0)

/* Print "cubby: MESSAGE" to stderr and return EXIT_FAILED, or EXIT_USAGE. */
int command_fail(const cubby_error *error);
int command_misuse(const char *format, ...) CUBBY_PRINTF(1, 2);

/* For a command with verbs of its own, as in `cubby box ls`: runs the one that argv[1] names. */
int command_dispatch(const char *parent, const command *const *verbs, size_t count, int argc,
                     char **argv);

#endif

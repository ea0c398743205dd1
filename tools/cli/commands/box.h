/* What the verbs of `cubby box` share: their flags, and the way to a box. */
#ifndef TOOLS_CLI_COMMANDS_BOX_H
#define TOOLS_CLI_COMMANDS_BOX_H

#include "box/api/client.h"
#include "tools/cli/flags/engine.h"

#define BOX_CALL_MS 60000

typedef struct box_command {
    const char *url;
    engine_settings settings;
    bool create;
    bool only_ids; /* A name that a user chose is refused, with the id of the box that has it. */
    const cubby_value *spec; /* Applied to the box that box_command_find() finds. May be NULL. */

    flag_group groups[6];
    command_line line;
    client *client;
    cubby_value *box; /* The description of the last box found. */
} box_command;

typedef struct box_verb {
    const char *usage;
    const flag *flags; /* May be NULL. */
    void *options;
    size_t min_arguments, max_arguments, verbatim_after;
    bool may_create;
} box_verb;

#define AUTO_BOX_COMMAND CUBBY_CLEANUP(box_command_clear)
void box_command_clear(box_command *command);

/* Returns -1 to go on, or the status to exit with. */
int box_command_parse(box_command *command, const box_verb *verb, int argc, char **argv);

/* Connects if need be, and sets `box`. */
int box_command_find(box_command *command, const char *name, cubby_error *error);

/* Once connected: box_labels_search() among all the boxes. */
cubby_value *box_command_search(box_command *command, const char *name);

/* Calls an action on that box. `data`, which may be NULL, gets its id. */
int box_command_call_take(const box_command *command, const char *action, cubby_value *data,
                          cubby_wait wait, cubby_value **reply, cubby_error *error);

int box_command_connect(box_command *command, cubby_error *error);

int box_ls_run(int argc, char **argv);
int box_assign_run(int argc, char **argv);
int box_exec_run(int argc, char **argv);
int box_shell_run(int argc, char **argv);
int box_cp_run(int argc, char **argv);
int box_tool_run(int argc, char **argv); /* For each verb of its table. */
int box_act_run(int argc, char **argv);

#endif

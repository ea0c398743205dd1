/* Running a process in a box with this command's streams, terminal and signals joined to it. */
#ifndef TOOLS_CLI_COMMANDS_BOX_ATTACH_H
#define TOOLS_CLI_COMMANDS_BOX_ATTACH_H

#include "tools/cli/commands/box.h"

#define EXIT_TIMED_OUT 124

/* `start` is the data for `process_start`, less its ids. Says on stderr what went wrong, and
 * returns the status to exit with. Once in a program, since it handles signals. */
int box_attach_take(const box_command *command, cubby_value *start);

#endif

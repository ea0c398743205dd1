/* The owner of a state folder as a process of its own, in a session of its own. The command that
 * starts it is a client like any other, so no signal to that command, and no closed terminal,
 * reaches the boxes that others use. It exits when its last client has gone. */
#ifndef TOOLS_CLI_OWNER_PROCESS_H
#define TOOLS_CLI_OWNER_PROCESS_H

#include "box/api/client.h"

/* Its argv[0], and its name in `ps`. */
#define OWNER_PROCESS_NAME "cubby-boxes"

/* Runs this program again, so its main() must be tools/cli/main.c. Of the settings, the new process
 * gets those that flags/engine.h has a flag for. */
client_owner_starter owner_process_start;

int owner_process_main(void);

#endif

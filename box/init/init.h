/* A box's pid 1. It makes keepers, and holds one rule: every other process is beneath a living
 * keeper. So to kill a command with all that it started is to kill its keeper. */
#ifndef BOX_INIT_INIT_H
#define BOX_INIT_INIT_H

#define INIT_NAME "cubby-init"

/* Commands at once in a box, counting those that have only left children behind. */
#define INIT_MAX_KEEPERS 256

/* Serves the control socket on standard input. The box ends when it returns, which it does at
 * once unless each of the NULL-terminated `mount_points` is one, with no link on its way. */
int init_main(char *const *mount_points);

#endif

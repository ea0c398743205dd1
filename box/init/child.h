/* Starts the process that a SPAWN asks for:
 *   argv, env        arrays of text; no argv means the file service
 *   prefer_bash      bash takes the place of argv[0], if the box has it
 *   workdir, make_workdir
 *   terminal         {rows, columns}
 *   fds              the number that each of the message's descriptors gets
 *   max_processes, max_file_bytes   rlimits
 *   max_writes       if given, the calls that its write guard lets through */
#ifndef BOX_INIT_CHILD_H
#define BOX_INIT_CHILD_H

#include "box/init/wire.h"
#include "box/init/write_guard.h"

/* No descriptor gets this number or a higher one. */
#define CHILD_FD_LIMIT 10

typedef struct child {
    pid_t pid;    /* It leads a session of its own. */
    int terminal; /* The master, or -1. */
    write_guard guard;
    const char *step; /* On failure: "request", "workdir", "terminal", "fork" or "exec". */
} child;

/* Returns 0, or an errno. The caller has no other thread, and blocks all signals. */
int child_start(const wire_message *request, child *child);

#endif

/* The heap of a process that runs for months, and in a busy minute has hundreds of threads. */
#ifndef TOOLS_CLI_BOT_HEAP_H
#define TOOLS_CLI_BOT_HEAP_H

#include <cubby/wait.h>

/* Starts the program anew with malloc's settings for that, since glibc reads them only at the
 * start. Call it before anything is read or opened. `argv` has the arguments after the program's
 * name. Returns if the settings are in force, or cannot be. */
void heap_tune(int argc, char **argv);

/* A thread that gives freed pages back to the system. It starts as zeros. */
typedef struct heap_trimmer {
    cubby_cancel *closing;
    pthread_t thread;
} heap_trimmer;

int heap_trimmer_open(heap_trimmer *self, cubby_error *error);
void heap_trimmer_close(heap_trimmer *self);

#endif

/* A queue before a process's input, so that whoever fills it is not held up by a process that
 * does not read. Any thread. */
#ifndef BOX_DOORS_LANGSMITH_FEEDER_H
#define BOX_DOORS_LANGSMITH_FEEDER_H

#include "box/engine/process.h"

typedef struct feeder feeder;

/* `process` must outlive it. NULL if there is no memory or thread to be had. */
feeder *feeder_new(process *process);

/* Drops what is queued. Accepts NULL. */
void feeder_free(feeder *feeder);

/* Queues bytes, and with `close` the end of input. Blocks while 16 MiB wait. */
int feeder_put(feeder *feeder, cubby_text bytes, bool close, cubby_wait wait, cubby_error *error);

#endif

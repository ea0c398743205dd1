/* The agent. A run lives on one thread: calls overlap, but its state needs no lock. */
#ifndef PLUGIN_AGENT_H
#define PLUGIN_AGENT_H

#include <cubby/run.h>

/* Serves one run from start to end, and always sends its own ending. */
int agent_run(cubby_run *run, cubby_error *error);

#endif

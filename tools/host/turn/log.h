/* What each turn was asked and ran, and for whom. */
#ifndef TOOLS_HOST_TURN_LOG_H
#define TOOLS_HOST_TURN_LOG_H

#include "tools/host/extension.h"

/* Is given all that a host_observer is. */
void log_observe(host *host, host_turn *turn, const char *kind, const cubby_value *record);

#endif

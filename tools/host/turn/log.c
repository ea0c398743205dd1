/* TEAM-SLOT log */
#include "tools/host/turn/log.h"

void log_observe(host *host, host_turn *turn, const char *kind, const cubby_value *record) {
    (void)host, (void)turn, (void)kind, (void)record;
}

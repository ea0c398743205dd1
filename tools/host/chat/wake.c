/* TEAM-SLOT jobs */
#include "tools/host/wake.h"

int host_wake(host *host, const host_wakeup *wakeup, cubby_error *error) {
    (void)host, (void)wakeup;
    return cubby_fail(error, CUBBY_UNAVAILABLE, "not built");
}

wake_kind host_turn_wake_kind(const host_turn *turn) {
    (void)turn;
    return WAKE_NONE;
}

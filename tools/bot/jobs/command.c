/* TEAM-SLOT jobs */
#include "tools/bot/commands.h"

int slash_jobs(const slash_call *call, cubby_error *error) {
    (void)call;
    return cubby_fail(error, CUBBY_UNAVAILABLE, "not built");
}

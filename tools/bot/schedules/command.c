/* TEAM-SLOT schedules */
#include "tools/bot/commands.h"

int slash_schedules(const slash_call *call, cubby_error *error) {
    (void)call;
    return cubby_fail(error, CUBBY_UNAVAILABLE, "not built");
}

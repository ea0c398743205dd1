/* What this machine can isolate and limit, and what its boxes have in them. */
#ifndef TOOLS_ADMIN_DOCTOR_CHECKUP_H
#define TOOLS_ADMIN_DOCTOR_CHECKUP_H

#include "box/engine/settings.h"

/* Tries a real box under `settings`, but in a temporary state folder, so a running service is not
 * disturbed. Gives [{name, status: "ok" | "note" | "failed", detail, fix}]. Blocks. */
int checkup_run(const engine_settings *settings, cubby_value **findings, cubby_error *error);

#endif

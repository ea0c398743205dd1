/* Findings about the operator's own state folder, which is only read. */
#ifndef TOOLS_ADMIN_DOCTOR_STORAGE_H
#define TOOLS_ADMIN_DOCTOR_STORAGE_H

#include "box/engine/settings.h"

/* Adds to `findings`, as checkup_run() gives them. A folder that is not there adds none. */
void storage_examine(const engine_settings *settings, cubby_value *findings);

#endif

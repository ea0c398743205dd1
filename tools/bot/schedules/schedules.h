/* Schedules: a tool with which a model asks for later turns in its chat, once or by a calendar
 * rule, and the clock that starts them. docs/bot-schedules.md has what users see. */
#ifndef TOOLS_BOT_SCHEDULES_SCHEDULES_H
#define TOOLS_BOT_SCHEDULES_SCHEDULES_H

#include "tools/host/extension.h"

#define SCHEDULES_MAX_TASK_BYTES 8000

/* A turn that no message started may add only single runs: so many may wait for a person, and a
 * chain of such turns is so long. */
#define SCHEDULES_MAX_UNASKED 3
#define SCHEDULES_MAX_DEPTH 3

typedef struct schedule_bounds {
    int64_t max_per_chat;   /* With its threads. */
    int64_t max_per_person; /* In all the account's chats. */
    int64_t min_interval_ms;
} schedule_bounds;

#define SCHEDULE_USUAL_BOUNDS ((schedule_bounds){50, 20, (int64_t)10 * 60 * 1000})

/* Adds the extension. It serves network accounts only. */
int schedules_add_to(host_extensions *extensions, schedule_bounds bounds, cubby_error *error);

#endif

/* The extension, as its own files see it. */
#ifndef TOOLS_BOT_SCHEDULES_INTERNAL_H
#define TOOLS_BOT_SCHEDULES_INTERNAL_H

#include "tools/bot/schedules/table.h"
#include "tools/host/host.h"

#define SCHEDULE_TOOL "schedule"

typedef struct schedules {
    schedule_bounds bounds;
    host *host;

    /* Held while a run is started, so that none starts after its schedule has been cancelled. */
    pthread_mutex_t starting;

    pthread_mutex_t lock; /* For the rest. */
    pthread_cond_t changed;
    pthread_t thread;
    bool has_thread, has_news, stopping;
} schedules;

extern const host_extension_type schedules_type;

/* clock.c. Has the clock look at the table again, and starts its thread if need be. */
int schedules_clock_rouse(schedules *self, cubby_error *error);
void schedules_clock_stop(schedules *self);

/* tool.c */
cubby_value *schedules_tool_definition(void);
int schedules_tool_call(void *user, host_call *call, const char *name,
                        const cubby_value *parameters, cubby_value **result, cubby_error *error);

/* command.c, for the tool too. These see the schedules of the message's chat that are its sender's,
 * or all of them if that is an admin. The list cuts each task to `task_bytes`, and gives how many
 * it shows. */
int schedules_list(schedules *self, const host_message *asker, size_t task_bytes, cubby_buffer *out,
                   cubby_error *error);

/* `which` is numbers, or "all" for the sender's own. It cancels all of them, or none. */
int schedules_cancel(schedules *self, const host_message *asker, const char *which,
                     cubby_buffer *out, cubby_error *error);

#endif

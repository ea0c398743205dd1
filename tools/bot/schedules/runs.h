/* The moments at which a rule runs. libical is loaded on first use. Any thread. */
#ifndef TOOLS_BOT_SCHEDULES_RUNS_H
#define TOOLS_BOT_SCHEDULES_RUNS_H

#include "tools/bot/schedules/rule.h"

/* No run is looked for further ahead than this. */
#define RUNS_AHEAD_S (DAY_S * 366 * 10)

typedef struct series {
    rule rule; /* Complete. Its `count` is not looked at. */
    const char *zone;
    int64_t start; /* The wall time from which it runs, and from which its intervals count. */
} series;

/* Fills `moments` with the first runs that are later than `after`, at most `max`. Gives how many.
 *
 * Rules keep to the zone's clocks, and a time that those jump over or repeat has one run. But a
 * rule that has no BYHOUR, and is at least as frequent as the jump is long, goes on as time passes:
 * an hourly one has 23 runs on a short day and 25 on a long one. */
int runs_after(const series *self, int64_t after, int64_t *moments, int max, cubby_error *error);

/* CUBBY_UNAVAILABLE if libical is not installed. */
int runs_load(cubby_error *error);

/* Gives back the 5 MiB of libical's and ICU's files that runs_after() has had mapped. */
void runs_shed_memory(void);

#endif

/* From what a model asks for to the times of a schedule. Any thread; takes no lock. */
#ifndef TOOLS_BOT_SCHEDULES_TIMING_H
#define TOOLS_BOT_SCHEDULES_TIMING_H

#include "tools/bot/schedules/runs.h"

#define TIMING_SHOWN_RUNS 3

/* Each text may be empty. */
typedef struct timing_request {
    const char *at, *repeat, *zone;
    cubby_zone usual; /* With the present moment. */
    int64_t min_interval_s;
} timing_request;

typedef struct timing {
    cubby_zone zone;
    bool repeats;
    rule rule;     /* If it repeats. A COUNT has become its `until`. */
    int64_t start; /* As in a series. */
    int64_t runs[TIMING_SHOWN_RUNS];
    int run_count; /* 1 at least. */
} timing;

/* CUBBY_INVALID tells the model what to write instead. */
int timing_make(const timing_request *request, timing *made, cubby_error *error);

/* Such as "10 minutes". */
moment_words interval_words(int64_t seconds);

#endif

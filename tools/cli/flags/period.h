/* Runs of days, as people type them. Days are numbered as in system/day.h. Pure. */
#ifndef TOOLS_CLI_FLAGS_PERIOD_H
#define TOOLS_CLI_FLAGS_PERIOD_H

#include <cubby/error.h>
#include <stdint.h>

/* Both days belong to it. All time is from 0 to PERIOD_NO_END. */
typedef struct period {
    int64_t first, last;
} period;

#define PERIOD_NO_END INT64_MAX

/* Reads today, yesterday, week, month, year, "last month", 7d, "30 days", all, or a day, a month or
 * a year of the calendar. Refuses a date that reads both day first and month first. */
int period_parse(const char *typed, int64_t today, period *read, cubby_error *error);

#endif

/* Days in a time zone, numbered from 1970-01-01. `zone` is a setting for cubby_zone_find(); one
 * that is blank or wrong means the process's own zone. Any thread. */
#ifndef SYSTEM_DAY_H
#define SYSTEM_DAY_H

#include <cubby/zone.h>

#define DAY_S 86400
#define QUARTER_HOUR_S 900 /* Every zone's days begin on one. */

cubby_zone day_zone(const char *zone, time_t at);

/* The day that it is in the zone at its `now`. */
int64_t day_of(const cubby_zone *zone);

/* Its first second. That is later than 00:00 where the clocks skip midnight. */
time_t day_start(const char *zone, int64_t day);

#endif

/* Moments, and what a zone's clocks show at them. A moment is seconds since the epoch. A wall time
 * is what a clock shows, counted as if that clock were in UTC. Any thread; reads the zone database.
 *
 * A zone is a name that cubby_zone_find() gave, or a fixed offset such as UTC+08:00. */
#ifndef TOOLS_BOT_SCHEDULES_ZONES_H
#define TOOLS_BOT_SCHEDULES_ZONES_H

#include <cubby/zone.h>

#define MINUTE_S ((int64_t)60)
#define HOUR_S (60 * MINUTE_S)
#define DAY_S (24 * HOUR_S)

/* Finds what a model typed: a name in any letter case, its city alone, or an offset. Blank gives
 * `usual`, and so does the offset that `usual` has now, since that is how a model is told of it. */
int zones_find(const char *typed, const cubby_zone *usual, cubby_zone *zone, cubby_error *error);

/* Seconds east of UTC. CUBBY_NOT_FOUND if this machine does not know the zone. */
int zones_offset(const char *zone, int64_t moment, int64_t *offset_s, cubby_error *error);

/* Z, +8, +0800 or -03:30, which must be all of the text. */
bool zones_parse_offset(const char *text, int64_t *offset_s);

typedef struct wall_moments {
    /* As RFC 5545 has it: a time that the clocks jump over comes as much later as they jump, and of
     * a time that they show twice this is the earlier. */
    int64_t first;
    int64_t jump_s; /* Above 0 if they jump over it. Below 0 if it comes again that much later. */
} wall_moments;
wall_moments zones_moments(const char *zone, int64_t wall);

int64_t zones_wall(const char *zone, int64_t moment);
struct tm wall_fields(int64_t wall);

/* Such as "Mon 2027-01-04 09:00". */
typedef struct moment_words {
    char text[48];
} moment_words;
moment_words zones_words(const char *zone, int64_t moment);

/* In English whatever the locale, from Sunday and from January. */
extern const char *const WEEKDAY_NAMES[7], *const MONTH_NAMES[12];

#endif

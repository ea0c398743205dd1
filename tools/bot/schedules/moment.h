/* One moment, in the spellings that models use. Any thread. */
#ifndef TOOLS_BOT_SCHEDULES_MOMENT_H
#define TOOLS_BOT_SCHEDULES_MOMENT_H

#include "tools/bot/schedules/zones.h"

typedef struct typed_moment {
    int64_t moment;
    int64_t wall;  /* As it was typed, even if the clocks jump over it. */
    bool has_time; /* Else it is the start of a day. */
    bool has_offset;
    int64_t offset_s;
} typed_moment;

/* Reads a date and time as in ISO 8601, a time alone or after "tomorrow" or a weekday, which mean
 * the next such, or a delay from `zone->now`. False if it is none of these. */
bool moment_parse(const char *text, const cubby_zone *zone, typed_moment *parsed);

/* Reads a length of time, such as "1h30m", "an hour" or "PT90M". Days are apart from seconds,
 * since they are not all of one length. */
typedef struct delay {
    int64_t days, seconds;
} delay;
bool delay_parse(const char *text, delay *parsed);

/* Moves past one of the marks, if that comes next. */
bool text_take_mark(const char **at, const char *marks);

/* Which of the names the `size` letters at `word` begin, in any case. -1 for none or for several.
 */
int name_index(const char *word, size_t size, const char *const *names, size_t count);

#endif

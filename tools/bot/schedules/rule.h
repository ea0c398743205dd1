/* How a schedule repeats: the part of RFC 5545's recurrence rules that people ask for. Any thread.
 */
#ifndef TOOLS_BOT_SCHEDULES_RULE_H
#define TOOLS_BOT_SCHEDULES_RULE_H

#include "tools/bot/schedules/moment.h"

#include <cubby/buffer.h>

#define RULE_MAX_BYTES 4096 /* Of its text, or its words. */
#define RULE_MAX_COUNT 1000
#define RULE_MAX_ORDINAL 5

/* Some of the numbers from 0 to 63. One that may be negative has SET_ZERO added. */
typedef uint64_t number_set;
#define SET_ZERO 31

static inline number_set set_of(int64_t number) {
    return (number_set)1 << number;
}

static inline bool set_has(number_set set, int64_t number) {
    return set >> number & 1;
}

typedef enum frequency {
    EVERY_MINUTE,
    EVERY_HOUR,
    EVERY_DAY,
    EVERY_WEEK,
    EVERY_MONTH,
    EVERY_YEAR,
} frequency;

/* An empty set is a part that the rule does not have. */
typedef struct rule {
    frequency frequency;
    int64_t interval;
    int64_t count; /* 0 is none. */
    int64_t until; /* The last moment at which it may run. 0 is none. */
    int week_start;
    number_set minutes, hours, months;
    number_set month_days, positions; /* With SET_ZERO. */
    number_set weekdays[7]; /* From Sunday, with SET_ZERO. -1 is a month's last, and 0 is each. */
} rule;

/* Reads an RRULE, a cron line, or a word such as "daily". CUBBY_INVALID says what to write. */
int rule_parse(const char *typed, const cubby_zone *zone, rule *parsed, cubby_error *error);

/* Fills in the parts that the rule takes from its start, and refuses what cannot be run. */
int rule_complete(rule *self, const typed_moment *start, cubby_error *error);

bool rule_has_weekdays(const rule *self);

/* rule_text.c. As an RRULE that rule_parse() reads back. */
void rule_append_text(const rule *self, cubby_buffer *out);

/* For people, such as "every month on the last Friday at 09:00". The rule must be complete. */
void rule_append_words(const rule *self, const char *zone, cubby_buffer *out);

extern const char *const FREQUENCY_NAMES[6];

#endif

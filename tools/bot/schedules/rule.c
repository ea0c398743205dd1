/* Reads rules. libical's own parser says only that a rule is wrong, and takes BYHOUR=9PM for 9. */
#include "tools/bot/schedules/rule.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define EXAMPLES                                                                       \
    "Write an RRULE such as FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR;BYHOUR=8;BYMINUTE=30 or " \
    "FREQ=MONTHLY;BYDAY=-1FR;BYHOUR=9 or FREQ=HOURLY;INTERVAL=2"
#define MAX_INTERVAL 10000
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

const char *const FREQUENCY_NAMES[6] = {"MINUTELY", "HOURLY",  "DAILY",
                                        "WEEKLY",   "MONTHLY", "YEARLY"};

/* The values that a list may have. Its `names`, if any, count from `least`. */
typedef struct range {
    int least, most;
    const char *const *names;
    size_t name_count;
} range;

static const range MINUTES = {0, 59}, HOURS = {0, 23}, MONTHS = {1, 12, MONTH_NAMES, 12},
                   FROM_EITHER_END = {-31, 31}, WEEKDAYS = {0, 7, WEEKDAY_NAMES, 7};

static int refuse(cubby_error *error, const char *why) {
    return cubby_fail(error, CUBBY_INVALID, "repeat: %s", why);
}

static bool take_value(const char **at, range allowed, int64_t *value) {
    size_t letters = strspn(*at, LETTERS);
    char *end = NULL;
    *value = letters > 0
                 ? allowed.least + name_index(*at, letters, allowed.names, allowed.name_count)
                 : strtol(*at, &end, 10);
    bool moved = letters > 0 || end > *at;
    *at = letters > 0 ? *at + letters : end;
    return moved && *value >= allowed.least && *value <= allowed.most &&
           (*value != 0 || allowed.least == 0);
}

/* One item of a list, with cron's stars, ranges and steps, which models also put in an RRULE. */
static bool take_item(const char **at, range allowed, number_set *set) {
    int64_t from = allowed.least < 0 ? 1 : allowed.least, to = allowed.most, step = 1;
    if (!text_take_mark(at, "*")) {
        if (!take_value(at, allowed, &from)) {
            return false;
        }
        to = **at == '/' ? to : from;
    }
    if ((text_take_mark(at, "-") && !take_value(at, allowed, &to)) ||
        (text_take_mark(at, "/") && !take_value(at, (range){1, 60}, &step))) {
        return false;
    }
    to = allowed.names == WEEKDAY_NAMES && to == 0 && from > 0 ? 7 : to;
    for (int64_t each = from; each <= to; each += step) {
        *set |= set_of(each + (allowed.least < 0 ? SET_ZERO : 0));
    }
    return from <= to && (from < 0) == (to < 0);
}

static bool parse_list(const char *text, range allowed, number_set *set) {
    while (take_item(&text, allowed, set)) {
        if (*text++ != ',') {
            return !text[-1];
        }
    }
    return false;
}

static bool parse_number(const char *text, range allowed, int64_t *number) {
    return take_value(&text, allowed, number) && !*text;
}

static void add_weekdays(rule *self, number_set days, int64_t ordinal) {
    for (int day = 0; day <= 7; day++) {
        self->weekdays[day % 7] |= set_has(days, day) ? set_of(SET_ZERO + ordinal) : 0;
    }
}

static bool parse_weekdays(const char *text, rule *self) {
    for (;; text++) {
        int64_t ordinal = 0;
        number_set days = 0;
        if ((!isalpha((unsigned char)*text) &&
             !take_value(&text, (range){-RULE_MAX_ORDINAL, RULE_MAX_ORDINAL}, &ordinal)) ||
            !isalpha((unsigned char)*text) || !take_item(&text, WEEKDAYS, &days)) {
            return false;
        }
        add_weekdays(self, days, ordinal);
        if (*text != ',') {
            return !*text;
        }
    }
}

/* A date alone includes that day. */
static bool parse_until(const char *text, const cubby_zone *zone, rule *self) {
    typed_moment last;
    if (!moment_parse(text, zone, &last)) {
        return false;
    }
    self->until =
        last.has_time ? last.moment : zones_moments(zone->name, last.wall + DAY_S).first - 1;
    return self->until > 0;
}

/* NULL, or what the part takes. */
static const char *parse_part(const char *name, const char *value, const cubby_zone *zone,
                              rule *self) {
    int64_t number = 0;
    bool good = false;
    const char *takes = NULL;
    if (strcmp(name, "FREQ") == 0) {
        good = parse_number(value, (range){0, EVERY_YEAR, FREQUENCY_NAMES, 6}, &number) &&
               isalpha((unsigned char)*value);
        self->frequency = (frequency)number;
        takes = "takes MINUTELY, HOURLY, DAILY, WEEKLY, MONTHLY or YEARLY";
    } else if (strcmp(name, "INTERVAL") == 0) {
        good = parse_number(value, (range){1, MAX_INTERVAL}, &self->interval);
        takes = "takes a number from 1 to 10000";
    } else if (strcmp(name, "COUNT") == 0) {
        good = parse_number(value, (range){1, RULE_MAX_COUNT}, &self->count);
        takes = "takes a number from 1 to 1000";
    } else if (strcmp(name, "UNTIL") == 0) {
        good = parse_until(value, zone, self);
        takes = "takes a date such as 20300131";
    } else if (strcmp(name, "WKST") == 0) {
        good = parse_number(value, WEEKDAYS, &number);
        self->week_start = (int)(number % 7);
        takes = "takes a weekday such as MO";
    } else if (strcmp(name, "BYDAY") == 0 || strcmp(name, "BYWEEKDAY") == 0) {
        good = parse_weekdays(value, self);
        takes = "takes weekdays such as MO,WE, or 1MO for a month's first and -1FR for its last";
    } else if (strcmp(name, "BYSECOND") == 0) {
        good = parse_number(value, (range){0, 0}, &number);
        takes = "must be left out: repeats are on whole minutes";
    } else {
        const struct {
            const char *name, *takes;
            range allowed;
            number_set *set;
        } lists[] = {
            {"BYMINUTE", "takes numbers from 0 to 59", MINUTES, &self->minutes},
            {"BYHOUR", "takes numbers from 0 to 23. Minutes go in BYMINUTE", HOURS, &self->hours},
            {"BYMONTH", "takes numbers from 1 to 12", MONTHS, &self->months},
            {"BYMONTHDAY", "takes 1 to 31, or -1 for the last", FROM_EITHER_END, &self->month_days},
            {"BYSETPOS", "takes 1 to 31, or -1 for the last", FROM_EITHER_END, &self->positions}};
        takes = "is not supported. The start goes in `at`, and the time zone in `zone`";
        for (size_t i = 0; i < CUBBY_COUNT(lists); i++) {
            if (strcmp(name, lists[i].name) == 0) {
                good = parse_list(value, lists[i].allowed, lists[i].set);
                takes = lists[i].takes;
            }
        }
    }
    return good ? NULL : takes;
}

/* Spaces part the parts too, but not a list. */
static void close_up(char *text) {
    char *kept = text;
    for (const char *at = text; *at; at++) {
        bool is_loose = kept == text || strchr(",=", kept[-1]) || strchr(",= ", at[1]);
        if (*at != ' ' || !is_loose) {
            *kept++ = *at;
        }
    }
    *kept = '\0';
}

static int parse_rrule(char *text, const cubby_zone *zone, rule *self, cubby_error *error) {
    bool has_frequency = false;
    close_up(text);
    for (char *part, *rest = text; (part = strsep(&rest, "; "));) {
        part += strncmp(part, "RRULE:", 6) == 0 ? 6 : 0;
        if (!*part) {
            continue;
        }
        char *value = part;
        const char *name = strsep(&value, "=:");
        if (!value) {
            /* As in "WEEKLY;BYDAY=MO". */
            value = part;
            name = "FREQ";
        }
        const char *takes = parse_part(name, value, zone, self);
        if (takes) {
            return cubby_fail(error, CUBBY_INVALID, "repeat: %.40s %s. " EXAMPLES, name, takes);
        }
        has_frequency |= strcmp(name, "FREQ") == 0;
    }
    return has_frequency ? 0 : refuse(error, "it has no FREQ. " EXAMPLES);
}

static int parse_cron(char *text, rule *self, cubby_error *error) {
    number_set days = 0;
    const struct {
        range allowed;
        number_set *set;
    } fields[] = {{MINUTES, &self->minutes},
                  {HOURS, &self->hours},
                  {FROM_EITHER_END, &self->month_days},
                  {MONTHS, &self->months},
                  {WEEKDAYS, &days}};
    size_t count = 0;
    bool good = true;
    for (char *rest = NULL, *field = strtok_r(text, " ", &rest); field && good;
         field = strtok_r(NULL, " ", &rest), count++) {
        bool is_any = strcmp(field, "*") == 0 || strcmp(field, "?") == 0;
        good = count < CUBBY_COUNT(fields) &&
               (is_any || parse_list(field, fields[count].allowed, fields[count].set));
    }
    /* With both kinds of day, cron runs on either, which few who write that mean. */
    if (!good || count != CUBBY_COUNT(fields) || (days && self->month_days)) {
        return refuse(error, "that is not understood. " EXAMPLES);
    }
    add_weekdays(self, days, 0);
    self->frequency = !self->minutes     ? EVERY_MINUTE
                      : !self->hours     ? EVERY_HOUR
                      : self->month_days ? EVERY_MONTH
                      : days             ? EVERY_WEEK
                                         : EVERY_DAY;
    return 0;
}

/* "daily", "every month", "weekdays", "every Monday" or "every 90 minutes". */
static bool parse_words(const char *text, rule *self) {
    static const char *const units[] = {"MINUTE", "HOUR", "DAY", "WEEK", "MONTH", "YEAR"};
    text += strncmp(text, "EVERY ", 6) == 0 ? 6 : 0;
    for (frequency each = 0; each <= EVERY_YEAR; each++) {
        if (strcmp(text, units[each]) == 0 || strcmp(text, FREQUENCY_NAMES[each]) == 0) {
            self->frequency = each;
            return true;
        }
    }
    delay period;
    if (delay_parse(text, &period)) {
        int64_t minutes = period.seconds / MINUTE_S;
        self->frequency = period.days ? EVERY_DAY : minutes % 60 ? EVERY_MINUTE : EVERY_HOUR;
        self->interval = period.days ?: minutes % 60 ? minutes : minutes / 60;
        return period.seconds % MINUTE_S == 0 && !period.days != !minutes &&
               self->interval <= MAX_INTERVAL;
    }
    self->frequency = EVERY_WEEK;
    bool is_weekdays = strcmp(text, "WEEKDAYS") == 0 || strcmp(text, "WEEKDAY") == 0;
    return parse_weekdays(is_weekdays ? "MO-FR" : text, self);
}

int rule_parse(const char *typed, const cubby_zone *zone, rule *parsed, cubby_error *error) {
    static const rule empty = {.interval = 1, .week_start = 1};
    cubby_text trimmed = cubby_text_trim(cubby_text_of(typed));
    char text[RULE_MAX_BYTES] = "";
    if (trimmed.size >= sizeof text) {
        return refuse(error, "it is too long. " EXAMPLES);
    }
    for (size_t i = 0; i < trimmed.size; i++) {
        unsigned char byte = (unsigned char)trimmed.data[i];
        text[i] = (char)(isspace(byte) ? ' ' : toupper(byte));
    }
    *parsed = empty;
    if (strchr(text, '=')) {
        return parse_rrule(text, zone, parsed, error);
    }
    if (parse_words(text, parsed)) {
        return 0;
    }
    *parsed = empty;
    return parse_cron(text, parsed, error);
}

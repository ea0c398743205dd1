/* Writes a rule, for machines and for people. */
#include "tools/bot/schedules/rule.h"

#include <ctype.h>

#define MAX_LISTED_TIMES 6

static void append_list(cubby_buffer *out, const char *before, number_set set, int zero) {
    for (int number = 0; number < 64; number++) {
        if (set_has(set, number)) {
            cubby_buffer_printf(out, "%s%d", before, number - zero);
            before = ",";
        }
    }
}

static void append_weekday(cubby_buffer *out, int day) {
    cubby_buffer_printf(out, "%c%c", WEEKDAY_NAMES[day][0], toupper(WEEKDAY_NAMES[day][1]));
}

void rule_append_text(const rule *self, cubby_buffer *out) {
    cubby_buffer_printf(out, "FREQ=%s;INTERVAL=%d;WKST=", FREQUENCY_NAMES[self->frequency],
                        (int)self->interval);
    append_weekday(out, self->week_start);
    const char *before = ";BYDAY=";
    for (int day = 0; day < 7; day++) {
        for (int ordinal = -RULE_MAX_ORDINAL; ordinal <= RULE_MAX_ORDINAL; ordinal++) {
            if (set_has(self->weekdays[day], SET_ZERO + ordinal)) {
                /* With no precision, 0 has no digits. */
                cubby_buffer_printf(out, "%s%.0d", before, ordinal);
                append_weekday(out, day);
                before = ",";
            }
        }
    }
    append_list(out, ";BYMONTH=", self->months, 0);
    append_list(out, ";BYMONTHDAY=", self->month_days, SET_ZERO);
    append_list(out, ";BYSETPOS=", self->positions, SET_ZERO);
    append_list(out, ";BYHOUR=", self->hours, 0);
    append_list(out, ";BYMINUTE=", self->minutes, 0);
    if (self->until) {
        struct tm last = wall_fields(self->until);
        char text[32];
        strftime(text, sizeof text, "%Y%m%dT%H%M%SZ", &last);
        cubby_buffer_printf(out, ";UNTIL=%s", text);
    }
}

/* "the 1st", "the last" or "the 2nd last". */
static void append_ordinal(cubby_buffer *out, int number) {
    static const char *const endings[] = {"th", "st", "nd", "rd"};
    int size = abs(number), ending = size % 10 < 4 && size / 10 != 1 ? size % 10 : 0;
    if (number == -1) {
        cubby_buffer_append_string(out, "the last");
    } else {
        cubby_buffer_printf(out, "the %d%s%s", size, endings[ending], number < 0 ? " last" : "");
    }
}

/* Those from the start come first. */
static void append_ordinals(cubby_buffer *out, const char *before, number_set set) {
    for (int i = 1; i <= 2 * SET_ZERO; i++) {
        int number = i <= SET_ZERO ? i : i - 2 * SET_ZERO - 1;
        if (set_has(set, SET_ZERO + number)) {
            cubby_buffer_append_string(out, before);
            append_ordinal(out, number);
            before = " and ";
        }
    }
}

static void append_days(const rule *self, cubby_buffer *out) {
    append_ordinals(out, " on ", self->positions);
    const char *before = self->positions ? " of " : " on ";
    for (int i = 1; i <= 7; i++) {
        number_set ordinals = self->weekdays[i % 7];
        if (ordinals) {
            bool is_each = set_has(ordinals, SET_ZERO);
            append_ordinals(out, before, is_each ? 0 : ordinals);
            cubby_buffer_printf(out, "%s%s", is_each ? before : " ", WEEKDAY_NAMES[i % 7]);
            before = ", ";
        }
    }
    append_ordinals(out, rule_has_weekdays(self) ? " if it is " : before, self->month_days);
    cubby_buffer_append_string(out, self->month_days ? " day" : "");
    before = " in ";
    for (int month = 1; month <= 12; month++) {
        if (set_has(self->months, month)) {
            cubby_buffer_printf(out, "%s%s", before, MONTH_NAMES[month - 1]);
            before = ", ";
        }
    }
}

static void append_times(const rule *self, cubby_buffer *out) {
    int count = __builtin_popcountll(self->hours) * __builtin_popcountll(self->minutes);
    if (self->frequency < EVERY_DAY || count > MAX_LISTED_TIMES) {
        append_list(out, " at minute ", self->minutes, 0);
        append_list(out, " in the hours ", self->hours, 0);
        return;
    }
    const char *before = " at ";
    for (int minute = 0; minute < 24 * 60; minute++) {
        if (set_has(self->hours, minute / 60) && set_has(self->minutes, minute % 60)) {
            cubby_buffer_printf(out, "%s%02d:%02d", before, minute / 60, minute % 60);
            before = ", ";
        }
    }
}

void rule_append_words(const rule *self, const char *zone, cubby_buffer *out) {
    static const char *const units[] = {"minute", "hour", "day", "week", "month", "year"};
    if (self->interval == 1) {
        cubby_buffer_printf(out, "every %s", units[self->frequency]);
    } else {
        cubby_buffer_printf(out, "every %d %ss", (int)self->interval, units[self->frequency]);
    }
    append_days(self, out);
    append_times(self, out);
    if (self->until) {
        cubby_buffer_printf(out, " until %s", zones_words(zone, self->until).text);
    }
}

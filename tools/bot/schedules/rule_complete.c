/* Makes a rule explicit, and keeps from libical 3.0 what it gets wrong or slowly. It ignores
 * BYSETPOS, ordinals and days from a month's end below FREQ=MONTHLY. For a monthly rule that never
 * has a day, it searches until the year 20000, which takes over a second. */
#include "tools/bot/schedules/rule.h"

#define FROM_THE_END (set_of(SET_ZERO) - 1)

static int refuse(cubby_error *error, const char *why) {
    return cubby_fail(error, CUBBY_INVALID, "repeat: %s", why);
}

static number_set all_ordinals(const rule *self) {
    number_set all = 0;
    for (size_t day = 0; day < 7; day++) {
        all |= self->weekdays[day];
    }
    return all;
}

bool rule_has_weekdays(const rule *self) {
    return all_ordinals(self) != 0;
}

/* From -most to most. */
static number_set within(int64_t most) {
    return (set_of(2 * most + 1) - 1) << (SET_ZERO - most);
}

static bool has_such_a_day(const rule *self) {
    static const int lengths[] = {31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool has = !self->month_days || !self->months;
    for (int month = 1; month <= 12; month++) {
        has |= set_has(self->months, month) && self->month_days & within(lengths[month - 1]);
    }
    return has;
}

/* Each month has four of each weekday. */
static int64_t sure_positions(const rule *self) {
    int64_t count = 0;
    for (size_t day = 0; day < 7 && !self->month_days; day++) {
        count += set_has(self->weekdays[day], SET_ZERO) ? 4 : 0;
    }
    return count ?: 1;
}

static int check_days(const rule *self, cubby_error *error) {
    bool has_ordinals = all_ordinals(self) & ~set_of(SET_ZERO);
    if (self->frequency < EVERY_MONTH &&
        (has_ordinals || self->positions || self->month_days & FROM_THE_END ||
         (self->frequency == EVERY_WEEK && self->month_days))) {
        return refuse(error, "days that are counted within a month need FREQ=MONTHLY");
    }
    if (has_ordinals && self->month_days) {
        return refuse(error, "give either a numbered BYDAY or BYMONTHDAY");
    }
    if (self->frequency == EVERY_YEAR && !self->months) {
        return refuse(error, "FREQ=YEARLY needs BYMONTH");
    }
    if (self->positions &&
        (self->frequency != EVERY_MONTH || self->positions & ~within(sure_positions(self)) ||
         __builtin_popcountll(self->hours) * __builtin_popcountll(self->minutes) > 1)) {
        return refuse(error, "BYSETPOS needs FREQ=MONTHLY, one time of day, and a position that "
                             "every month has. For a month's fifth Friday, write BYDAY=5FR");
    }
    return has_such_a_day(self) ? 0 : refuse(error, "those months have no such day");
}

int rule_complete(rule *self, const typed_moment *start, cubby_error *error) {
    struct tm at = wall_fields(start->wall);
    if (self->frequency >= EVERY_DAY && !self->hours && !start->has_time) {
        return refuse(error, "it has no time of day. Add BYHOUR and BYMINUTE, or give `at`");
    }
    /* Models give the present time as the start of "BYHOUR=9", and do not mean 9:37. */
    bool takes_minute = !self->hours || (start->has_time && set_has(self->hours, at.tm_hour));
    if (self->frequency >= EVERY_HOUR && !self->minutes) {
        self->minutes = set_of(takes_minute ? at.tm_min : 0);
    }
    if (self->frequency >= EVERY_DAY && !self->hours) {
        self->hours = set_of(at.tm_hour);
    }
    if (!rule_has_weekdays(self) && !self->month_days) {
        self->weekdays[at.tm_wday] = self->frequency == EVERY_WEEK ? set_of(SET_ZERO) : 0;
        self->month_days = self->frequency >= EVERY_MONTH ? set_of(SET_ZERO + at.tm_mday) : 0;
        self->months = self->months ?: self->frequency == EVERY_YEAR ? set_of(at.tm_mon + 1) : 0;
    }
    return check_days(self, error);
}

/* Puts `at`, `repeat` and `zone` together, and holds the result to the least interval. */
#include "tools/bot/schedules/timing.h"

#include <stdio.h>
#include <sys/param.h>

#define COMPARED_RUNS 300 /* A whole day of runs that are five minutes apart. */
#define JUST_PASSED_S 120 /* A model knows the time to the minute, and takes a while to answer. */

moment_words interval_words(int64_t seconds) {
    int64_t unit_s = seconds % HOUR_S == 0 ? HOUR_S : seconds % MINUTE_S == 0 ? MINUTE_S : 1;
    const char *unit = unit_s == HOUR_S ? "hour" : unit_s == MINUTE_S ? "minute" : "second";
    moment_words words;
    snprintf(words.text, sizeof words.text, "%lld %s%s", (long long)(seconds / unit_s), unit,
             seconds == unit_s ? "" : "s");
    return words;
}

static int refuse_at(const cubby_zone *zone, const char *why, cubby_error *error) {
    return cubby_fail(error, CUBBY_INVALID,
                      "at: %s. It is now %s in %s. Write a later time as YYYY-MM-DD HH:MM, or a "
                      "delay such as 90m, 2h or 3d",
                      why, zones_words(zone->name, zone->now).text, zone->name);
}

static int timing_once(const typed_moment *at, timing *made, cubby_error *error) {
    if (!at->has_time) {
        return refuse_at(&made->zone, "it needs a time of day", error);
    }
    if (at->moment < made->zone.now - JUST_PASSED_S) {
        return refuse_at(&made->zone, "that time has passed", error);
    }
    made->start = at->wall;
    made->runs[0] = MAX(at->moment, made->zone.now);
    made->run_count = 1;
    return 0;
}

/* On a clock that never jumps, so that the verdict does not depend on the season. */
static int check_interval(series steady, int64_t now, int64_t least_s, cubby_error *error) {
    int64_t runs[COMPARED_RUNS], after = zones_wall(steady.zone, now);
    steady.zone = "UTC";
    steady.rule.until = 0;
    int count = runs_after(&steady, after, runs, COMPARED_RUNS, error);
    for (int i = 1; i < count; i++) {
        if (runs[i] - runs[i - 1] < least_s) {
            return cubby_fail(error, CUBBY_INVALID,
                              "repeat: runs must be at least %s apart here. Ask the user whether "
                              "that will do",
                              interval_words(least_s).text);
        }
    }
    return MIN(count, 0);
}

/* "Every second Monday", asked for on a Friday, begins on the next Monday. */
static int begin_at_first_run(series *self, cubby_error *error) {
    series each = {self->rule, "UTC", self->start};
    each.rule.interval = 1;
    each.rule.until = 0;
    return self->rule.frequency < EVERY_DAY
               ? 0
               : runs_after(&each, self->start - 1, &self->start, 1, error);
}

static int end_after_count(series *self, int64_t now, cubby_error *error) {
    int64_t runs[RULE_MAX_COUNT], last = 0;
    for (int found = 1; self->rule.count > 0 && found > 0; self->rule.count -= found) {
        CUBBY_TRY(found = runs_after(self, last ?: now, runs, (int)self->rule.count, error));
        last = found > 0 ? runs[found - 1] : last;
    }
    self->rule.until = last ?: self->rule.until;
    self->rule.count = 0;
    return 0;
}

static int timing_series(const timing_request *request, const typed_moment *at, timing *made,
                         cubby_error *error) {
    const cubby_zone *zone = &made->zone;
    series self = {.zone = zone->name, .start = at->wall - at->wall % MINUTE_S};
    if (at->has_offset && at->offset_s != 0 && at->wall - at->moment != at->offset_s) {
        return cubby_fail(error, CUBBY_INVALID,
                          "at: its offset is not that of %s then. Leave the offset out, and give "
                          "the name of the user's time zone in `zone`",
                          zone->name);
    }
    if (at->moment < zone->now - RUNS_AHEAD_S) {
        return refuse_at(zone, "that is more than 10 years ago", error);
    }
    CUBBY_TRY(rule_parse(request->repeat, zone, &self.rule, error));
    CUBBY_TRY(rule_complete(&self.rule, at, error));
    CUBBY_TRY(begin_at_first_run(&self, error));
    CUBBY_TRY(check_interval(self, zone->now, request->min_interval_s, error));
    CUBBY_TRY(end_after_count(&self, zone->now, error));
    CUBBY_TRY(made->run_count = runs_after(&self, zone->now, made->runs, TIMING_SHOWN_RUNS, error));
    made->rule = self.rule;
    made->start = self.start;
    return made->run_count > 0
               ? 0
               : cubby_fail(error, CUBBY_INVALID,
                            "repeat: it would not run in the next 10 years. It is now %s in %s",
                            zones_words(zone->name, zone->now).text, zone->name);
}

int timing_make(const timing_request *request, timing *made, cubby_error *error) {
    *made = (timing){.repeats = *request->repeat};
    CUBBY_TRY(zones_find(request->zone, &request->usual, &made->zone, error));
    const cubby_zone *zone = &made->zone;
    typed_moment at = {zone->now, zone->now + zone->offset_s};
    if (!*request->at && !made->repeats) {
        return refuse_at(zone, "it is missing, and so is `repeat`", error);
    }
    if (*request->at && !moment_parse(request->at, zone, &at)) {
        return refuse_at(zone, "that is not a time", error);
    }
    if (at.moment > zone->now + RUNS_AHEAD_S) {
        return refuse_at(zone, "that is more than 10 years away", error);
    }
    return made->repeats ? timing_series(request, &at, made, error) : timing_once(&at, made, error);
}

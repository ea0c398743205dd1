/* libical chooses a rule's days. The times within them are chosen here: libical 3.0 drops the
 * interval of an hourly rule that has BYHOUR, and has its own copy of the zones. */
#include "tools/bot/schedules/runs.h"

#include "system/library.h"

#include <fnmatch.h>
#include <libical/ical.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define FUNCTIONS(X)                  \
    X(icalrecurrencetype_from_string) \
    X(icalrecur_iterator_new) X(icalrecur_iterator_next) X(icalrecur_iterator_free)
#define NAME(name) #name,
#define MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */

static struct { FUNCTIONS(MEMBER) } libical;

int runs_load(cubby_error *error) {
    static const char *const names[] = {FUNCTIONS(NAME) NULL};
    static library self = {"libical.so.3", "libical3", names, &libical};
    return library_load(&self, error);
}

static int shed(struct dl_phdr_info *loaded, size_t size, void *user) {
    (void)size, (void)user;
    if (fnmatch("*/lib@(ical|icu*|stdc++|gcc_s).so*", loaded->dlpi_name, FNM_EXTMATCH) != 0) {
        return 0;
    }
    for (size_t i = 0; i < loaded->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &loaded->dlpi_phdr[i];
        uintptr_t start = loaded->dlpi_addr + part->p_vaddr, before = start % (size_t)getpagesize();
        if (part->p_type == PT_LOAD && !(part->p_flags & PF_W)) {
            /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            madvise((void *)(start - before), before + part->p_filesz, MADV_DONTNEED);
        }
    }
    return 0;
}

/* Pages that are never written are read again when they are needed. dlclose() would not do: it
 * keeps libstdc++, and ICU leaks 16 kB each time. */
void runs_shed_memory(void) {
    dl_iterate_phdr(shed, NULL);
}

static void iterator_clear(icalrecur_iterator **days) {
    if (*days) {
        libical.icalrecur_iterator_free(*days);
    }
}

static struct icaltimetype date_of(int64_t wall) {
    struct tm day = wall_fields(wall);
    return (struct icaltimetype){
        .year = day.tm_year + 1900, .month = day.tm_mon + 1, .day = day.tm_mday, .is_date = 1};
}

/* NULL if the rule has no day. Without `last`, libical would search for centuries. */
static icalrecur_iterator *days_open(const series *self, int64_t last) {
    rule days = self->rule;
    days.interval = days.frequency < EVERY_DAY ? 1 : days.interval;
    days.frequency = MAX(days.frequency, EVERY_DAY);
    days.hours = days.minutes = 0;
    days.until = 0;
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(RULE_MAX_BYTES);
    rule_append_text(&days, &text);
    struct icalrecurrencetype parsed =
        libical.icalrecurrencetype_from_string(cubby_buffer_text(&text).data);
    parsed.until = date_of(last);
    return libical.icalrecur_iterator_new(parsed, date_of(self->start));
}

static bool runs_at(const series *self, int64_t wall) {
    const rule *own = &self->rule;
    int64_t unit_s = own->frequency == EVERY_MINUTE ? MINUTE_S : HOUR_S;
    return wall >= self->start && (!own->hours || set_has(own->hours, wall / HOUR_S % 24)) &&
           (!own->minutes || set_has(own->minutes, wall / MINUTE_S % 60)) &&
           (own->frequency >= EVERY_DAY ||
            (wall / unit_s - self->start / unit_s) % own->interval == 0);
}

static bool follows_passing_time(const rule *own, int64_t jump_s) {
    int64_t unit_s = own->frequency == EVERY_MINUTE ? MINUTE_S : HOUR_S;
    return own->frequency < EVERY_DAY && !own->hours && own->interval * unit_s <= llabs(jump_s);
}

/* The earliest moments so far, in order. Around a jump they do not come in that order. */
typedef struct earliest {
    int64_t after, until;
    int64_t *moments;
    int count, max;
} earliest;

static void earliest_add(earliest *self, int64_t moment) {
    int at = self->count;
    while (at > 0 && self->moments[at - 1] > moment) {
        at--;
    }
    if (moment <= self->after || moment > self->until || at == self->max ||
        (at > 0 && self->moments[at - 1] == moment)) {
        return;
    }
    self->count = MIN(self->count + 1, self->max);
    memmove(self->moments + at + 1, self->moments + at,
            (size_t)(self->count - 1 - at) * sizeof moment);
    self->moments[at] = moment;
}

static void add_day(const series *self, int64_t midnight, earliest *found) {
    for (int64_t wall = midnight; wall < midnight + DAY_S; wall += MINUTE_S) {
        if (!runs_at(self, wall)) {
            continue;
        }
        wall_moments at = zones_moments(self->zone, wall);
        bool follows = follows_passing_time(&self->rule, at.jump_s);
        if (!follows || at.jump_s < 0) {
            earliest_add(found, at.first);
        }
        if (follows && at.jump_s < 0) {
            earliest_add(found, at.first - at.jump_s);
        }
    }
}

int runs_after(const series *self, int64_t after, int64_t *moments, int max, cubby_error *error) {
    CUBBY_TRY(runs_load(error));
    CUBBY_TRY(zones_offset(self->zone, after, &(int64_t){0}, error));
    earliest found = {after, self->rule.until ?: INT64_MAX, NULL, 0, max};
    found.moments = moments;
    int64_t from = MAX(after, self->start), last = MIN(from + RUNS_AHEAD_S, found.until);
    CUBBY_CLEANUP(iterator_clear) icalrecur_iterator *days = days_open(self, last + DAY_S);
    for (struct icaltimetype day; days && (day = libical.icalrecur_iterator_next(days)).year;) {
        int64_t midnight = timegm(
            &(struct tm){.tm_year = day.year - 1900, .tm_mon = day.month - 1, .tm_mday = day.day});
        /* No wall time is a whole day from its moment. */
        if (midnight - DAY_S > (found.count == max ? moments[max - 1] : last)) {
            break;
        }
        if (midnight + 2 * DAY_S > after) {
            add_day(self, midnight, &found);
        }
    }
    return found.count;
}

/* Zones by the names that models write, and the way from a wall time to a moment. */
#include "tools/bot/schedules/zones.h"

#include "sdk/core/tzif.h"

#include <cubby/cleanup.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

#define DATABASE "/usr/share/zoneinfo/"

const char *const WEEKDAY_NAMES[7] = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                      "Thursday", "Friday", "Saturday"};
const char *const MONTH_NAMES[12] = {"January",   "February", "March",    "April",
                                     "May",       "June",     "July",     "August",
                                     "September", "October",  "November", "December"};

bool zones_parse_offset(const char *text, int64_t *offset_s) {
    *offset_s = 0;
    if (*text != '+' && *text != '-') {
        return strcasecmp(text, "Z") == 0;
    }
    char *end = NULL;
    size_t digits = strspn(text + 1, "0123456789");
    long hours = strtol(text + 1, &end, 10), minutes = 0;
    if (digits == 4) {
        minutes = hours % 100;
        hours /= 100;
    } else if (*end == ':' && strspn(end + 1, "0123456789") == 2) {
        minutes = strtol(end + 1, &end, 10);
    }
    if (digits == 0 || *end || hours > 14 || minutes > 59) {
        return false;
    }
    *offset_s = (*text == '-' ? -1 : 1) * (hours * HOUR_S + minutes * MINUTE_S);
    return true;
}

/* Unlike in TZ, UTC+8 is east. */
static bool parse_fixed(const char *name, int64_t *offset_s) {
    bool has_prefix = strncasecmp(name, "UTC", 3) == 0 || strncasecmp(name, "GMT", 3) == 0;
    return zones_parse_offset(!has_prefix ? name : name[3] ? name + 3 : "Z", offset_s);
}

int zones_offset(const char *zone, int64_t moment, int64_t *offset_s, cubby_error *error) {
    cubby_zone found = {0};
    if (parse_fixed(zone, offset_s)) {
        return 0;
    }
    if (cubby_zone_find(cubby_text_of(zone), moment, &found, NULL) < 0 &&
        !tzif_rule_offset(zone, moment, &found.offset_s)) {
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "this machine does not know the time zone %s; install tzdata", zone);
    }
    *offset_s = found.offset_s;
    return 0;
}

static int64_t offset_at(const char *zone, int64_t moment) {
    int64_t offset_s = 0;
    zones_offset(zone, moment, &offset_s, NULL);
    return offset_s;
}

/* Only names with an area count. EST is a file too, but it has no summer time, as its users do. */
static bool find_named(const char *typed, time_t now, cubby_zone *zone) {
    CUBBY_CLEANUP(globfree) glob_t files = {0};
    glob(DATABASE "[A-Z]*/{*,*/*}", GLOB_BRACE | GLOB_NOSORT, NULL, &files);
    const char *found = NULL;
    size_t count = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *name = files.gl_pathv[i] + strlen(DATABASE);
        if (strcasecmp(name, typed) == 0 || strcasecmp(strrchr(name, '/') + 1, typed) == 0) {
            found = name;
            count++;
        }
    }
    return count == 1 && cubby_zone_find(cubby_text_of(found), now, zone, NULL) == 0;
}

int zones_find(const char *typed, const cubby_zone *usual, cubby_zone *zone, cubby_error *error) {
    cubby_text text = cubby_text_head_bytes(cubby_text_trim(cubby_text_of(typed)), 64);
    char name[CUBBY_ZONE_NAME_SIZE];
    snprintf(name, sizeof name, "%.*s", (int)text.size, text.data);
    for (char *space = name; (space = strchr(space, ' '));) {
        *space = '_';
    }
    int64_t offset_s = 0;
    *zone = *usual;
    if (!*name || strcasecmp(name, usual->name) == 0 || strcasecmp(name, "local") == 0) {
        return 0;
    }
    if (!parse_fixed(name, &offset_s)) {
        return find_named(name, usual->now, zone)
                   ? 0
                   : cubby_fail(error, CUBBY_INVALID,
                                "zone: '%s' is not a time zone here. Write a name such as "
                                "America/New_York or Asia/Shanghai, or leave it out for %s",
                                name, usual->name);
    }
    if (offset_s == 0) {
        strcpy(zone->name, "UTC");
    } else if (offset_s != usual->offset_s) {
        snprintf(zone->name, sizeof zone->name, "UTC%c%02d:%02d", offset_s < 0 ? '-' : '+',
                 (int)(llabs(offset_s) / HOUR_S), (int)(llabs(offset_s) / MINUTE_S % 60));
    }
    zone->offset_s = offset_s;
    return 0;
}

/* No zone changes its clocks twice in two days. */
wall_moments zones_moments(const char *zone, int64_t wall) {
    int64_t before = offset_at(zone, wall - DAY_S), after = offset_at(zone, wall + DAY_S);
    bool is_before = before == after || offset_at(zone, wall - before) == before;
    bool is_after = before != after && offset_at(zone, wall - after) == after;
    return (wall_moments){wall - (is_after && !is_before ? after : before),
                          is_before == is_after ? after - before : 0};
}

int64_t zones_wall(const char *zone, int64_t moment) {
    return moment + offset_at(zone, moment);
}

struct tm wall_fields(int64_t wall) {
    struct tm fields = {0};
    gmtime_r(&(time_t){wall}, &fields);
    return fields;
}

moment_words zones_words(const char *zone, int64_t moment) {
    struct tm at = wall_fields(zones_wall(zone, moment));
    moment_words words;
    snprintf(words.text, sizeof words.text, "%.3s ", WEEKDAY_NAMES[at.tm_wday]);
    strftime(words.text + 4, sizeof words.text - 4, "%Y-%m-%d %H:%M", &at);
    return words;
}

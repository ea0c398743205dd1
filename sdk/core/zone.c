/* Chooses the zone, and finds its file. */
#include "sdk/core/tzif.h"

#include <cubby/cleanup.h>
#include <cubby/log.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define DATABASE "/usr/share/zoneinfo/"
#define MAX_FILE_BYTES 16384 /* The largest zone has 4 KiB. */

static const char ADVICE[] = "write a name such as Asia/Shanghai or UTC, with its capitals, and "
                             "check that the tzdata package is installed";

/* Names the zone by its rule. */
static bool read_file(const char *path, cubby_zone *zone) {
    CUBBY_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char bytes[MAX_FILE_BYTES];
    ssize_t size = fd < 0 ? -1 : read(fd, bytes, sizeof bytes);
    return size > 0 && tzif_file_offset((cubby_text){bytes, (size_t)size}, zone->now,
                                        &zone->offset_s, zone->name);
}

static bool read_named(cubby_text name, cubby_zone *zone) {
    if (name.size >= sizeof zone->name || memchr(name.data, '.', name.size) ||
        cubby_text_starts_with(name, "/")) {
        return false;
    }
    char path[sizeof DATABASE + sizeof zone->name];
    snprintf(path, sizeof path, DATABASE "%.*s", (int)name.size, name.data);
    zone->offset_s = 0;
    return (cubby_text_equals(name, "UTC") || read_file(path, zone)) &&
           snprintf(zone->name, sizeof zone->name, "%.*s", (int)name.size, name.data) > 0;
}

/* A link into the database names the zone, unless a container has another zone mounted on UTC. */
static bool read_linked(const char *path, cubby_zone *zone) {
    if (!read_file(path, zone)) {
        return false;
    }
    char target[PATH_MAX];
    const char *name = realpath(path, target) ? strstr(target, "/zoneinfo/") : NULL;
    if (name && !strstr(name, "UTC")) {
        snprintf(zone->name, sizeof zone->name, "%s", name + strlen("/zoneinfo/"));
    } else if (strcmp(zone->name, "UTC0") == 0) {
        strcpy(zone->name, "UTC");
    }
    return true;
}

static bool read_variable(const char *value, cubby_zone *zone) {
    value += *value == ':';
    if (*value == '/') {
        return read_linked(value, zone);
    }
    return read_named(cubby_text_of(*value ? value : "UTC"), zone) ||
           (tzif_rule_offset(value, zone->now, &zone->offset_s) &&
            snprintf(zone->name, sizeof zone->name, "%s", value) < (int)sizeof zone->name);
}

int cubby_zone_find(cubby_text setting, time_t now, cubby_zone *zone, cubby_error *error) {
    zone->now = now;
    setting = cubby_text_trim(setting);
    if (setting.size > 0) {
        /* Not a rule: there "UTC+8" is eight hours west, which nobody who types it means. */
        cubby_text shown = cubby_text_head_chars(setting, 64);
        return read_named(setting, zone)
                   ? 0
                   : cubby_fail(error, CUBBY_INVALID,
                                "the setting time-zone is '%.*s', which is no time zone here; %s",
                                (int)shown.size, shown.data, ADVICE);
    }
    const char *variable = getenv("TZ");
    if (variable ? read_variable(variable, zone) : read_linked("/etc/localtime", zone)) {
        return 0;
    }
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (variable && !atomic_flag_test_and_set(&warned)) {
        cubby_log(CUBBY_LOG_WARNING, "TZ is '%s', which is no time zone here, so UTC is used; %s",
                  variable, ADVICE);
    }
    *zone = (cubby_zone){.name = "UTC", .now = now};
    return 0;
}

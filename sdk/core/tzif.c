/* Reads the zone database's files, and the rules that carry them into the future. */
#include "sdk/core/tzif.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HOUR_S 3600L
#define DAY_S (24 * HOUR_S)
#define HEADER_BYTES 44
#define TYPE_BYTES 6

static bool take(const char **at, char mark) {
    bool there = **at == mark;
    *at += there;
    return there;
}

static bool take_number(const char **at, long *number) {
    size_t digits = strspn(*at, "0123456789");
    *number = strtol(*at, NULL, 10);
    *at += digits;
    return digits >= 1 && digits <= 3;
}

static bool take_name(const char **at) {
    bool quoted = take(at, '<');
    size_t size = strcspn(*at, quoted ? ">" : "0123456789+-,/_ ");
    *at += size;
    return size >= 3 && (!quoted || take(at, '>'));
}

/* [+-]hh[:mm[:ss]] */
static bool take_time(const char **at, long *seconds) {
    long unit = take(at, '-') ? -HOUR_S : HOUR_S, number = 0;
    take(at, '+');
    for (*seconds = 0; take_number(at, &number); unit /= 60) {
        *seconds += number * unit;
        if (!take(at, ':')) {
            return true;
        }
    }
    return false;
}

static time_t midnight(int year, long month, long day) {
    return timegm(&(struct tm){.tm_year = year, .tm_mon = (int)month - 1, .tm_mday = (int)day});
}

/* Mm.w.d: weekday d of week w of month m, where week 5 is the last. */
static bool take_weekday(const char **at, int year, time_t *day) {
    long month = 0, week = 0, weekday = 0;
    if (!take_number(at, &month) || !take(at, '.') || !take_number(at, &week) || !take(at, '.') ||
        !take_number(at, &weekday)) {
        return false;
    }
    time_t first = midnight(year, month, 1);
    long first_weekday = (first / DAY_S + 4) % 7; /* 1970 began on a Thursday. */
    *day = first + ((weekday + 7 - first_weekday) % 7 + (week - 1) * 7) * DAY_S;
    *day -= *day >= midnight(year, month + 1, 1) ? 7 * DAY_S : 0;
    return true;
}

/* When the clocks change in `year`, by the clock on the wall. */
static bool take_change(const char **at, int year, time_t *wall) {
    long day = 0, time_s = 2 * HOUR_S;
    bool good = take(at, ',');
    if (take(at, 'M')) {
        good &= take_weekday(at, year, wall);
    } else {
        /* Jn counts from 1, and never counts 29 February. */
        bool julian = take(at, 'J');
        good &= take_number(at, &day);
        *wall =
            julian && day >= 60 ? midnight(year, 3, day - 59) : midnight(year, 1, day + !julian);
    }
    good &= !take(at, '/') || take_time(at, &time_s);
    *wall += time_s;
    return good;
}

bool tzif_rule_offset(const char *rule, time_t now, long *offset_s) {
    long west_s = 0;
    if (!take_name(&rule) || !take_time(&rule, &west_s)) {
        return false;
    }
    *offset_s = -west_s;
    if (!*rule) {
        return true;
    }
    long summer_west_s = west_s - HOUR_S;
    time_t wall = now - west_s, start = 0, end = 0;
    struct tm today;
    if (!take_name(&rule) || (*rule != ',' && !take_time(&rule, &summer_west_s)) ||
        !gmtime_r(&wall, &today) || !take_change(&rule, today.tm_year, &start) ||
        !take_change(&rule, today.tm_year, &end)) {
        return false;
    }
    start += west_s;
    end += summer_west_s;
    if (start < end ? now >= start && now < end : now >= start || now < end) {
        *offset_s = -summer_west_s;
    }
    return !*rule;
}

static uint64_t number_at(const char *bytes, size_t size) {
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++) {
        number = number << 8 | (unsigned char)bytes[i];
    }
    return number;
}

struct block {
    const char *times;
    uint64_t time_count, type_count;
};

/* Takes a header and its data off the front of `file`. */
static bool take_block(cubby_text *file, size_t time_bytes, struct block *block) {
    if (file->size < HEADER_BYTES || !cubby_text_starts_with(*file, "TZif")) {
        return false;
    }
    const size_t item_bytes[] = {1, 1, time_bytes + 4, time_bytes + 1, TYPE_BYTES, 1};
    uint64_t size = HEADER_BYTES;
    for (size_t i = 0; i < 6; i++) {
        size += number_at(file->data + 20 + 4 * i, 4) * item_bytes[i];
    }
    if (size >= file->size) {
        return false;
    }
    *block = (struct block){file->data + HEADER_BYTES, number_at(file->data + 32, 4),
                            number_at(file->data + 36, 4)};
    *file = (cubby_text){file->data + size, file->size - size};
    return true;
}

bool tzif_file_offset(cubby_text file, time_t now, long *offset_s, char rule[TZIF_RULE_SIZE]) {
    struct block block;
    if (!take_block(&file, 4, &block) || !take_block(&file, 8, &block)) {
        return false;
    }
    cubby_text footer = cubby_text_trim(file);
    snprintf(rule, TZIF_RULE_SIZE, "%.*s", (int)footer.size, footer.data);
    size_t passed = 0;
    while (passed < block.time_count && (int64_t)number_at(block.times + 8 * passed, 8) <= now) {
        passed++;
    }
    if (passed == block.time_count && *rule) {
        return tzif_rule_offset(rule, now, offset_s);
    }
    const char *indices = block.times + 8 * block.time_count;
    size_t type = passed > 0 ? (unsigned char)indices[passed - 1] : 0;
    if (type >= block.type_count) {
        return false;
    }
    *offset_s = (int32_t)number_at(indices + block.time_count + type * TYPE_BYTES, 4);
    return true;
}

/* Dates, times of day and delays. Each `take_` moves on only if it has found its thing. */
#include "tools/bot/schedules/moment.h"

#include <ctype.h>
#include <cubby/cleanup.h>
#include <string.h>

#define DIGITS "0123456789"

static size_t letters_at(const char *at) {
    size_t size = 0;
    while (isalpha((unsigned char)at[size])) {
        size++;
    }
    return size;
}

int name_index(const char *word, size_t size, const char *const *names, size_t count) {
    int found = -1;
    for (size_t i = 0; i < count && size > 0; i++) {
        if (strncasecmp(word, names[i], size) == 0) {
            if (found >= 0) {
                return -1;
            }
            found = (int)i;
        }
    }
    return found;
}

static void skip_spaces(const char **at) {
    *at += strspn(*at, " ,\t\r\n");
}

static bool take_word(const char **at, const char *word) {
    skip_spaces(at);
    bool there = letters_at(*at) == strlen(word) && strncasecmp(*at, word, strlen(word)) == 0;
    *at += there ? strlen(word) : 0;
    skip_spaces(at);
    return there;
}

bool text_take_mark(const char **at, const char *marks) {
    bool there = **at && strchr(marks, **at);
    *at += there;
    return there;
}

static bool take_digits(const char **at, size_t least, size_t most, int *number) {
    size_t size = strspn(*at, DIGITS);
    if (size < least) {
        return false;
    }
    *number = 0;
    for (size_t i = 0; i < size && i < most; i++) {
        *number = *number * 10 + *(*at)++ - '0';
    }
    return true;
}

/* In thousandths. */
static bool take_amount(const char **at, int64_t *amount) {
    int whole = 1, digit = 0;
    bool there = take_word(at, "a") || take_word(at, "an") || take_digits(at, 1, 8, &whole);
    *amount = (int64_t)whole * 1000;
    if (there && text_take_mark(at, ".")) {
        for (int64_t unit = 100; take_digits(at, 1, 1, &digit); unit /= 10) {
            *amount += digit * unit;
        }
    }
    return there;
}

static int64_t take_unit(const char **at) {
    static const struct {
        const char *name, *short_name;
        int64_t seconds;
    } units[] = {{"seconds", "secs", 1},
                 {"minutes", "mins", MINUTE_S},
                 {"hours", "hrs", HOUR_S},
                 {"days", "d", DAY_S},
                 {"weeks", "wks", 7 * DAY_S}};
    *at += strspn(*at, " ");
    size_t size = letters_at(*at);
    for (size_t i = 0; i < CUBBY_COUNT(units); i++) {
        if (name_index(*at, size, &units[i].name, 1) == 0 ||
            name_index(*at, size, &units[i].short_name, 1) == 0) {
            *at += size;
            return units[i].seconds;
        }
    }
    return 0;
}

bool delay_parse(const char *text, delay *parsed) {
    *parsed = (delay){0};
    if (take_word(&text, "p")) {
        /* In ISO 8601 an M before the T is months, and "DT" is two words. */
        char spaced[64] = "";
        size_t date_size = strcspn(text, "Tt");
        if (strlen(text) >= sizeof spaced || strcspn(text, "MmPp") < date_size) {
            return false;
        }
        memcpy(spaced, text, strlen(text) + 1);
        spaced[date_size] = spaced[date_size] ? ' ' : '\0';
        return delay_parse(spaced, parsed);
    }
    take_word(&text, "pt");
    size_t parts = 0;
    for (int64_t amount = 0; parts < 5 && take_amount(&text, &amount); parts++) {
        int64_t unit = take_unit(&text), seconds = amount * unit / 1000;
        if (unit == 0) {
            return false;
        }
        parsed->days += unit >= DAY_S ? seconds / DAY_S : 0;
        parsed->seconds += unit >= DAY_S ? seconds % DAY_S : seconds;
        take_word(&text, "and");
    }
    take_word(&text, "later");
    return parts > 0 && (!*text || strcasecmp(text, "from now") == 0);
}

static bool take_date(const char **at, int64_t *midnight) {
    const char *rest = *at;
    int year = 0, month = 0, day = 0;
    if (!take_digits(&rest, 4, 4, &year)) {
        return false;
    }
    size_t least = text_take_mark(&rest, "-/.") ? 1 : 2;
    if (!take_digits(&rest, least, 2, &month) || text_take_mark(&rest, "-/.") != (least == 1) ||
        !take_digits(&rest, least, 2, &day)) {
        return false;
    }
    struct tm fields = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *midnight = timegm(&fields);
    if (fields.tm_mday != day || fields.tm_mon != month - 1) {
        return false;
    }
    *at = rest;
    return true;
}

/* A bare 9 could be an hour or a delay, so it needs minutes, "am" or "pm". */
static bool take_time(const char **at, bool may_be_packed, int64_t *seconds) {
    const char *rest = *at;
    int hour = 0, minute = 0, second = 0;
    bool is_packed = may_be_packed && strspn(rest, DIGITS) >= 4;
    if (!take_digits(&rest, 1, 2, &hour)) {
        return false;
    }
    bool has_minutes = is_packed || text_take_mark(&rest, ":");
    if (has_minutes && !take_digits(&rest, 2, 2, &minute)) {
        return false;
    }
    if (has_minutes && (is_packed || text_take_mark(&rest, ":")) &&
        take_digits(&rest, 2, 2, &second) && text_take_mark(&rest, ".")) {
        rest += strspn(rest, DIGITS);
    }
    bool is_am = take_word(&rest, "am"), is_pm = !is_am && take_word(&rest, "pm");
    if (is_am || is_pm ? hour < 1 || hour > 12 : !has_minutes || hour > 23) {
        return false;
    }
    hour = is_am || is_pm ? hour % 12 + 12 * is_pm : hour;
    *seconds = hour * HOUR_S + minute * MINUTE_S + second;
    *at = rest;
    return minute < 60 && second < 60;
}

static int take_weekday(const char **at) {
    size_t size = letters_at(*at);
    int day = size >= 3 ? name_index(*at, size, WEEKDAY_NAMES, CUBBY_COUNT(WEEKDAY_NAMES)) : -1;
    *at += day >= 0 ? size : 0;
    skip_spaces(at);
    return day;
}

static bool parse_clock(const char *text, const cubby_zone *zone, typed_moment *parsed) {
    int64_t now_wall = zone->now + zone->offset_s, day = now_wall - now_wall % DAY_S;
    int64_t time_s = 0, step_s = 0; /* The step is to the next such time, if this one has passed. */
    bool has_date = false, has_day = true;
    take_word(&text, "on");
    int weekday = take_weekday(&text);
    if (take_date(&text, &day)) {
        has_date = true;
        text_take_mark(&text, "Tt");
    } else if (weekday >= 0) {
        day += (weekday + 7 - wall_fields(day).tm_wday) % 7 * DAY_S;
        step_s = 7 * DAY_S;
    } else if (take_word(&text, "tomorrow")) {
        day += DAY_S;
    } else if (!take_word(&text, "today")) {
        has_day = false;
        step_s = DAY_S;
    }
    take_word(&text, "at");
    parsed->has_time = *text;
    if (parsed->has_time ? !take_time(&text, has_date, &time_s) : !has_day) {
        return false;
    }
    parsed->has_offset = take_word(&text, "utc") || take_word(&text, "gmt") || *text;
    if ((*text && !zones_parse_offset(text, &parsed->offset_s)) ||
        (weekday >= 0 && weekday != wall_fields(day).tm_wday)) {
        return false;
    }
    for (parsed->wall = day + time_s;; parsed->wall += step_s) {
        parsed->moment = parsed->has_offset ? parsed->wall - parsed->offset_s
                                            : zones_moments(zone->name, parsed->wall).first;
        if (step_s == 0 || parsed->moment > zone->now) {
            break;
        }
    }
    parsed->wall = parsed->has_offset ? zones_wall(zone->name, parsed->moment) : parsed->wall;
    return true;
}

bool moment_parse(const char *text, const cubby_zone *zone, typed_moment *parsed) {
    *parsed = (typed_moment){.has_time = true};
    const char *rest = text;
    delay wait = {0};
    bool is_now = take_word(&rest, "now") && !*rest;
    take_word(&rest, "in");
    take_word(&rest, "after");
    text_take_mark(&rest, "+");
    if (!is_now && !delay_parse(rest, &wait)) {
        skip_spaces(&text);
        return parse_clock(text, zone, parsed);
    }
    int64_t same_time = zone->now + zone->offset_s + wait.days * DAY_S;
    parsed->moment =
        (wait.days > 0 ? zones_moments(zone->name, same_time).first : zone->now) + wait.seconds;
    parsed->wall = zones_wall(zone->name, parsed->moment);
    return true;
}

/* The text is first made plain, so that one form stands for every choice of marks and letter case.
 */
#include "tools/cli/flags/period.h"

#include "system/day.h"

#include <ctype.h>
#include <cubby/value.h>
#include <string.h>

#define MAX_TYPED 64
#define FIRST_YEAR 1970

/* As strptime() takes them. `%d %m %Y` and its reverse are tried on their own. */
static const struct {
    const char *format;
    char unit;
} forms[] = {{"%Y %m %d", 'd'}, {"%d %b %Y", 'd'}, {"%b %d %Y", 'd'}, {"%Y %b %d", 'd'},
             {"%d %b", 'd'},    {"%b %d", 'd'},    {"%Y %m", 'm'},    {"%m %Y", 'm'},
             {"%b %Y", 'm'},    {"%b", 'm'},       {"%Y", 'y'}};

/* Words and numbers in lower case, with one space between them. The 年, 月 and 日 of a date go too.
 */
static void make_plain(const char *typed, char plain[2 * MAX_TYPED]) {
    size_t size = 0;
    for (size_t i = 0; typed[i]; i++) {
        unsigned char letter = (unsigned char)typed[i],
                      before = i ? (unsigned char)typed[i - 1] : 0;
        if (!isalnum(letter)) {
            continue;
        }
        if (isdigit(before) &&
            (!strncasecmp(typed + i, "st", 2) || !strncasecmp(typed + i, "nd", 2) ||
             !strncasecmp(typed + i, "rd", 2) || !strncasecmp(typed + i, "th", 2))) {
            i++;
            continue;
        }
        if (size > 0 && (!isalnum(before) || !isdigit(before) != !isdigit(letter))) {
            plain[size++] = ' ';
        }
        plain[size++] = (char)tolower(letter);
    }
    plain[size] = '\0';
}

static struct tm date_of(int64_t day) {
    struct tm date;
    return *gmtime_r(&(time_t){day * DAY_S}, &date);
}

static int64_t day_at(int year, int month, int day) {
    return timegm(&(struct tm){.tm_year = year, .tm_mon = month, .tm_mday = day}) / DAY_S;
}

/* The day, week, month or year that `day` is in. A week begins on Monday. */
static period around(int64_t day, char unit) {
    struct tm date = date_of(day);
    int year = date.tm_year, month = date.tm_mon;
    int64_t monday = day - (date.tm_wday + 6) % 7;
    return unit == 'w'   ? (period){monday, monday + 6}
           : unit == 'm' ? (period){day_at(year, month, 1), day_at(year, month + 1, 0)}
           : unit == 'y' ? (period){day_at(year, 0, 1), day_at(year + 1, 0, 0)}
                         : (period){day, day};
}

/* Its first letter, or 0. */
static char unit_of(const char *word) {
    static const char *const units[] = {"days", "weeks", "months", "years"};
    size_t size = strlen(word);
    for (size_t i = 0; i < CUBBY_COUNT(units); i++) {
        if ((size == 1 || size + 1 >= strlen(units[i])) && strncmp(word, units[i], size) == 0) {
            return word[0];
        }
    }
    return 0;
}

static bool skip(const char **text, const char *word) {
    bool found = strncmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

static bool read_relative(const char *plain, int64_t today, period *read) {
    bool is_last = skip(&plain, "last ") || skip(&plain, "past ");
    skip(&plain, "this ");
    char *rest = NULL;
    long count = strtol(plain, &rest, 10);
    if (rest == plain) {
        *read = around(today, unit_of(plain));
        *read = is_last ? around(read->first - 1, unit_of(plain)) : *read;
        return unit_of(plain) != 0;
    }
    char unit = unit_of(rest + (*rest == ' '));
    int64_t days = count > 0 && count < 10000 ? count * (unit == 'w' ? 7 : unit == 'd') : 0;
    *read = (period){days <= today ? today - days + 1 : 1, today};
    return days > 0;
}

/* Without a year, it is the latest such date that has come. */
static bool read_date(const char *plain, const char *format, int64_t today, int64_t *day) {
    struct tm date = {.tm_year = date_of(today).tm_year, .tm_mday = 1};
    const char *rest = strptime(plain, format, &date);
    if (!rest || *rest || date.tm_year + 1900 < FIRST_YEAR) {
        return false;
    }
    date.tm_year -= !strchr(format, 'Y') && day_at(date.tm_year, date.tm_mon, date.tm_mday) > today;
    *day = day_at(date.tm_year, date.tm_mon, date.tm_mday);
    return date_of(*day).tm_mday == date.tm_mday;
}

static size_t spaces_in(const char *text) {
    size_t count = 0;
    for (; *text; text++) {
        count += *text == ' ';
    }
    return count;
}

/* To strptime(), a space is also no space, and "jan 2027" could be the 20th of January of year 27.
 */
static bool read_form(const char *plain, const char *format, int64_t today, int64_t *day) {
    return spaces_in(plain) == spaces_in(format) && read_date(plain, format, today, day);
}

static bool read_named(const char *plain, int64_t today, period *read) {
    int64_t day = today - (strcmp(plain, "yesterday") == 0);
    if (day < today || strcmp(plain, "today") == 0 ||
        (strlen(plain) == 8 && read_form(plain, "%Y%m%d", today, &day))) {
        *read = around(day, 'd');
        return true;
    }
    for (size_t i = 0; i < CUBBY_COUNT(forms); i++) {
        if (read_form(plain, forms[i].format, today, &day)) {
            *read = around(day, forms[i].unit);
            return true;
        }
    }
    *read = (period){0, PERIOD_NO_END};
    return strcmp(plain, "all") == 0;
}

int period_parse(const char *typed, int64_t today, period *read, cubby_error *error) {
    char plain[2 * MAX_TYPED];
    make_plain(strlen(typed) < MAX_TYPED ? typed : "", plain);
    if (read_named(plain, today, read) || read_relative(plain, today, read)) {
        return 0;
    }
    int64_t day_first = 0, month_first = 0;
    bool by_day = read_form(plain, "%d %m %Y", today, &day_first);
    /* Nobody who writes a date with points puts the month first. */
    bool by_month = !strchr(typed, '.') && read_form(plain, "%m %d %Y", today, &month_first);
    if (by_day && by_month && day_first != month_first) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the day or the month could come first in this date; write it as "
                          "YYYY-MM-DD");
    }
    *read = around(by_day ? day_first : month_first, 'd');
    return by_day || by_month
               ? 0
               : cubby_fail(error, CUBBY_INVALID,
                            "this is no date or period; write a day such as 2026-03-31, a month "
                            "such as 2026-03, or today, yesterday, week, month, \"last month\", 7d "
                            "or all");
}

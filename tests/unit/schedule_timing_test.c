/* What models write for a schedule's times, and what becomes of it. */
#include "tools/bot/schedules/timing.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define NOW 1798796250 /* Fri 2027-01-01 10:37:30 in Berlin */

typedef struct example {
    const char *at, *repeat, *zone;
    const char *part; /* Of the outcome: its words, its runs by the zone's clock, or its error. */
} example;

static void describe(const example *asked, cubby_buffer *out) {
    timing_request request = {asked->at ?: "", asked->repeat ?: "", asked->zone ?: "",
                              .min_interval_s = 600};
    assert_int_equal(cubby_zone_find(cubby_text_of("Europe/Berlin"), NOW, &request.usual, NULL), 0);
    timing made;
    cubby_error error;
    if (timing_make(&request, &made, &error) < 0) {
        cubby_buffer_printf(out, "refused: %s", error.message);
        return;
    }
    if (made.repeats) {
        rule_append_words(&made.rule, made.zone.name, out);
    }
    for (int i = 0; i < made.run_count; i++) {
        cubby_buffer_printf(out, "|%s", zones_words(made.zone.name, made.runs[i]).text + 4);
    }
    cubby_buffer_printf(out, "|%s", made.zone.name);
    for (int i = 1; i < made.run_count; i++) {
        cubby_buffer_printf(out, " +%d", (int)((made.runs[i] - made.runs[i - 1]) / MINUTE_S));
    }
}

static void check(const example *examples, size_t count, bool refused) {
    size_t wrong = 0;
    for (const example *each = examples; each < examples + count; each++) {
        CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(RULE_MAX_BYTES);
        describe(each, &out);
        if (!strstr(out.data, each->part) || (strncmp(out.data, "refused", 7) == 0) != refused) {
            print_error("%s, %s: %s\n", each->at ?: "", each->repeat ?: "", out.data);
            wrong++;
        }
    }
    assert_int_equal(wrong, 0);
}

static void one_time_is_read_in_each_spelling(void **state) {
    (void)state;
    static const char *const spellings[] = {"2027-01-04 09:00",
                                            "2027-01-04T09:00:00",
                                            "2027-01-04t08:00:00.000z",
                                            "20270104T090000",
                                            "2027-01-04T16:00+08:00",
                                            "2027-01-04 03:00:00 -0500",
                                            "2027-01-04 08:00 UTC",
                                            "2027/1/4 9:00",
                                            "Mon 2027-01-04 09:00",
                                            "monday 9am",
                                            "on Monday at 9:00 AM",
                                            "in 2 days, 22 hours and 23 minutes",
                                            "2d22h23m",
                                            "P2DT22H23M",
                                            "PT4223M",
                                            "+4223 min",
                                            "now + 4223m",
                                            "4223 minutes from now"};
    for (size_t i = 0; i < CUBBY_COUNT(spellings); i++) {
        check(&(example){spellings[i], .part = "|2027-01-04 09:00|Europe/Berlin"}, 1, false);
    }
}

static void single_runs_and_zones(void **state) {
    (void)state;
    static const example examples[] = {
        {"in an hour", .part = "|2027-01-01 11:37|"},
        {"1.5h", .part = "|2027-01-01 12:07|"},
        {"13 weeks", .part = "|2027-04-02 10:37|"},
        {"9:00", .part = "|2027-01-02 09:00|"},
        {"12pm", .part = "|2027-01-01 12:00|"},
        {"tomorrow 12am", .part = "|2027-01-02 00:00|"},
        {"friday 9:00", .part = "|2027-01-08 09:00|"},
        {"2027-01-01 10:37", .part = "|2027-01-01 10:37|"},
        {"2027-03-28 02:30", .part = "|2027-03-28 03:30|"},
        {"9:00", NULL, "america/new_york", "|2027-01-01 09:00|America/New_York"},
        {"9:00", NULL, "New York", "|America/New_York"},
        {"1h", NULL, "GMT+8", "|2027-01-01 18:37|UTC+08:00"},
        {"1h", NULL, "-03:30", "|2027-01-01 07:07|UTC-03:30"},
        {"1h", NULL, "UTC+01:00", "|Europe/Berlin"},
        {"1h", NULL, "utc", "|2027-01-01 10:37|UTC"},
    };
    check(examples, CUBBY_COUNT(examples), false);
}

static void rules_are_read_in_each_spelling(void **state) {
    (void)state;
    static const char mondays[] = "every week on Monday at 09:00|2027-01-04 09:00|2027-01-11 09:00";
    static const char weekdays[] = "Thursday, Friday at 08:30|2027-01-04 08:30|2027-01-05 08:30";
    static const example examples[] = {
        {NULL, "FREQ=WEEKLY;BYDAY=MO;BYHOUR=9", NULL, mondays},
        {NULL, "rrule:freq=weekly; byday=monday; byhour=09; byminute=0; bysecond=0;", NULL,
         mondays},
        {NULL, "RRULE: FREQ=WEEKLY;BYDAY=MO;BYHOUR=9", NULL, mondays},
        {NULL, "WEEKLY;BYDAY=MO;BYHOUR=9", NULL, mondays},
        {"2027-01-01 10:37", "FREQ=WEEKLY;BYDAY=MO;BYHOUR=9", NULL, mondays},
        {"2027-01-04", "FREQ=WEEKLY;BYHOUR=9", NULL, mondays},
        {"2027-01-04T09:00:00+01:00", "weekly", NULL, mondays},
        {"09:00", "every Monday", NULL, mondays},
        {NULL, "0 9 * * 1", NULL, mondays},
        {NULL, "30 8 * * mon-fri", NULL, weekdays},
        {"8:30", "weekdays", NULL, weekdays},
        {NULL, "FREQ=DAILY;BYDAY=MO, TU, WE, TH, FR;BYHOUR=8;BYMINUTE=30", NULL, weekdays},
        {"17:00", "FREQ=MONTHLY;BYDAY=-1FR", NULL,
         "every month on the last Friday at 17:00|2027-01-29 17:00|2027-02-26 17:00"},
        {"17:00", "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1", NULL, "|2027-03-31 17:00|"},
        {NULL, "0 9 1,15 * *", NULL, "on the 1st and the 15th day at 09:00|2027-01-15 09:00"},
        {"9:00", "FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=29", NULL, "|2028-02-29 09:00|2032-02-29"},
        {"2027-06-05 9:00", "yearly", NULL, "on the 5th day in June at 09:00|2027-06-05"},
        {NULL, "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9", NULL, "|2027-01-04 09:00|2027-01-18"},
        {NULL, "FREQ=DAILY;BYHOUR=18,9", NULL, "at 09:00, 18:00|2027-01-01 18:00|2027-01-02 09:00"},
        {NULL, "FREQ=DAILY;BYHOUR=9;COUNT=2", NULL, "|2027-01-03 09:00|Europe"},
        {NULL, "FREQ=DAILY;BYHOUR=9;UNTIL=2027-01-03", NULL, "|2027-01-03 09:00|Europe"},
        {"2027-06-05 9:00", "FREQ=YEARLY;COUNT=25", NULL, "until Mon 2051-06-05 09:00|"},
        {NULL, "every 2 hours", NULL, "|2027-01-01 12:37|2027-01-01 14:37|"},
        {NULL, "*/15 9-17 * * *", NULL, "|2027-01-01 10:45|2027-01-01 11:00|"},
        {NULL, "FREQ=MINUTELY;INTERVAL=10", NULL, "every 10 minutes|2027-01-01 10:47|"},
    };
    check(examples, CUBBY_COUNT(examples), false);
}

static void changes_of_the_clocks_neither_skip_nor_double_a_run(void **state) {
    (void)state;
    static const example examples[] = {
        {"2027-03-27 02:30", "daily", NULL,
         "03-28 03:30|2027-03-29 02:30|Europe/Berlin +1440 +1380"},
        {"2027-03-28 02:30", "daily", NULL, "at 02:30|2027-03-28 03:30|2027-03-29 02:30|"},
        {"2027-10-30 02:30", "daily", NULL,
         "10-31 02:30|2027-11-01 02:30|Europe/Berlin +1440 +1500"},
        {"2027-03-28 01:30", "hourly", NULL, "03:30|2027-03-28 04:30|Europe/Berlin +60 +60"},
        {"2027-10-31 01:30", "hourly", NULL, "02:30|2027-10-31 02:30|Europe/Berlin +60 +60"},
        {"2027-10-31 00:30", "every 2 hours", NULL, "04:30|Europe/Berlin +120 +180"},
        {"2027-10-02 02:30", "daily", "Sydney", "10-03 03:30|2027-10-04 02:30|"},
        {"2027-04-03 02:30", "daily", "Sydney", "Sydney +1440 +1500"},
        {"2027-10-02 02:15", "daily", "Lord Howe", "10-03 02:45|2027-10-04 02:15|"},
        {"2027-04-04 00:45", "hourly", "Lord Howe", "02:45|Australia/Lord_Howe +60 +90"},
    };
    check(examples, CUBBY_COUNT(examples), false);
}

static void a_refusal_says_what_to_write(void **state) {
    (void)state;
    static const example examples[] = {
        {.part = "missing"},
        {"2026-01-04 09:00", .part = "has passed. It is now Fri 2027-01-01 10:37 in Europe/Berlin"},
        {"2027-01-04", .part = "needs a time of day"},
        {"2027-02-30 09:00", .part = "YYYY-MM-DD HH:MM"},
        {"Tue 2027-01-04 09:00", .part = "not a time"},
        {"04/01/2027 09:00", .part = "not a time"},
        {"2027-01-04 09:00 PST", .part = "not a time"},
        {"60", .part = "not a time"},
        {"-5m", .part = "not a time"},
        {"P1M", .part = "not a time"},
        {"1 month", .part = "not a time"},
        {"99999999 weeks", .part = "10 years"},
        {"1h", NULL, "EST", "America/New_York"},
        {"1h", NULL, "../../etc/passwd", "not a time zone"},
        {"2027-01-04T09:00+08:00", "daily", NULL, "in `zone`"},
        {NULL, "FREQ=WEEKLY;BYDAY=MO", NULL, "no time of day"},
        {NULL, "FREQ=DAILY;BYHOUR=9PM", NULL, "BYHOUR takes numbers from 0 to 23"},
        {NULL, "FREQ=DAILY;BYHOUR=8:30", NULL, "BYMINUTE"},
        {NULL, "BYHOUR=9", NULL, "no FREQ"},
        {NULL, "DTSTART:20270104T090000\nRRULE:FREQ=DAILY", NULL, "The start goes in `at`"},
        {NULL, "FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30", NULL, "FREQ takes MINUTELY"},
        {NULL, "FREQ=HOURLY;INTERVAL=0", NULL, "INTERVAL takes"},
        {NULL, "* * * * *", NULL, "at least 10 minutes apart"},
        {NULL, "FREQ=DAILY;BYHOUR=23,0;BYMINUTE=0,55", NULL, "at least 10 minutes apart"},
        {NULL, "0 9 13 * 5", NULL, "Write an RRULE"},
        {NULL, "0 0 9 * * *", NULL, "Write an RRULE"},
        {NULL, "0 9 L * *", NULL, "Write an RRULE"},
        {"9:00", "FREQ=WEEKLY;BYDAY=-1FR", NULL, "FREQ=MONTHLY"},
        {"9:00", "FREQ=MONTHLY;BYMONTH=2;BYMONTHDAY=30", NULL, "no such day"},
        {"9:00", "FREQ=MONTHLY;BYDAY=1MO;BYMONTHDAY=20", NULL, "either"},
        {"9:00", "FREQ=MONTHLY;BYDAY=MO;BYSETPOS=30", NULL, "BYSETPOS needs"},
        {"9:00", "FREQ=DAILY;INTERVAL=7;BYDAY=MO;UNTIL=20261231", NULL, "would not run"},
        {"12:00", "FREQ=HOURLY;INTERVAL=2;BYHOUR=9", NULL, "would not run"},
    };
    check(examples, CUBBY_COUNT(examples), true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_time_is_read_in_each_spelling),
        cmocka_unit_test(single_runs_and_zones),
        cmocka_unit_test(rules_are_read_in_each_spelling),
        cmocka_unit_test(changes_of_the_clocks_neither_skip_nor_double_a_run),
        cmocka_unit_test(a_refusal_says_what_to_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The run's time zone, against the C library's reading of the same zones. */
#include "tests/unit/support/expect.h"

#include <cubby/cleanup.h>
#include <cubby/zone.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define NEW_YEARS_EVE 1798700400 /* 2026-12-31 07:00 UTC */

static cubby_zone found(const char *setting, time_t now) {
    cubby_zone zone;
    assert_int_equal(cubby_zone_find(cubby_text_of(setting), now, &zone, NULL), 0);
    return zone;
}

static long library_offset(time_t now) {
    struct tm local;
    tzset();
    return localtime_r(&now, &local)->tm_gmtoff;
}

/* Finds each change of the clocks, and compares both sides of it. */
static void compare_year(time_t from) {
    for (time_t low = from; low < from + 366 * 86400; low += 7 * 86400) {
        time_t before = low, after = low + 7 * 86400;
        while (after - before > 1 && library_offset(before) != library_offset(after)) {
            time_t middle = before + (after - before) / 2;
            *(library_offset(middle) == library_offset(before) ? &before : &after) = middle;
        }
        assert_int_equal(found("", before).offset_s, library_offset(before));
        assert_int_equal(found("", after).offset_s, library_offset(after));
    }
}

static void offsets_are_those_of_the_c_library(void **state) {
    (void)state;
    static const char *const zones[] = {
        "Asia/Shanghai",
        ":Europe/Berlin",
        "America/Los_Angeles",
        "Europe/Dublin",
        "America/Nuuk",
        "Australia/Lord_Howe",
        "Africa/Casablanca",
        "Asia/Kathmandu",
        "America/Santiago",
        "Asia/Jerusalem",
        "Pacific/Chatham",
        "/usr/share/zoneinfo/Africa/Cairo",
        "CST-8",
        "",
        "<-0330>3:30",
        "AAA3BBB,J60/1:30,300",
        "AAA-10BBB-12,J300,J59",
    };
    for (size_t i = 0; i < CUBBY_COUNT(zones); i++) {
        setenv("TZ", zones[i], 1);
        compare_year(NEW_YEARS_EVE);
        compare_year(2208988800); /* 2040, where the files' tables have ended. */
    }
}

static void the_setting_outranks_the_variable_which_outranks_the_machine(void **state) {
    (void)state;
    setenv("TZ", ":/usr/share/zoneinfo/Asia/Tokyo", 1);
    cubby_zone zone = found(" Pacific/Honolulu\n", NEW_YEARS_EVE);
    assert_string_equal(zone.name, "Pacific/Honolulu");
    assert_int_equal(zone.offset_s, -10 * 3600);
    zone = found(" ", NEW_YEARS_EVE);
    assert_string_equal(zone.name, "Asia/Tokyo");
    setenv("TZ", "Asia/Tokio", 1);
    zone = found("", NEW_YEARS_EVE);
    assert_string_equal(zone.name, "UTC");

    unsetenv("TZ");
    zone = found("", NEW_YEARS_EVE);
    assert_int_equal(zone.offset_s, library_offset(NEW_YEARS_EVE));
    setenv("TZ", zone.name, 1);
    assert_int_equal(zone.offset_s, library_offset(NEW_YEARS_EVE));
}

static void a_wrong_setting_is_named(void **state) {
    (void)state;
    static const char *const names[] = {"Asia/Beijing", "asia/shanghai", "UTC+8",           "Asia",
                                        "北京",         "leapseconds",   "../zoneinfo/UTC", "/UTC"};
    for (size_t i = 0; i < CUBBY_COUNT(names); i++) {
        cubby_zone zone;
        cubby_error error = {0};
        assert_int_equal(cubby_zone_find(cubby_text_of(names[i]), 0, &zone, &error), CUBBY_INVALID);
        expect_text_holds(error.message, names[i]);
        expect_text_holds(error.message, "time-zone");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(offsets_are_those_of_the_c_library),
        cmocka_unit_test(the_setting_outranks_the_variable_which_outranks_the_machine),
        cmocka_unit_test(a_wrong_setting_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

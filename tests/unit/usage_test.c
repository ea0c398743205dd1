/* Amounts, periods and days, a cgroup's CPU time, and the mistakes under `budgets`. */
#include "box/engine/cgroup.h"
#include "box/tree/tree.h"
#include "system/day.h"
#include "tools/bot/usage/amount.h"
#include "tools/cli/bot/config.h"
#include "tools/cli/flags/period.h"

#include <fcntl.h>
#include <setjmp.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

static time_t time_of(const char *text) {
    struct tm parts = {0};
    assert_non_null(strptime(text, strlen(text) > 10 ? "%F %R" : "%F", &parts));
    return timegm(&parts);
}

static void an_amount_is_read_as_people_write_it(void **state) {
    (void)state;
    static const struct {
        const char *typed;
        int64_t amount; /* -1 if it is refused. */
    } cases[] = {
        {"500000", 500000},
        {"500k", 500000},
        {" 500 K ", 500000},
        {"2M", 2000000},
        {"2m", 2000000},
        {"1.5M", 1500000},
        {"1,5M", 1500000},
        {"0.125M", 125000},
        {"1,000", 1000},
        {"1,000,000", 1000000},
        {"1.000.000", 1000000},
        {"1 000 000", 1000000},
        {"1_000", 1000},
        {"1'000", 1000},
        {"2 million", 2000000},
        {"50万", 500000},
        {"1\u202f000", 1000},
        {"1,500k", -1},
        {"1.500M", -1},
        {"1.5", -1},
        {"1,00,000", -1},
        {"1,000.000", -1},
        {"1.0005k", -1},
        {"-5", -1},
        {"1e6", -1},
        {"k", -1},
        {"", -1},
        {"2MB", -1},
        {"999999999b", -1},
        {"99999999999999999999999", -1},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        int64_t amount = 0;
        amount = amount_parse(cubby_text_of(cases[i].typed), &amount) ? -1 : amount;
        if (amount != cases[i].amount) {
            fail_msg("%s is read as %lld", cases[i].typed, (long long)amount);
        }
    }
    assert_string_equal(amount_show(999).text, "999");
    assert_string_equal(amount_show(1234567).text, "1,234,567");
}

static void a_period_is_read_as_people_type_it(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"Today", "2026-03-11"},
        {"yesterday", "2026-03-10"},
        {"week", "2026-03-09", "2026-03-15"},
        {"last week", "2026-03-02", "2026-03-08"},
        {"this-month", "2026-03-01", "2026-03-31"},
        {"Last Month", "2026-02-01", "2026-02-28"},
        {"last year", "2025-01-01", "2025-12-31"},
        {"7d", "2026-03-05", "2026-03-11"},
        {"last 2 weeks", "2026-02-26", "2026-03-11"},
        {"2026-01-05", "2026-01-05"},
        {"2026/1/5", "2026-01-05"},
        {"20260105", "2026-01-05"},
        {"2026年1月5日", "2026-01-05"},
        {"5.1.2026", "2026-01-05"},
        {"15/01/2026", "2026-01-15"},
        {"1/15/2026", "2026-01-15"},
        {"5 jan 2026", "2026-01-05"},
        {"January 5th, 2026", "2026-01-05"},
        {"21st August", "2025-08-21"},
        {"2024-02", "2024-02-01", "2024-02-29"},
        {"02/2026", "2026-02-01", "2026-02-28"},
        {"Jan 2026", "2026-01-01", "2026-01-31"},
        {"december", "2025-12-01", "2025-12-31"},
        {"2025", "2025-01-01", "2025-12-31"},
    };
    int64_t today = time_of("2026-03-11") / DAY_S;
    cubby_error error;
    period read;
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        if (period_parse(cases[i][0], today, &read, &error) < 0 ||
            read.first * DAY_S != time_of(cases[i][1]) ||
            read.last * DAY_S != time_of(cases[i][2] ?: cases[i][1])) {
            fail_msg("%s is misread", cases[i][0]);
        }
    }
    static const char *const refused[] = {"", "soon", "2026-02-30", "2026-13", "7", "0d", "1/5/26"};
    for (size_t i = 0; i < CUBBY_COUNT(refused); i++) {
        if (period_parse(refused[i], today, &read, &error) == 0) {
            fail_msg("%s is accepted", refused[i]);
        }
    }
    assert_int_equal(period_parse("1/5/2026", today, &read, &error), CUBBY_INVALID);
    assert_non_null(strstr(error.message, "the day or the month could come first"));
}

static void a_day_begins_at_its_zones_midnight_across_clock_changes(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"Europe/Berlin", "2026-03-29", "2026-03-28 23:00"},
        {"Europe/Berlin", "2026-03-30", "2026-03-29 22:00"},
        {"Europe/Berlin", "2026-10-25", "2026-10-24 22:00"},
        {"Europe/Berlin", "2026-10-26", "2026-10-25 23:00"},
        {"America/Havana", "2024-03-10", "2024-03-10 05:00"}, /* It has no 00:00. */
        {"America/Havana", "2024-11-03", "2024-11-03 04:00"}, /* It has two. */
        {"Asia/Kathmandu", "2026-01-01", "2025-12-31 18:15"},
        {"Pacific/Kiritimati", "2026-01-01", "2025-12-31 10:00"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        assert_int_equal(day_start(cases[i][0], time_of(cases[i][1]) / DAY_S),
                         time_of(cases[i][2]));
    }
}

static void put(int folder_fd, const char *path, const char *text) {
    CUBBY_AUTO_CLOSE int fd = openat(folder_fd, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

static void cpu_time_comes_from_a_cgroup_only_where_that_counts_it(void **state) {
    (void)state;
    char folder[] = "/tmp/cubby-usage-XXXXXX";
    assert_non_null(mkdtemp(folder));
    CUBBY_AUTO_CLOSE int group = open(folder, O_DIRECTORY | O_CLOEXEC);
    assert_int_equal(mkdirat(group, "b", 0700), 0);
    put(group, "b/cpu.stat", "usage_usec 2500999\nuser_usec 1\n");
    cgroups groups = cgroups_none("");
    assert_int_equal(cgroup_cpu_ms(&groups, "b"), -1);
    groups.group_fds[CONTROLLER_CPU] = group;
    assert_int_equal(cgroup_cpu_ms(&groups, "b"), -1);
    put(group, "b/cpuacct.usage", "7000000123\n");
    assert_int_equal(cgroup_cpu_ms(&groups, "b"), 7000);
    groups.home.unified = true;
    assert_int_equal(cgroup_cpu_ms(&groups, "b"), 2500);
    CUBBY_AUTO_CLOSE int tmp = open("/tmp", O_DIRECTORY | O_CLOEXEC);
    assert_int_equal(tree_remove(tmp, strrchr(folder, '/') + 1, cubby_wait_forever(), NULL), 0);
}

#define ACCOUNTS                                                              \
    "platforms:\n"                                                            \
    "  - {type: telegram, token: '1:abcdefghijklmnopqrstuvwxyz0123456789'}\n" \
    "  - {type: telegram, token: '2:abcdefghijklmnopqrstuvwxyz0123456789', name: b}\n"

static void a_mistake_under_budgets_is_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"off", NULL},
        {"{Person: '1,000,000 tokens', bot: {tokens: OFF, turns: 2k}}", NULL},
        {"{person: 50 turns, people: {'b:7': off, 'telegram:7': {turns: 5}}}", NULL},
        {"500k", "budgets takes lines"},
        {"{persons: 1}", "Did you mean person?"},
        {"{person: lots}", "person takes a whole number such as 500k"},
        {"{person: [1]}", "person takes a whole number such as 500k"},
        {"{bot: 0}", "For no cap, write off"},
        {"{bot: {token: 1}}", "Did you mean tokens?"},
        {"{people: {7: 1M}}", "write ACCOUNT:ID"},
        {"{people: {'b:Name': 1M}}", "is a person's id"},
        {"{people: {'b:7': 1M, 'B:7': 2M}}", "twice"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        AUTO_BOT_CONFIG bot_config config = {0};
        CUBBY_AUTO_VALUE cubby_value *text =
            cubby_string_printf(ACCOUNTS "budgets: %s", cases[i][0]);
        bot_config_parse(&(bot_paths){"f", "state"}, cubby_as_text(text), &config);
        const char *first = cubby_as_string(cubby_at(config.file.mistakes, 0), "");
        if (cubby_count(config.file.mistakes) != (cases[i][1] != NULL) ||
            !strstr(first, cases[i][1] ?: "")) {
            fail_msg("%s gives \"%s\"", cases[i][0], first);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_amount_is_read_as_people_write_it),
        cmocka_unit_test(a_period_is_read_as_people_type_it),
        cmocka_unit_test(a_day_begins_at_its_zones_midnight_across_clock_changes),
        cmocka_unit_test(cpu_time_comes_from_a_cgroup_only_where_that_counts_it),
        cmocka_unit_test(a_mistake_under_budgets_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

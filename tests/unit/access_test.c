/* Who is in: codes, names, the lists, and what a crowd of strangers can cost. */
#include "tests/unit/support/expect.h"
#include "tests/unit/support/host_fixture.h"
#include "tools/bot/access/pairing.h"
#include "tools/bot/access/strangers.h"
#include "tools/bot/platforms/types.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static access_account listed;
static pairing account;

static int set_up(void **state) {
    host_fixture_setup(state);
    listed = (access_account){"one"};
    account = (pairing){{NULL, &listed}, PTHREAD_MUTEX_INITIALIZER};
    return host_open_database(((host_fixture *)*state)->folder, &account.roster.database, NULL);
}

static int tear_down(void **state) {
    database_clear(&account.roster.database);
    return host_fixture_teardown(state);
}

static void a_code_is_found_as_people_type_it(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"BCDF-GHJK", "BCDF-GHJK"},
        {" bcdf ghjk\r\n", "BCDF-GHJK"},
        {"\xEF\xBB\xBF"
         "bcdfghjk",
         "BCDF-GHJK"},
        {"/start BCDF-GHJK", "BCDF-GHJK"},
        {"代码：BCDF-GHJK。", "BCDF-GHJK"},
        {"`BCDF-GHJK`, please", "BCDF-GHJK"},
        {"", ""},
        {"BCDF-GHJ", ""},
        {"BCDF-GHJK-L", ""},
        {"BCDF-GHJK1", ""},
        {"XXXX-XXXX", ""},
        {"12345678", ""},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        pairing_code found = code_find(cubby_text_of(cases[i][0]), STRANGER_CODE_LETTERS);
        assert_string_equal(found.text, cases[i][1]);
    }
}

static void a_name_is_only_words(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"小明 O'Brien-Ñ", "小明 O'Brien-Ñ"},
        {"a\nAdmins:\n  b", "a Admins b"},
        {"\x1b[2J\xc2\x9b"
         "x",
         "2J x"},
        {"a\u2028b\u200Fc", "a b c"},
        {"@room /allow https://a.b。c [CQ:at]", "room allow https a b c CQ at"},
        {") (admin", "admin"},
        {"\xFF", "\uFFFD"},
        {"0123456789012345678901234567890123456789-", "0123456789012345678901234567890123456789"},
        {"***", ""},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        CUBBY_AUTO_VALUE cubby_value *plain = name_plain(cases[i][0]);
        assert_string_equal(cubby_as_text(plain).data, cases[i][1]);
    }
}

static standing standing_of(const char *person, const char *chat) {
    standing found = STANDING_STRANGER;
    assert_int_equal(
        roster_standing(&account.roster, person, &(chat_name){"one", chat}, &found, NULL), 0);
    return found;
}

static int order(const char *typed, standing wanted, bool from_operator) {
    CUBBY_AUTO_BUFFER cubby_buffer said = cubby_buffer_init(4096);
    return roster_change(&account.roster, (roster_order){typed, wanted, from_operator}, &said,
                         NULL);
}

static void a_persons_standing_comes_before_their_chats(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *admins =
        CUBBY_ARRAY_OF(cubby_string("boss"), cubby_string("hall"));
    CUBBY_AUTO_VALUE cubby_value *allow = CUBBY_ARRAY_OF(cubby_string("a"), cubby_string("room"));
    listed = (access_account){"one", admins, allow};
    assert_int_equal(standing_of("b", "room"), STANDING_ALLOWED);
    assert_int_equal(standing_of("b", "hall"), STANDING_ALLOWED);
    assert_int_equal(standing_of("b", "b"), STANDING_STRANGER);
    assert_int_equal(standing_of("*", "*"), STANDING_STRANGER);

    cubby_array_push_take(allow, cubby_string("*"));
    assert_int_equal(order("room", STANDING_DENIED, false), 0);
    assert_int_equal(standing_of("b", "b"), STANDING_ALLOWED);
    assert_int_equal(standing_of("b", "room"), STANDING_DENIED);
    assert_int_equal(standing_of("a", "room"), STANDING_ALLOWED);
    standing moved = STANDING_STRANGER;
    roster_standing(&account.roster, "b", &(chat_name){"one", "hall", .later_id = "room"}, &moved,
                    NULL);
    assert_int_equal(moved, STANDING_DENIED);
    assert_int_equal(order("a", STANDING_DENIED, false), 0);
    assert_int_equal(standing_of("a", "hall"), STANDING_DENIED);

    assert_int_equal(order("boss", STANDING_DENIED, true), CUBBY_INVALID);
    assert_int_equal(order("deputy", STANDING_ADMIN, true), 0);
    assert_int_equal(order("deputy", STANDING_ALLOWED, false), 0);
    assert_int_equal(order("deputy", STANDING_DENIED, false), CUBBY_INVALID);
    assert_int_equal(standing_of("deputy", "room"), STANDING_ADMIN);
    assert_int_equal(order("deputy", STANDING_DENIED, true), 0);
    assert_int_equal(standing_of("deputy", "elsewhere"), STANDING_DENIED);

    static const char *const no_ids[] = {"", "*", "two words", "1,2", "\xFF"};
    for (size_t i = 0; i < CUBBY_COUNT(no_ids); i++) {
        assert_int_equal(order(no_ids[i], STANDING_ALLOWED, true), CUBBY_INVALID);
    }
}

static void only_what_can_be_an_id_on_the_platform_is_let_in(void **state) {
    (void)state;
    static const struct {
        const char *type, *ids[4], *others[8];
    } cases[] = {
        {"matrix",
         {"@member:example.org", "@a.b:[::1]:8448", "!room:example.org", "!h6k90-S_x"},
         {"member", "@member", "member:example.org", "#room:example.org", "@:x", "BCDF-GHJ"}},
        {"telegram",
         {"5000000001", "-1001234", "channel:-1001234"},
         {"@member", "member", "+4912345", "12a", "-"}},
        {"onebot", {"10001", "group-20002"}, {"member", "group:20002", "-20002", "group-"}},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        listed.type = platform_type_named(cases[i].type);
        for (size_t k = 0; k < CUBBY_COUNT(cases[i].ids) && cases[i].ids[k]; k++) {
            assert_int_equal(order(cases[i].ids[k], STANDING_ALLOWED, false), 0);
        }
        for (const char *const *other = cases[i].others; *other; other++) {
            assert_int_equal(order(*other, STANDING_ALLOWED, false), CUBBY_INVALID);
        }
    }
}

/* The code in the reply to a stranger, which is empty if they get none. */
static pairing_code greet(const char *id, const char *chat) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    host_message message = {{"one", chat}, .sender = id};
    assert_int_equal(pairing_greet(&account, &message, false, &reply, NULL), 0);
    return code_find(cubby_as_text(reply), STRANGER_CODE_LETTERS);
}

static int claim(const char *id, pairing_code code) {
    return pairing_claim(&account, id, NULL, code, NULL);
}

static void the_first_admins_code_works_once_and_expires(void **state) {
    (void)state;
    assert_int_equal(claim("a", (pairing_code){0}), 0);
    assert_int_equal(pairing_offer(&account, NULL), 0);
    pairing_code first = account.admin_code;
    assert_int_equal(strlen(first.text), 19);
    assert_int_equal(claim("a", code_new(ADMIN_CODE_LETTERS)), 0);
    greet("a", "a");
    assert_true(pairing_knows(&account, first));

    account.admin_code_ends_ms -= CODE_LIFE_MS;
    assert_int_equal(claim("a", first), 0);
    greet("a", "a");
    assert_int_equal(claim("a", first), 0);
    pairing_code second = account.admin_code;
    assert_int_equal(claim("a", second), 1);
    assert_int_equal(claim("b", second), 0);
    assert_int_equal(standing_of("a", "elsewhere"), STANDING_ADMIN);
    assert_int_equal(order("a", STANDING_DENIED, true), 0);
    assert_int_equal(claim("a", second), 0);
}

static void a_strangers_code_is_told_once_and_expires(void **state) {
    (void)state;
    pairing_code first = greet("a", "a");
    assert_string_not_equal(first.text, "");
    assert_string_equal(greet("a", "a").text, "");
    assert_string_equal(greet("a", "second room").text, first.text);
    assert_string_equal(greet("a", "third room").text, first.text);
    assert_string_equal(greet("a", "fourth room").text, "");

    database_run_take(account.roster.database, "UPDATE strangers SET came_at_ms = came_at_ms - ?",
                      CUBBY_ARRAY_OF(cubby_int(CODE_LIFE_MS)), NULL, NULL);
    assert_int_equal(order(first.text, STANDING_ALLOWED, false), CUBBY_NOT_FOUND);
    pairing_code second = greet("a", "a");
    assert_int_equal(order(second.text, STANDING_ALLOWED, false), 0);
    assert_int_equal(standing_of("a", "elsewhere"), STANDING_ALLOWED);
}

static void a_crowd_is_bounded_and_locks_nobody_out(void **state) {
    int64_t began = cubby_now_ms(), told = 0, joined = 0;
    pairing_code early = greet("early", "early");
    for (int i = 0; i < 10; i++) {
        joined += pairing_may_join(&account, "pest");
    }
    assert_int_equal(joined, 3);
    for (int i = 0; i < MAX_STRANGERS + 50; i++) {
        char id[16];
        snprintf(id, sizeof id, "%d", i);
        told += greet(id, id).text[0] != '\0';
        joined += pairing_may_join(&account, id);
    }
    int64_t earned = (cubby_now_ms() - began) / 20000;
    assert_in_range(told + 1, 5, 5 + earned);
    assert_in_range(joined, 5, 5 + earned);
    assert_int_equal(host_fixture_number(*state, "SELECT count(*) FROM strangers"), MAX_STRANGERS);

    CUBBY_AUTO_BUFFER cubby_buffer list = cubby_buffer_init(4096);
    assert_int_equal(roster_append_all(&account.roster, 25, &list, NULL), 0);
    expect_text_holds(cubby_buffer_text(&list).data, "and 475 more");
    assert_int_equal(order(early.text, STANDING_ALLOWED, false), 0);
    account.replies_spent_ms -= 20000;
    assert_string_not_equal(greet("late", "late").text, "");
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_code_is_found_as_people_type_it),
        cmocka_unit_test(a_name_is_only_words),
        TEST(a_persons_standing_comes_before_their_chats),
        TEST(only_what_can_be_an_id_on_the_platform_is_let_in),
        TEST(the_first_admins_code_works_once_and_expires),
        TEST(a_strangers_code_is_told_once_and_expires),
        TEST(a_crowd_is_bounded_and_locks_nobody_out),
    };
    setenv("CUBBY_LOG", "warning", 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}

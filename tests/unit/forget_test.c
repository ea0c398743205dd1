/* Forgetting: every table has a rule, and only what is the person's is taken out of the rest. */
#include "box/tree/tree.h"
#include "tools/bot/forget/plan.h"
#include "tools/bot/forget/redact.h"
#include "tools/host/host.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static char folder[] = "/tmp/cubby-forget-XXXXXX";
static database *chats;
static client *boxes;
static engine_settings settings;
static cubby_error error;

static int set_up(void **state) {
    (void)state;
    assert_non_null(mkdtemp(folder));
    settings = engine_settings_default();
    settings.state_dir = folder;
    assert_int_equal(host_open_database(folder, &chats, &error), 0);
    return client_open(&(client_options){.settings = &settings}, cubby_wait_forever(), &boxes,
                       &error);
}

static int tear_down(void **state) {
    (void)state;
    client_clear(&boxes);
    database_clear(&chats);
    CUBBY_AUTO_CLOSE int tmp = open("/tmp", O_DIRECTORY | O_CLOEXEC);
    return tree_remove(tmp, strrchr(folder, '/') + 1, cubby_wait_forever(), &error);
}

static void every_table_says_how_it_is_forgotten(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *tables = NULL;
    database_run_take(
        chats, "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'",
        NULL, &tables, &error);
    assert_true(cubby_count(tables) > 10);
    for (size_t i = 0; i < cubby_count(tables); i++) {
        const char *name = cubby_get_string(cubby_at(tables, i), "name", "");
        if (!forget_knows_table(name)) {
            fail_msg("tools/bot/forget/tables.c has no rule for the table %s", name);
        }
    }
    assert_false(forget_knows_table("a_new_one"));
}

/* JSON with ' for ", and ` for \". */
static cubby_value *parsed(const char *written) {
    CUBBY_AUTO_BUFFER cubby_buffer json = cubby_buffer_init(4096);
    for (const char *at = written; *at; at++) {
        const char one[] = {*at, 0};
        cubby_buffer_append_string(&json, *at == '\'' ? "\"" : *at == '`' ? "\\\"" : one);
    }
    cubby_value *value = NULL;
    assert_int_equal(cubby_json_parse(cubby_buffer_text(&json), &value, &error), 0);
    return value;
}

#define GONE_PART "{'type':'text','text':'[forgotten] '}"

static void only_what_is_theirs_is_taken_out(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"[{'text':'a','quote':{'id':'12'}},{'text':'b','quote':{'id':'123'}}]",
         "[" GONE_PART ",{'text':'b','quote':{'id':'123'}}]"},
        {"[{'fence':'quote','attributes':{'id':'12'}},{'text':'@A','mention':{'id':'12'}}]",
         "[" GONE_PART "," GONE_PART "]"},
        {"[{'text':'Sales rose, by 4%','quote':{'id':''}}]", "[" GONE_PART "]"},
        {"[{'text':'@A Sales rose','quote':{'id':''}},{'text':'@12 Hi','quote':{'id':''}}]",
         "[" GONE_PART "," GONE_PART "]"},
        {"[{'text':'Sales fell','quote':{'id':''}},{'text':'Sales rose','quote':{'id':'7'}}]"},
        {"'Talk:\\n{`by`:`A`,`id`:`12`,`text`:`x`}\\n{`by`:`B`,`id`:`123`}'",
         "'Talk:\\n[forgotten]\\n{`by`:`B`,`id`:`123`}'"},
        {"'1. `x` by `A`, id `12`\\n2. `y` by `B`, id `7`'",
         "'[forgotten]\\n2. `y` by `B`, id `7`'"},
        {"'ask @`A B` (id 12) or @(id 12), not @`C` (id 123)'",
         "'ask @[forgotten] or @[forgotten], not @`C` (id 123)'"},
        {"['12 apples','{`id`:`12`}',12,'']"},
        {"[{'event':'theirs'},{'event':'other'},{'event':''}]", "[{'event':'other'},{'event':''}]"},
        {"[{'by':'12'},{'by':'123'}]", "[{'by':'123'}]"},
        {"[{'by':{'12':'A'}},{'by':{'12':'A','7':'B'}},{'text':'z'}]",
         "[{'by':{'7':'B'}},{'text':'z'}]"},
    };
    CUBBY_CLEANUP(redaction_clear) redaction theirs = redaction_init("12");
    CUBBY_AUTO_VALUE cubby_value *answer =
        parsed("{'role':'assistant','content':'**Sales** rose, by `4%`.'}");
    redaction_add(&theirs, "theirs", answer);
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        CUBBY_AUTO_VALUE cubby_value *given = parsed(cases[i][0]), *kept = redact(&theirs, given);
        CUBBY_AUTO_VALUE cubby_value *wanted = parsed(cases[i][1] ?: cases[i][0]);
        CUBBY_AUTO_VALUE cubby_value *one = cubby_json_string(kept),
                                     *other = cubby_json_string(wanted);
        assert_string_equal(cubby_as_text(one).data, cubby_as_text(other).data);
    }
}

static void a_box_goes_only_if_it_is_theirs_alone(void **state) {
    (void)state;
    static const struct {
        const char *key, *launcher, *sender;
        bool of_person, of_group; /* The person 100, and the group -100. */
    } uses[] = {
        {"tg:person_100", "tg:person_100", "100", true},
        {"tg:group_-100", "tg:group_-100", "100", false, true},
        {"tg:group_-100_100", "tg:thread_1_5_group_-100", "100", true, true},
        {"tg:group_-100_1000", "tg:group_-100", "1000", false, true},
        {"tg:group_a%5F100", "tg:group_a_100", "100"},
        {"tg:5:run", "tg:group_-100", "100", true, true},
        {"tg:group_-7#person-ab", "tg:group_-7", "100", true},
        {"global", "tg:person_100", "100"},
        {"tg:tg", "tg:group_-100", "100"},
        {"tg:person_room", "tg:person_room", "100"},
        {"tg:person_room", "tg:person_room", "7"},
        {"tg:person_was", "tg:person_was", "100", true},
        {"tg:group_was", "tg:group_was", "7"},
        {"tg:person_1000", "qq:person_100", "100"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(uses); i++) {
        assert_int_equal(
            database_run_take(
                chats,
                "INSERT INTO turns VALUES (NULL, 'run', ?1, ?1, ?2, 0, '', ?3, 0, 0, 0, 0, 0, 0,"
                " 0, 0, NULL)",
                CUBBY_ARRAY_OF(cubby_string(uses[i].launcher), cubby_string(uses[i].sender),
                               cubby_string(uses[i].key)),
                NULL, &error),
            0);
    }
    AUTO_FORGET_PLAN forget_plan person = {0}, group = {0};
    cubby_wait wait = cubby_wait_forever();
    assert_int_equal(
        forget_plan_make(&person, chats, boxes, (forget_target){"tg", NULL, "100"}, wait, &error),
        0);
    assert_int_equal(
        forget_plan_make(&group, chats, boxes, (forget_target){"tg", "-100"}, wait, &error), 0);
    for (size_t i = 0; i < CUBBY_COUNT(uses); i++) {
        if (!cubby_get(person.box_names, uses[i].key) == uses[i].of_person ||
            !cubby_get(group.box_names, uses[i].key) == uses[i].of_group) {
            fail_msg("%s is judged wrongly", uses[i].key);
        }
    }

    /* A room that has changed hands, or has been a group, is not theirs as a whole. */
    CUBBY_AUTO_VALUE cubby_value *whole = parsed("{'100':true}");
    assert_true(cubby_value_equals(person.chats, whole));
    assert_non_null(cubby_get(person.launchers, "tg:person_was"));
    assert_non_null(cubby_get(person.shared_conversations, "tg:person_room"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_table_says_how_it_is_forgotten),
        cmocka_unit_test(only_what_is_theirs_is_taken_out),
        cmocka_unit_test(a_box_goes_only_if_it_is_theirs_alone),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}

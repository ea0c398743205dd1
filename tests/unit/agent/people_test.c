/* Who a sender is, and whose box a key names. */
#include "plugin/box/reuse_key.h"
#include "plugin/box/senders.h"
#include "tests/unit/support/literal.h"

#define QQ "0194cc71-b4b8-484a-ad14-24fe33bece12"
#define WEB "77777777-b4b8-484a-ad14-24fe33bece12"

static void a_list_names_a_sender_by_bot_and_id_or_by_a_bare_id(void **state) {
    (void)state;
    static const struct {
        const char *list, *bot, *sender;
        enum sender_match match;
    } rows[] = {
        {"[' a ']", QQ, "'a'", SENDER_BY_BARE_ID},
        {"[42]", QQ, "'42'", SENDER_BY_BARE_ID},
        {"['42']", QQ, "42", SENDER_BY_BARE_ID},
        {"42", "", "'42'", SENDER_BY_BARE_ID},
        {"['@a:b.org']", QQ, "'@a:b.org'", SENDER_BY_BARE_ID},
        {"['" QQ ":@a:b.org']", QQ, "'@a:b.org'", SENDER_BY_BOT_AND_ID},
        {"['7', '" QQ ":7']", QQ, "7", SENDER_BY_BOT_AND_ID},
        {"['0194CC71-B4B8-484A-AD14-24FE33BECE12:7']", QQ, "7", SENDER_BY_BOT_AND_ID},
        {"['cubby:ann']", "cubby", "'ann'", SENDER_BY_BOT_AND_ID},
        {"['" QQ ":7']", WEB, "7", SENDER_UNLISTED},
        {"['" QQ ":7']", WEB, "'" QQ ":7'", SENDER_UNLISTED},
        {"['" QQ ":7']", QQ, "'" QQ ":7'", SENDER_UNLISTED},
        {"['" QQ ":']", QQ, "null", SENDER_UNLISTED},
        {"['a']", QQ, "'ab'", SENDER_UNLISTED},
        {"['a']", QQ, "'a '", SENDER_UNLISTED},
        {"['a', '']", QQ, "''", SENDER_UNLISTED},
        {"'a'", QQ, "'b'", SENDER_UNLISTED},
        {"[]", QQ, "'a'", SENDER_UNLISTED},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *list = literal(rows[i].list), *id = literal(rows[i].sender);
        assert_int_equal(senders_match(list, rows[i].bot, id), rows[i].match);
        assert_int_equal(senders_are_none(list), strcmp(rows[i].list, "[]") == 0);
    }
    CUBBY_AUTO_VALUE cubby_value *blank = literal("[' ', '']");
    assert_true(senders_are_none(blank) && senders_are_none(NULL));
}

static void a_bare_id_is_enough_where_no_other_bot_sends(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *bots =
        literal("[{'uuid': 'a', 'event_bindings': [{'target_uuid': 'p'}, {'target_uuid': ''}]},"
                "{'uuid': 'b', 'event_bindings': [{'target_uuid': 'q'}, {'target_uuid': ''}]},"
                "{'uuid': 'c', 'event_bindings': [{'target_uuid': 'r'}, {'target_uuid': 'q'}]}]");
    assert_true(senders_have_one_bot(bots, "a"));
    assert_false(senders_have_one_bot(bots, "b"));
    assert_false(senders_have_one_bot(bots, "c"));
    assert_false(senders_have_one_bot(bots, "unknown"));
    assert_false(senders_have_one_bot(NULL, "a"));
}

static cubby_value *key_of(const char *template, const cubby_value *names) {
    CUBBY_AUTO_VALUE cubby_value *text = cubby_string(template);
    cubby_value *key = NULL;
    cubby_error error;
    assert_int_equal(reuse_key_of_bot(text, names, &key, &error), 0);
    return key;
}

static void a_key_belongs_to_its_bot(void **state) {
    (void)state;
    static const struct {
        const char *bot, *template, *key;
    } rows[] = {
        {"b", "{type}_{id}", "'b:group_oc_1'"},
        {"b", "{type}_{id}_{sender_id}", "'b:group_oc%5F1_global'"},
        {"b", "{global}", "'global'"},
        {"b", "{sender_id}", "'b:global'"},
        {"b", "{global}-{id}", "'b:global-oc_1'"},
        {"b", "team", "'b:team'"},
        {"b", "{query_id}", "'b:0:run'"},
        {"b:c", "{id}", "'b%3Ac:oc_1'"},
        {"cubby", "{type}_{id}_{sender_id}", "'group_oc_1_global'"},
        {NULL, "{type}_{id}", "'group_oc_1'"},
    };
    CUBBY_AUTO_VALUE cubby_value *names =
        literal("{'type': 'group', 'id': 'oc_1', 'sender_id': 'global', 'global': 'global',"
                "'query_id': 0, 'run_id': 'run'}");
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        cubby_object_set_take(names, "bot_id", cubby_string(rows[i].bot));
        expect_json_take(key_of(rows[i].template, names), rows[i].key);
    }
}

static void different_values_never_give_one_key(void **state) {
    (void)state;
    static const char *const templates[] = {"{a}_{b}_{c}", "{a}{b}{c}", "{a}%{b}5{c}",
                                            "{a}__{b}.{c}", "{a}群{b}{{{c}"};
    static const char *const values[] = {"",   "_",   "x",  "x_", "_x", "%",  "%5F",
                                         "%.", "%25", "5F", ".",  "5",  "群", "{"};
    const size_t count = CUBBY_COUNT(values);
    for (size_t t = 0; t < CUBBY_COUNT(templates); t++) {
        CUBBY_AUTO_VALUE cubby_value *seen = cubby_object();
        for (size_t i = 0; i < count * count * count; i++) {
            CUBBY_AUTO_VALUE cubby_value *names = CUBBY_OBJECT_OF(
                {"bot_id", cubby_string("b")}, {"a", cubby_string(values[i % count])},
                {"b", cubby_string(values[i / count % count])},
                {"c", cubby_string(values[i / count / count])});
            CUBBY_AUTO_VALUE cubby_value *key = key_of(templates[t], names);
            cubby_object_set_text_take(seen, cubby_as_text(key), cubby_null());
        }
        assert_int_equal(cubby_count(seen), count * count * count);
    }
}

static void a_template_shows_what_its_keys_depend_on(void **state) {
    (void)state;
    static const struct {
        const char *template;
        bool one_member, one_message;
    } rows[] = {
        {"{launcher_type}_{launcher_id}_{conversation_id}", false, false},
        {"{global}{{sender_id}}{{run_id}}", false, false},
        {"{launcher_id}_{sender_id}", true, false},
        {"{sender_name}", true, false},
        {"{{{event_id}}}", true, true},
        {"{query_id}", true, true},
        {"{", true, false},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *template = cubby_string(rows[i].template);
        assert_int_equal(reuse_key_is_for_one_member(template), rows[i].one_member);
        assert_int_equal(reuse_key_is_for_one_message(template), rows[i].one_message);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_names_a_sender_by_bot_and_id_or_by_a_bare_id),
        cmocka_unit_test(a_bare_id_is_enough_where_no_other_bot_sends),
        cmocka_unit_test(a_key_belongs_to_its_bot),
        cmocka_unit_test(different_values_never_give_one_key),
        cmocka_unit_test(a_template_shows_what_its_keys_depend_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

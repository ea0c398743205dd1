/* Joining a model's chunks, reading its arguments, and summing its usage. */
#include "plugin/model/answer.h"

#include "plugin/model/usage.h"
#include "plugin/tools/arguments.h"
#include "tests/unit/support/literal.h"

#define PIECE(id, name, text) \
    "{'id':'" id "','function':{'name':'" name "','arguments':'" text "'}}"
#define CALLS(pieces) "{'tool_calls':[" pieces "]}"

static void feed(struct answer *answer, const char *chunks) {
    CUBBY_AUTO_VALUE cubby_value *list = literal(chunks);
    answer_init(answer, false);
    for (size_t i = 0; i < cubby_count(list); i++) {
        assert_int_equal(answer_add_chunk(answer, cubby_at(list, i), NULL), 0);
    }
}

static void fragments_join_by_id_or_else_by_position(void **state) {
    (void)state;
    static const struct {
        const char *chunks, *calls;
    } rows[] = {
        {"[" CALLS(PIECE("a", "f", "")) "," CALLS(PIECE("", "", "1")) "," CALLS(
             PIECE("", "f", "2")) "]",
         "[['a','f','12']]"},
        {"[" CALLS(PIECE("a", "f", "1")) "," CALLS(PIECE("b", "g", "2")) "," CALLS(
             PIECE("a", "f", "3")) "]",
         "[['a','f','13'],['b','g','2']]"},
        {"[" CALLS(PIECE("a", "f", "1")) "," CALLS(PIECE("b", "g", "2")) "," CALLS(
             PIECE("", "", "3")) "]",
         "[['a','f','1'],['b','g','23']]"},
        {"[" CALLS(PIECE("a", "f", "1") "," PIECE("b", "f", "2")) "," CALLS(
             PIECE("", "", "3") "," PIECE("", "", "4")) "]",
         "[['a','f','13'],['b','f','24']]"},
        {"[" CALLS(PIECE("", "f", "1")) "," CALLS(PIECE("", "g", "2")) "]",
         "[['made','f','1'],['made','g','2']]"},
        {"[" CALLS(PIECE("a", "", "1")) "]", "[]"},
        {"[" CALLS(PIECE("a", "f", "{}")) "," CALLS(PIECE("a", "f", "")) "," CALLS(PIECE(
             "a", "f", "{ ")) "," CALLS(PIECE("a", "f", "}")) "," CALLS(PIECE("a", "g", "2")) "]",
         "[['a','f','{}'],['made','f','{ }'],['made','g','2']]"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        AUTO_ANSWER struct answer answer;
        feed(&answer, rows[i].chunks);
        CUBBY_AUTO_VALUE cubby_value *message = answer_message(&answer), *seen = cubby_array();
        const cubby_value *calls = cubby_get(message, "tool_calls");
        for (size_t at = 0; at < cubby_count(calls); at++) {
            const cubby_value *function = cubby_get(cubby_at(calls, at), "function");
            const char *id = cubby_get_string(cubby_at(calls, at), "id", "");
            bool made = strncmp(id, "call_", 5) == 0 && strspn(id + 5, "0123456789abcdef") == 32;
            cubby_array_push_take(
                seen, CUBBY_ARRAY_OF(cubby_string(made ? "made" : id),
                                     cubby_value_ref(cubby_get(function, "name")),
                                     cubby_value_ref(cubby_get(function, "arguments"))));
        }
        expect_json(seen, rows[i].calls);
    }
}

static void whole_messages_keep_calls_apart_even_with_one_id(void **state) {
    (void)state;
    AUTO_ANSWER struct answer answer;
    answer_init(&answer, false);
    CUBBY_AUTO_VALUE cubby_value *given =
        literal(CALLS(PIECE("a", "f", "1") "," PIECE("a", "f", "2")));
    assert_int_equal(answer_add_message(&answer, given, NULL), 0);
    assert_int_equal(answer.call_count, 2);
    assert_false(cubby_value_equals(answer.calls[0].id, answer.calls[1].id));
}

static void a_whole_message_loses_its_hosts_copy_of_the_reasoning(void **state) {
    (void)state;
    AUTO_ANSWER struct answer answer;
    answer_init(&answer, true);
    CUBBY_AUTO_VALUE cubby_value *given =
        literal("{'content':'<think>\\na\\n</think>\\nb\\n</think>\\n42',"
                "'provider_specific_fields':{'reasoning_content':'a\\n</think>\\nb'}}");
    assert_int_equal(answer_add_message(&answer, given, NULL), 0);
    answer_end(&answer);
    assert_string_equal(answer.text.data, "42");
}

static void a_call_that_was_cut_before_its_arguments_is_broken(void **state) {
    (void)state;
    AUTO_ANSWER struct answer answer;
    feed(&answer,
         "[" CALLS(
             PIECE("a", "f", "")) ",{'provider_specific_fields':{'finish_reason':'MAX_TOKENS'}}]");
    answer_end(&answer);
    answer_tell_cut(&answer);
    assert_string_equal(answer.calls[0].arguments.data, "{");
    assert_int_equal(answer.text.size, 0);
}

static void reasoning_concatenates_and_other_fields_overwrite(void **state) {
    (void)state;
    AUTO_ANSWER struct answer answer;
    feed(&answer, "[{'content':'a','provider_specific_fields':{'reasoning_content':'x','sig':1}},"
                  "{'content':[{'type':'text','text':'b'}],"
                  " 'provider_specific_fields':{'reasoning_content':'y','sig':2}},"
                  "{'provider_specific_fields':{'sig':null},'tool_calls':[{'id':'c',"
                  " 'function':{'name':'f'},'provider_specific_fields':{'seal':'s'}}]}]");
    expect_json_take(answer_message(&answer),
                     "{'role':'assistant','content':'ab',"
                     "'provider_specific_fields':{'reasoning_content':'xy','sig':2},"
                     "'tool_calls':[{'id':'c','type':'function','provider_specific_fields':"
                     "{'seal':'s'},'function':{'name':'f','arguments':''}}]}");
}

static void a_stream_commits_at_text_a_call_or_a_stop(void **state) {
    (void)state;
    static const struct {
        const char *chunks;
        bool committed;
    } rows[] = {
        {"[{'content':' \\n'},{'provider_specific_fields':{'reasoning_content':'x'}}]", false},
        {"[{'is_final':true,'provider_specific_fields':{'finish_reason':'length'}}]", false},
        {"[{'provider_specific_fields':{'finish_reason':'stop'}}]", false},
        {"[{'is_final':true,'provider_specific_fields':{'finish_reason':'stop'}}]", true},
        {"[{'content':' a'}]", true},
        {"[" CALLS(PIECE("a", "", "")) "]", true},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        AUTO_ANSWER struct answer answer;
        feed(&answer, rows[i].chunks);
        assert_int_equal(answer.committed, rows[i].committed);
    }
}

static void too_many_calls_are_refused(void **state) {
    (void)state;
    AUTO_ANSWER struct answer answer;
    answer_init(&answer, false);
    for (int i = 0; i <= ANSWER_MAX_CALLS; i++) {
        CUBBY_AUTO_VALUE cubby_value *chunk = CUBBY_OBJECT_OF(
            {"tool_calls", CUBBY_ARRAY_OF(CUBBY_OBJECT_OF({"id", cubby_string_printf("%d", i)}))});
        assert_int_equal(answer_add_chunk(&answer, chunk, NULL),
                         i < ANSWER_MAX_CALLS ? 0 : CUBBY_TOO_LARGE);
    }
}

static void arguments_are_an_object_and_replay_as_valid_json(void **state) {
    (void)state;
    static const struct {
        const char *written, *replayed;
        bool runs;
    } rows[] = {
        {" ", "{}", true},
        {"{\"a\": \"\\ud83d\"}", "{\"a\":\"\xEF\xBF\xBD\"}", true},
        {"{\"arguments\": {\"a\": 1}}", "{\"a\":1}", true},
        {"{\"arguments\": {}, \"a\": 1}", "{\"arguments\":{},\"a\":1}", true},
        {"{\"a\": \"hal", "{}", false},
        {"[1]", "{}", false},
    };
    CUBBY_AUTO_VALUE cubby_value *schema = literal("{'properties': {'a': {}}}");
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *parameters = NULL;
        CUBBY_AUTO_VALUE cubby_value *call = CUBBY_OBJECT_OF(
            {"function", CUBBY_OBJECT_OF({"arguments", cubby_string(rows[i].written)})});
        cubby_error error = {0};
        assert_int_equal(arguments_parse(call, schema, &parameters, &error) == 0, rows[i].runs);
        CUBBY_AUTO_VALUE cubby_value *replayed = arguments_replay(call, parameters, true);
        assert_string_equal(cubby_as_text(cubby_get_path(replayed, "function.arguments")).data,
                            rows[i].replayed);
    }
}

static void a_made_up_name_is_replayed_as_servers_take_it(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *call = literal("{'function': {'name': 'functions.exec'}}");
    CUBBY_AUTO_VALUE cubby_value *made_up = arguments_replay(call, NULL, false);
    CUBBY_AUTO_VALUE cubby_value *known = arguments_replay(call, NULL, true);
    expect_json(cubby_get_path(made_up, "function.name"), "'functions_exec'");
    expect_json(cubby_get_path(known, "function.name"), "'functions.exec'");
}

static void usage_sums_numbers_at_any_depth(void **state) {
    (void)state;
    struct usage usage = {0};
    usage_add(&usage, NULL);
    assert_null(usage_total(&usage));
    CUBBY_AUTO_VALUE cubby_value *turn =
        literal("{'n': 2, 'cost': 0.5, 'in': {'n': 1}, 'tier': 'a'}");
    usage_add(&usage, turn);
    usage_add(&usage, turn);
    CUBBY_AUTO_VALUE cubby_value *total = usage_total(&usage);
    assert_int_equal(cubby_count(cubby_get(total, "turns")), 2);
    cubby_object_remove(total, "turns");
    expect_json(total, "{'n': 4, 'cost': 1.0, 'in': {'n': 2}, 'model_calls': 3}");
    usage_clear(&usage);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fragments_join_by_id_or_else_by_position),
        cmocka_unit_test(whole_messages_keep_calls_apart_even_with_one_id),
        cmocka_unit_test(a_whole_message_loses_its_hosts_copy_of_the_reasoning),
        cmocka_unit_test(a_call_that_was_cut_before_its_arguments_is_broken),
        cmocka_unit_test(reasoning_concatenates_and_other_fields_overwrite),
        cmocka_unit_test(a_stream_commits_at_text_a_call_or_a_stop),
        cmocka_unit_test(too_many_calls_are_refused),
        cmocka_unit_test(arguments_are_an_object_and_replay_as_valid_json),
        cmocka_unit_test(a_made_up_name_is_replayed_as_servers_take_it),
        cmocka_unit_test(usage_sums_numbers_at_any_depth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

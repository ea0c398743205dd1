/* Repairing history, and turning a chat's input into messages. */
#include "plugin/context/message.h"

#include "plugin/context/attached.h"
#include "plugin/context/input.h"
#include "plugin/context/tokens.h"
#include "tests/unit/support/literal.h"

#define USER "{'role':'user','content':'u'}"
#define CALL(id) "{'id':'" id "','function':{'name':'f'}}"
#define ASKS(text, calls) "{'role':'assistant','content':'" text "','tool_calls':[" calls "]}"
#define RESULT(id) "{'role':'tool','content':'','tool_call_id':'" id "'}"

static void repair_drops_what_a_provider_would_refuse(void **state) {
    (void)state;
    static const struct {
        const char *given, *repaired;
    } rows[] = {
        {"[" USER "," ASKS("", CALL("a")) "]", "[" USER "]"},
        {"[" ASKS("t", CALL("a")) "]", "[{'role':'assistant','content':'t'}]"},
        {"[" RESULT("a") "," USER "]", "[" USER "]"},
        {"[" ASKS("", CALL("a")) "," USER "," RESULT("a") "]", "[" USER "]"},
        {"[" ASKS("", CALL("a") "," CALL("b")) "," RESULT("b") "," RESULT("b") "," RESULT("c") "]",
         "[" ASKS("", CALL("b")) "," RESULT("b") "]"},
        {"[" ASKS("", CALL("a") "," CALL("a")) "," RESULT("a") "]",
         "[" ASKS("", CALL("a")) "," RESULT("a") "]"},
        {"[null, 7, {'role':'plugin','content':'p'}, {'role':'user','content':' '},"
         "{'role':'assistant','provider_specific_fields':{'reasoning_content':'r'}}]",
         "[]"},
        {"[{'role':'user','name':'n','content':[{'type':'audio','audio':'x'},"
         "{'type':'image_base64','image_base64':null},{'type':'image_url','image_url':{'url':''}},"
         "{'type':'image_url','image_url':{'url':'u'}}]}]",
         "[{'role':'user','name':'n','content':[{'type':'image_url','image_url':{'url':'u'}}]}]"},
        {"[{'role':'user','content':[{'type':'image_base64','image_base64':''}]}]", "[]"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *given = literal(rows[i].given);
        expect_json_take(messages_repair(given), rows[i].repaired);
    }
}

static void only_closed_think_blocks_are_stripped(void **state) {
    (void)state;
    static const char *const rows[][2] = {
        {"<think>\na\n</think>\nb", "'b'"},
        {"a<think>x</think>b<think>y</think>c", "'abc'"},
        {" a<think>open", "' a<think>open'"},
        {"", "''"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        expect_json_take(text_without_thinking(cubby_text_of(rows[i][0])), rows[i][1]);
    }
}

static void estimates_count_cjk_and_symbols_whole(void **state) {
    (void)state;
    assert_int_equal(tokens_in_text(cubby_text_of("abcdefghi")), 3);
    assert_int_equal(tokens_in_text(cubby_text_of("季度。📊résu")), 5);
    assert_int_equal(tokens_head(cubby_text_of("abcd季度"), 2).size, 7);
}

static cubby_value *parsed(cubby_text text, size_t max_chars) {
    cubby_value *value = NULL;
    assert_in_range(cubby_text_count_chars(text), 1, max_chars);
    assert_int_equal(cubby_json_parse(text, &value, NULL), 0);
    return value;
}

static void the_list_of_attachments_drops_whole_entries(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *attachments = cubby_array();
    for (int n = 0; n < 25; n++) {
        cubby_value *attachment =
            literal("{'url': 'data:,secret', 'content': 'secret', 'size': 1}");
        cubby_object_set_take(attachment, "name", repeated("报", 600));
        cubby_array_push_take(attachments, attachment);
    }
    CUBBY_AUTO_VALUE cubby_value *listed = attached_text(attachments);
    assert_in_range(cubby_text_count_chars(cubby_as_text(listed)), 1, 8000);
    expect_holds(cubby_as_text(listed), "\nAnd 17 more.");
    assert_null(strstr(cubby_as_text(listed).data, "secret"));
}

static void event_facts_stay_json_within_their_limit(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *run =
        literal("{'event':{'event_type':'message.received','data':{}}}");
    assert_null(input_event_facts(run));
    CUBBY_AUTO_VALUE cubby_value *routine = literal(
        "{'delivery':{'automatic_reply':true},'event':{'data':{'instance_uuid':'i','time':1}}}");
    assert_null(input_event_facts(routine));
    cubby_object_set_take(run, "actor", repeated("\\", 40000));
    cubby_object_set_take(run, "event",
                          CUBBY_OBJECT_OF({"event_type", cubby_string("group.joined")},
                                          {"data", repeated("\"", 40000)}));
    CUBBY_AUTO_VALUE cubby_value *message = input_event_facts(run);
    CUBBY_AUTO_VALUE cubby_value *facts =
        parsed(cubby_get_text(cubby_at(cubby_get(message, "content"), 0), "text"), 32000);
    expect_json(cubby_get(facts, "event_type"), "'group.joined'");
    expect_json(cubby_get_path(facts, "data.truncated"), "true");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repair_drops_what_a_provider_would_refuse),
        cmocka_unit_test(only_closed_think_blocks_are_stripped),
        cmocka_unit_test(estimates_count_cjk_and_symbols_whole),
        cmocka_unit_test(the_list_of_attachments_drops_whole_entries),
        cmocka_unit_test(event_facts_stay_json_within_their_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What is kept of earlier work, within its bounds. */
#include "plugin/context/message.h"
#include "plugin/memory/condense.h"
#include "plugin/memory/files.h"
#include "plugin/memory/record.h"
#include "plugin/memory/replay.h"
#include "tests/unit/support/literal.h"

static const struct condense_limits LIMITS = {.argument_bytes = 400, .result_bytes = 200};

static cubby_value *round_take(const char *tool, cubby_value *arguments, cubby_value *result) {
    cubby_value *function = CUBBY_OBJECT_OF({"name", cubby_string(tool)}, {"arguments", arguments});
    cubby_value *call = CUBBY_OBJECT_OF({"id", cubby_string("c1")},
                                        {"type", cubby_string("function")}, {"function", function});
    cubby_value *message = message_new_take("assistant", cubby_string(""));
    cubby_object_set_take(message, "tool_calls", CUBBY_ARRAY_OF(call));
    return CUBBY_ARRAY_OF(message,
                          CUBBY_OBJECT_OF({"role", cubby_string("tool")}, {"content", result},
                                          {"tool_call_id", cubby_string("c1")}));
}

static cubby_value *json_with(const char *key, const char *text, size_t times) {
    CUBBY_AUTO_VALUE cubby_value *object =
        CUBBY_OBJECT_OF({key, repeated(text, times)}, {"exit_code", cubby_int(3)});
    return cubby_json_string(object);
}

static cubby_text arguments_of(const cubby_value *round) {
    const cubby_value *call = cubby_at(cubby_get(cubby_at(round, 0), "tool_calls"), 0);
    return cubby_as_text(cubby_get_path(call, "function.arguments"));
}

static void a_short_round_stays_byte_for_byte(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *round = round_take(
        "exec", cubby_string("{ \"command\": \"\\u5b63\" }"), cubby_string("{\"ok\": true}"));
    CUBBY_AUTO_VALUE cubby_value *kept = condense_round(round, LIMITS);
    assert_true(cubby_value_equals(kept, round));
}

static void a_long_round_stays_json_and_is_cut_only_once(void **state) {
    (void)state;
    static const char *const texts[] = {"a", "季", "📊", "\"\\\n", "\x01"};
    for (size_t i = 0; i < CUBBY_COUNT(texts); i++) {
        for (size_t times = 1; times < 3000; times += times / 3 + 1) {
            CUBBY_AUTO_VALUE cubby_value *round = round_take(
                "exec", json_with("code", texts[i], times), json_with("stdout", texts[i], times));
            CUBBY_AUTO_VALUE cubby_value *kept = condense_round(round, LIMITS), *parsed = NULL;
            CUBBY_AUTO_VALUE cubby_value *again = condense_round(kept, LIMITS);
            cubby_text result = cubby_get_text(cubby_at(kept, 1), "content");
            assert_int_equal(cubby_json_parse(arguments_of(kept), &parsed, NULL), 0);
            assert_true(arguments_of(kept).size <= LIMITS.argument_bytes);
            assert_true(result.size <= LIMITS.result_bytes && cubby_text_is_utf8(result));
            expect_holds(result, "\"exit_code\":3");
            assert_true(cubby_value_equals(again, kept));
        }
    }
}

static void what_another_provider_would_refuse_is_mended(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *round =
        literal("[{'role':'assistant','content':'<think>hm</think>So','provider_specific_fields':"
                "{'reasoning_content':'hm','thinking_blocks':[{}]},'tool_calls':[{'id':'call_1__"
                "thought__EjQKMgERTTIPbW9yZSB0aGFuIGZvcnR5',"
                "'provider_specific_fields':{'thought_signature':'s'},"
                "'function':{'name':'exec','arguments':'{broken'}}]}]");
    expect_json_take(
        condense_round(round, LIMITS),
        "[{'role':'assistant','content':'So','provider_specific_fields':{'reasoning_content':'hm'},"
        "'tool_calls':[{'id':'7b4f64b9d','type':'function','function':{'name':'exec',"
        "'arguments':'{}'}}]},{'role':'tool','tool_call_id':'7b4f64b9d','content':"
        "'No result was recorded. The call may have done part of its work.'}]");
}

static void a_cut_result_no_longer_offers_its_rest(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *round = round_take(
        "search", cubby_string("{}"),
        cubby_string("a\n[Result cut: 9 follow. For more, call read_cut_result with {}.]\nz"));
    CUBBY_AUTO_VALUE cubby_value *kept = condense_round(round, LIMITS);
    expect_json(cubby_get(cubby_at(kept, 1), "content"), "'a\\n[Result cut.]\\nz'");
}

/* With `rounds` large calls, and one file. */
static cubby_value *journal_of_turn(size_t number, size_t rounds) {
    CUBBY_AUTO_VALUE cubby_value *event = cubby_string_printf("e%zu", number);
    CUBBY_AUTO_VALUE cubby_value *shown =
        CUBBY_ARRAY_OF(message_new_take("user", repeated("字", 1000)));
    CUBBY_AUTO_VALUE cubby_value *round =
        round_take("exec", json_with("code", "x", 3000), json_with("stdout", "y", 3000));
    cubby_value *record = CUBBY_OBJECT_OF({"event", cubby_value_ref(event)});
    record_set_shown(record, shown);
    for (size_t i = 0; i < rounds; i++) {
        record_add_step(record, round);
    }
    cubby_value *file =
        CUBBY_OBJECT_OF({"path", cubby_string_printf("/workspace/%zu.csv", number)},
                        {"sent", cubby_bool(true)}, {"event", cubby_value_ref(event)});
    return CUBBY_OBJECT_OF({"records", CUBBY_ARRAY_OF(record)}, {"files", CUBBY_ARRAY_OF(file)});
}

static void a_long_turn_keeps_its_last_call_and_counts_what_it_drops(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *journal = journal_of_turn(0, 100);
    const cubby_value *record = cubby_at(cubby_get(journal, "records"), 0);
    const cubby_value *steps = cubby_get(record, "steps");
    assert_true(json_bytes(steps) <= 12000);
    assert_int_equal(cubby_get_int(record, "dropped", 0) + (int64_t)cubby_count(steps), 100);
    assert_true(arguments_of(cubby_at(steps, cubby_count(steps) - 1)).size > 3000);
}

static void a_full_journal_fits_a_value_and_says_what_it_lost(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *journal = NULL, *history = cubby_array();
    for (size_t turn = 0; turn < 200; turn++) {
        CUBBY_AUTO_VALUE cubby_value *before = journal, *more = journal_of_turn(turn, 3);
        journal = journal_merge(before, NULL, more, true);
        assert_true(json_bytes(journal) < 170 << 10);
        cubby_array_push_take(
            history, CUBBY_OBJECT_OF({"event", cubby_string_printf("e%zu", turn)},
                                     {"message", message_new_take("user", cubby_string("Hi"))}));
    }
    CUBBY_AUTO_VALUE cubby_value *records = journal_index(journal), *tools = literal("{'exec':1}");
    CUBBY_AUTO_VALUE cubby_value *replayed =
        replay_history(history, records, &(struct replay){tools});
    size_t calls = 0;
    for (size_t i = 0; i < cubby_count(replayed); i++) {
        const cubby_value *message = cubby_get(cubby_at(replayed, i), "message");
        const cubby_value *part = cubby_at(cubby_get(message, "content"), 0);
        calls += message_is(message, "tool");
        calls += strtoul(cubby_get_string(part, "text", ""), NULL, 10);
    }
    assert_int_equal(calls, 600);
    assert_true(
        message_is(cubby_get(cubby_at(replayed, cubby_count(replayed) - 1), "message"), "tool"));
    CUBBY_AUTO_VALUE cubby_value *files = files_unseen(journal, replayed);
    expect_holds(cubby_as_text(files), "You sent \"/workspace/150.csv\"");
    expect_holds(cubby_as_text(files), "older files are not listed");
    assert_null(strstr(cubby_as_text(files).data, "199.csv"));
}

static void each_file_is_listed_once_or_counted(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *one = literal("{'files':[{'path':'/a\\nb'},{'path':'/c'}]}");
    CUBBY_AUTO_VALUE cubby_value *two =
        literal("{'files':[{'path':'/c'},{'path':'/c','sent':true}]}");
    CUBBY_AUTO_VALUE cubby_value *list = files_merge(one, two), *text = files_unseen(list, NULL);
    assert_true(cubby_text_ends_with(
        cubby_as_text(text), ":\nYou sent \"/c\"\nYou received \"/c\"\nYou received \"/a\\nb\""));
    for (size_t turn = 0; turn < 1000; turn++) {
        CUBBY_AUTO_VALUE cubby_value *before = list, *more = journal_of_turn(turn, 0);
        list = files_merge(before, more);
    }
    int64_t dropped = cubby_get_int(list, "files_dropped", 0);
    assert_true(dropped > 0);
    assert_int_equal(dropped + (int64_t)cubby_count(cubby_get(list, "files")), 1003);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_round_stays_byte_for_byte),
        cmocka_unit_test(a_long_round_stays_json_and_is_cut_only_once),
        cmocka_unit_test(what_another_provider_would_refuse_is_mended),
        cmocka_unit_test(a_cut_result_no_longer_offers_its_rest),
        cmocka_unit_test(a_long_turn_keeps_its_last_call_and_counts_what_it_drops),
        cmocka_unit_test(a_full_journal_fits_a_value_and_says_what_it_lost),
        cmocka_unit_test(each_file_is_listed_once_or_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

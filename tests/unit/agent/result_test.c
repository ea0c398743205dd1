/* What the model and the log get of a tool's result. */
#include "plugin/tools/result.h"

#include "plugin/context/context.h"
#include "plugin/context/message.h"
#include "plugin/tools/kept.h"
#include "plugin/tools/order.h"
#include "tests/unit/support/literal.h"

static struct result shape(const char *json, size_t max_chars, bool in_box) {
    CUBBY_AUTO_VALUE cubby_value *given = literal(json);
    return result_shape(given, max_chars, in_box, 7);
}

static void results_within_the_limit_go_whole(void **state) {
    (void)state;
    static const struct {
        const char *given;
        size_t max_chars;
        bool in_box;
        const char *text, *event;
    } rows[] = {
        {"'季度📊'", 3, false, "季度📊", "{'value': '季度📊'}"},
        {"[{'type':'text','text':'a'},{'type':'text','text':'b'}]", 3, false, "a\nb",
         "{'value': [{'type':'text','text':'a'},{'type':'text','text':'b'}]}"},
        {"[]", 9, false, "[]", "{'value': []}"},
        {"null", 9, false, "null", "{'value': null}"},
        {"{'a': '季', 'terminate': true}", 9, false, "{\"a\":\"季\"}", "{'a': '季'}"},
        {"{'terminate': true}", 99, true, "{\"terminate\":true}", "{'terminate': true}"},
        {"{'images': [1]}", 99, false, "{\"images\":[1]}", "{'images': [1]}"},
        {"7", 1, true, "7", "{'value': 7}"},
        {"{'ok': true, 'status': 'completed', 'preview': 'a', 'truncated': false, 'next_offset': "
         "null}",
         11, true, "{\"ok\":true}",
         "{'ok': true, 'status': 'completed', 'preview': 'a', 'truncated': false, 'next_offset': "
         "null}"},
        {"{'status': 'timed_out', 'truncated': true}", 99, true,
         "{\"status\":\"timed_out\",\"truncated\":true}",
         "{'status': 'timed_out', 'truncated': true}"},
        {"{'status': 'completed'}", 99, false, "{\"status\":\"completed\"}",
         "{'status': 'completed'}"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        AUTO_RESULT struct result result = shape(rows[i].given, rows[i].max_chars, rows[i].in_box);
        assert_string_equal(cubby_as_text(result.text).data, rows[i].text);
        expect_json(result.event, rows[i].event);
        assert_int_equal(result.terminate, !rows[i].in_box && strstr(rows[i].given, "terminate"));
    }
}

static void a_cut_keeps_counts_and_files(void **state) {
    (void)state;
    AUTO_RESULT struct result result = shape(
        "{'📊': 1, 'files': [{'path': '/a', 'size': 2, 'content': 'x'}], 'other': {'path': '/b'}}",
        3, true);
    expect_json(result.event, "{'type': 'langbot_tool_result_preview', 'truncated': true,"
                              "'original_chars': 76, 'preview': '{\\'📊',"
                              "'file_refs': [{'path': '/a', 'size': 2}]}");
    assert_string_equal(
        cubby_as_text(result.text).data,
        "{\"📊\n[Result cut: these are the first 3 of 76 characters. For more, call read_cut_result "
        "with {\"result\":7,\"offset\":3}.]\n"
        "{\"file_refs\":[{\"path\":\"/a\",\"size\":2}]}");
}

static void a_page_is_shortened_so_that_its_offsets_stay_true(void **state) {
    (void)state;
    CUBBY_AUTO_BUFFER cubby_buffer lines = cubby_buffer_init(4096);
    for (int number = 11; number <= 99; number++) {
        cubby_buffer_printf(&lines, "%s%d\t\"季\"", number > 11 ? "\n" : "", number);
    }
    CUBBY_AUTO_VALUE cubby_value *page =
        literal("{'start_line': 11, 'end_line': 99, 'next_offset': null}");
    cubby_object_set_take(page, "content", cubby_string_take(&lines));
    for (size_t limit = 150; limit < 1000; limit += 7) {
        AUTO_RESULT struct result result = result_shape(page, limit, true, 1);
        int64_t last = cubby_get_int(result.event, "end_line", 0);
        CUBBY_AUTO_VALUE cubby_value *ending = cubby_string_printf("%d\t\"季\"", (int)last);
        assert_null(result.whole);
        assert_true(cubby_text_count_chars(cubby_as_text(result.text)) <= limit);
        assert_true(cubby_text_ends_with(cubby_get_text(result.event, "content"),
                                         cubby_as_string(ending, "")));
        assert_int_equal(cubby_get_int(result.event, "next_offset", 0), last + 1);
    }

    /* A line that does not fit is cut, and the way on stays in sight. */
    AUTO_RESULT struct result tiny = result_shape(page, 5, true, 1);
    assert_non_null(tiny.whole);
    assert_true(cubby_text_ends_with(cubby_as_text(tiny.text), "{\"next_offset\":12}"));

    CUBBY_AUTO_VALUE cubby_value *bytes = literal("{'byte_offset': 30, 'next_byte_offset': null}");
    cubby_object_set_take(bytes, "content", cubby_string_printf("%0400d", 0));
    AUTO_RESULT struct result part = result_shape(bytes, 300, true, 1);
    size_t size = cubby_get_text(part.event, "content").size;
    assert_true(size > 0 && size % 4 == 0);
    assert_int_equal(cubby_get_int(part.event, "next_byte_offset", 0), 30 + size / 4 * 3);
}

static void the_oldest_kept_results_make_room(void **state) {
    (void)state;
    CUBBY_CLEANUP(kept_clear) struct kept kept = {0};
    CUBBY_AUTO_VALUE cubby_value *big = cubby_string_printf("%*d", 1 << 20, 0), *part = NULL;
    CUBBY_AUTO_VALUE cubby_value *first = literal("{'result': 1, 'offset': 0}");
    CUBBY_AUTO_VALUE cubby_value *second = literal("{'result': 2, 'offset': 1048575}");
    for (int i = 0; i < 33; i++) {
        kept_add(&kept, big);
    }
    assert_int_equal(kept_read(&kept, first, 9, &part, NULL), CUBBY_NOT_FOUND);
    assert_int_equal(kept_read(&kept, second, 9, &part, NULL), 0);
    expect_json(part, "'0'");
}

static void a_tool_only_looks_if_its_name_says_so(void **state) {
    (void)state;
    static const char *const looking[] = {"read",     "grep",       "glob",           "list_files",
                                          "getIssue", "web-search", "maps_get_place", KEPT_TOOL};
    static const char *const changing[] = {"exec",
                                           "shell",
                                           "export_box_files",
                                           "mark_read",
                                           "todo_list_add",
                                           "search_replace",
                                           "get_or_create",
                                           "updateSearchIndex",
                                           "thread",
                                           "event_reply",
                                           "搜索",
                                           ""};
    for (size_t i = 0; i < CUBBY_COUNT(looking); i++) {
        assert_true(tool_only_looks(looking[i]));
    }
    for (size_t i = 0; i < CUBBY_COUNT(changing); i++) {
        assert_false(tool_only_looks(changing[i]));
    }
}

static void file_refs_are_bounded_in_depth_and_number(void **state) {
    (void)state;
    AUTO_RESULT struct result deep =
        shape("[[[[[[{'path': '/six'}, [{'path': '/seven'}]]]]]]]", 1, false);
    expect_json(cubby_get(deep.event, "file_refs"), "[{'path': '/six'}]");
    CUBBY_AUTO_VALUE cubby_value *files = cubby_array();
    for (int i = 0; i < 30; i++) {
        cubby_array_push_take(files, literal("{'path': '/a'}"));
    }
    AUTO_RESULT struct result many = result_shape(files, 1, false, 1);
    assert_int_equal(cubby_count(cubby_get(many.event, "file_refs")), 20);
}

static void sandbox_images_leave_the_text(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *given = CUBBY_OBJECT_OF(
        {"images", CUBBY_ARRAY_OF(literal("{'mime_type': 'image/png', 'data': 'QQ=='}"),
                                  literal("{'mime_type': 'text/html', 'data': 'QQ=='}"),
                                  CUBBY_OBJECT_OF({"mime_type", cubby_string("image/gif")},
                                                  {"data", cubby_bytes("B", 1)}))});
    AUTO_RESULT struct result result = result_shape(given, 2, true, 1);
    expect_json(result.event, "{}");
    expect_json(result.images,
                "[{'type':'image_base64','image_base64':'data:image/png;base64,QQ=='},"
                "{'type':'image_base64','image_base64':'data:image/gif;base64,Qg=='}]");

    AUTO_CONTEXT struct context context = context_init();
    for (int i = 0; i < 5; i++) {
        context_add_images(&context, result.images);
    }
    assert_false(part_is_image(cubby_at(cubby_get(entry_message(context.turn, 0), "content"), 2)));
    assert_true(part_is_image(cubby_at(cubby_get(entry_message(context.turn, 1), "content"), 1)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_within_the_limit_go_whole),
        cmocka_unit_test(a_cut_keeps_counts_and_files),
        cmocka_unit_test(a_page_is_shortened_so_that_its_offsets_stay_true),
        cmocka_unit_test(the_oldest_kept_results_make_room),
        cmocka_unit_test(a_tool_only_looks_if_its_name_says_so),
        cmocka_unit_test(file_refs_are_bounded_in_depth_and_number),
        cmocka_unit_test(sandbox_images_leave_the_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

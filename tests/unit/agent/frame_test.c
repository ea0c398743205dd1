/* The error frame, as hosts and their relays pass it on. */
#include "tests/unit/support/literal.h"

#include <cubby/host.h>

#define FRAME "LANGBOT_EXPORT_V1:{\"code\":\"text\"}"

static void expect_code_take(cubby_value *message, const char *data, const char *code) {
    CUBBY_AUTO_VALUE cubby_value *failure =
        CUBBY_OBJECT_OF({"message", message}, {"data", literal(data)});
    CUBBY_AUTO_VALUE cubby_value *frame = cubby_frame_read(failure);
    assert_string_equal(cubby_get_string(frame, "code", "none"), code);
}

static void only_a_whole_frame_outranks_the_data(void **state) {
    (void)state;
    static const struct {
        const char *message;
        bool framed;
    } rows[] = {
        {FRAME, true},
        {"ActionCallError: ActionCallError: BoxExportError: BoxValidationError: " FRAME, true},
        {"LANGBOT_EXPORT_V1:{\n\"code\": \"text\", \"details\": {\"path\": \"季}\"}\n}", true},
        {"ValueError: " FRAME, false},
        {"no such file: /workspace/" FRAME, false},
        {FRAME "\n", false},
        {FRAME " and {more}", false},
        {"LANGBOT_EXPORT_V2:{\"code\":\"text\"}", false},
        {"LANGBOT_EXPORT_V1:{\"code\":\"text\",\"details\":{}", false},
        {"LANGBOT_EXPORT_V1:{\"code\":7}", false},
        {"\xff", false},
        {"", false},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        expect_code_take(cubby_string(rows[i].message), "{}", rows[i].framed ? "text" : "none");
        expect_code_take(cubby_string(rows[i].message), "{'error': {'code': 'data'}}",
                         rows[i].framed ? "text" : "data");
    }
    assert_null(cubby_frame_read(NULL));
}

static void a_written_frame_reads_back_up_to_the_limit(void **state) {
    (void)state;
    size_t room = CUBBY_FRAME_MAX_CHARS - strlen(FRAME ",\"message\":\"\"");
    for (size_t extra = 0; extra < 2; extra++) {
        CUBBY_AUTO_VALUE cubby_value *frame = CUBBY_OBJECT_OF(
            {"code", cubby_string("text")}, {"message", repeated("报", room + extra)});
        CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        assert_int_equal(cubby_frame_write(&text, frame, NULL), 0);
        expect_code_take(cubby_string_take(&text), "{}", extra ? "none" : "text");
    }
}

static void long_near_misses_are_no_frame(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *braces = repeated("{}x", 100000);
    expect_code_take(cubby_string_printf("LANGBOT_EXPORT_V1:%s", cubby_as_text(braces).data), "{}",
                     "none");
    expect_code_take(repeated("ActionCallError: ", 100000), "{}", "none");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_whole_frame_outranks_the_data),
        cmocka_unit_test(a_written_frame_reads_back_up_to_the_limit),
        cmocka_unit_test(long_near_misses_are_no_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

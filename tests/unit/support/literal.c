/* Parses table entries, and shows both sides of a mismatch. */
#include "tests/unit/support/literal.h"

cubby_value *requoted(const char *json) {
    CUBBY_AUTO_FREE char *text = strdup(json);
    for (char *quote = text; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    return cubby_string(text);
}

cubby_value *literal(const char *json) {
    CUBBY_AUTO_VALUE cubby_value *text = requoted(json);
    cubby_value *value = NULL;
    cubby_error error = {0};
    if (cubby_json_parse(cubby_as_text(text), &value, &error) < 0) {
        fail_msg("%s: %s", json, error.message);
    }
    return value;
}

cubby_value *repeated(const char *text, size_t times) {
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < times; i++) {
        cubby_buffer_append_string(&out, text);
    }
    return cubby_string_take(&out);
}

void expect_json(const cubby_value *actual, const char *expected) {
    CUBBY_AUTO_VALUE cubby_value *wanted = literal(expected), *got = cubby_value_ref(actual);
    if (!cubby_value_equals(got, wanted)) {
        CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(got);
        fail_msg("expected %s\nbut got  %s", expected, cubby_as_text(json).data);
    }
}

void expect_json_take(cubby_value *actual, const char *expected) {
    expect_json(actual, expected);
    cubby_value_free(actual);
}

void expect_holds(cubby_text text, const char *part) {
    if (!memmem(text.data, text.size, part, strlen(part))) {
        fail_msg("expected %s\nin %.*s", part, (int)text.size, text.data);
    }
}

/* Lets a script name what only the run knows. */
#include "tools/model/placeholder.h"

#include <cubby/encoding.h>
#include <string.h>

#define OPENING "${{"
#define CLOSING "}}"

static cubby_text text_between(const char *start, const char *end) {
    return (cubby_text){start, (size_t)(end - start)};
}

static const char *text_find(cubby_text text, const char *wanted) {
    return text.size > 0 ? memmem(text.data, text.size, wanted, strlen(wanted)) : NULL;
}

static bool parse_integer(cubby_text text, int64_t *number) {
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    cubby_json_parse(text, &parsed, NULL);
    *number = cubby_as_int(parsed, 0);
    return cubby_value_is(parsed, CUBBY_INT);
}

const cubby_value *placeholder_find(const cubby_value *scope, cubby_text path) {
    const char *end = path.data + path.size;
    for (const char *at = path.data; scope;) {
        const char *dot = text_find(text_between(at, end), ".");
        cubby_text step = text_between(at, dot ? dot : end);
        int64_t index;
        if (cubby_value_is(scope, CUBBY_ARRAY) && parse_integer(step, &index)) {
            scope = cubby_at(scope, (size_t)index + (index < 0 ? cubby_count(scope) : 0));
        } else {
            scope = cubby_get_text_key(scope, step);
        }
        if (!dot) {
            break;
        }
        at = dot + 1;
    }
    return scope;
}

void placeholder_note_request(const cubby_value *request, cubby_value **earlier) {
    const cubby_value *messages = cubby_get(request, "messages");
    if (*earlier || cubby_count(cubby_get(request, "funcs")) == 0) {
        return;
    }
    *earlier = cubby_object();
    for (size_t i = 0; i < cubby_count(messages); i++) {
        cubby_object_set_text_take(*earlier, cubby_get_text(cubby_at(messages, i), "tool_call_id"),
                                   cubby_bool(true));
    }
}

cubby_value *placeholder_results(const cubby_value *request, const cubby_value *earlier) {
    const cubby_value *messages = cubby_get(request, "messages");
    cubby_value *results = cubby_array();
    for (size_t i = 0; i < cubby_count(messages); i++) {
        const cubby_value *message = cubby_at(messages, i);
        if (cubby_text_equals(cubby_get_text(message, "role"), "tool") &&
            !cubby_get_text_key(earlier, cubby_get_text(message, "tool_call_id"))) {
            cubby_value *parsed = NULL;
            cubby_json_parse(cubby_get_text(message, "content"), &parsed, NULL);
            cubby_array_push_take(results,
                                  parsed ? parsed : cubby_value_ref(cubby_get(message, "content")));
        }
    }
    return results;
}

/* 'text' * count */
static int repeat_text(cubby_text name, cubby_value **value, cubby_error *error) {
    const char *end = name.data + name.size;
    const char *quote = memrchr(name.data + 1, '\'', name.size - 1);
    cubby_text rest = cubby_text_trim(text_between(quote ? quote + 1 : end, end));
    int64_t count;
    if (!quote || quote == name.data + 1 || !cubby_text_starts_with(rest, "*") ||
        !parse_integer(text_between(rest.data + 1, end), &count)) {
        return cubby_fail(error, CUBBY_INVALID, "write a repeated text as ${{'text' * 100}}");
    }
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (int64_t i = 0; i < count && !out.failure; i++) {
        cubby_buffer_append_text(&out, text_between(name.data + 1, quote));
    }
    CUBBY_TRY(cubby_buffer_check(&out, "a repeated text", error));
    *value = cubby_string_take(&out);
    return 0;
}

static int evaluate(cubby_text name, const cubby_value *scope, cubby_value **value,
                    cubby_error *error) {
    if (cubby_text_starts_with(name, "'")) {
        return repeat_text(name, value, error);
    }
    const cubby_value *found = placeholder_find(scope, name);
    if (!found) {
        return cubby_fail(error, CUBBY_INVALID, "the placeholder ${{%.*s}} has no value",
                          (int)cubby_text_head_bytes(name, 200).size, name.data);
    }
    *value = cubby_value_ref(found);
    return 0;
}

static int fill_text(cubby_text text, const cubby_value *scope, bool for_shell,
                     cubby_value **filled, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    const char *at = text.data;
    const char *end = text.data + text.size;
    for (const char *opening; (opening = text_find(text_between(at, end), OPENING));) {
        const char *closing = text_find(text_between(opening, end), CLOSING);
        if (!closing) {
            return cubby_fail(error, CUBBY_INVALID, "the placeholder %.40s lacks its }}", opening);
        }
        CUBBY_AUTO_VALUE cubby_value *value = NULL;
        cubby_text name = cubby_text_trim(text_between(opening + strlen(OPENING), closing));
        CUBBY_TRY(evaluate(name, scope, &value, error));
        cubby_buffer_append_text(&out, text_between(at, opening));
        at = closing + strlen(CLOSING);
        if (!for_shell && opening == text.data && at == end) {
            *filled = CUBBY_MOVE(value);
            return 0;
        }
        CUBBY_AUTO_VALUE cubby_value *shown =
            cubby_value_is(value, CUBBY_STRING) ? cubby_value_ref(value) : cubby_json_string(value);
        if (for_shell) {
            cubby_buffer_append_quoted(&out, cubby_as_text(shown));
        } else {
            cubby_buffer_append_text(&out, cubby_as_text(shown));
        }
    }
    cubby_buffer_append_text(&out, text_between(at, end));
    CUBBY_TRY(cubby_buffer_check(&out, "a text with its placeholders filled", error));
    *filled = cubby_string_take(&out);
    return 0;
}

static int fill(const cubby_value *value, const cubby_value *scope, bool for_shell,
                cubby_value **filled, cubby_error *error) {
    if (cubby_value_is(value, CUBBY_STRING)) {
        return fill_text(cubby_as_text(value), scope, for_shell, filled, error);
    }
    bool is_object = cubby_value_is(value, CUBBY_OBJECT);
    CUBBY_AUTO_VALUE cubby_value *copy = is_object ? cubby_object() : cubby_value_copy(value);
    for (size_t i = 0; i < cubby_count(value); i++) {
        cubby_text key = cubby_key_at(value, i);
        bool is_command = cubby_text_equals(key, "command") || cubby_text_equals(key, "run");
        CUBBY_AUTO_VALUE cubby_value *member = NULL;
        CUBBY_TRY(fill(cubby_at(value, i), scope, is_command, &member, error));
        if (is_object) {
            CUBBY_AUTO_VALUE cubby_value *name = NULL;
            CUBBY_TRY(fill_text(key, scope, false, &name, error));
            cubby_object_set_text_take(copy, cubby_as_text(name), CUBBY_MOVE(member));
        } else {
            cubby_array_set_take(copy, i, CUBBY_MOVE(member));
        }
    }
    *filled = CUBBY_MOVE(copy);
    return 0;
}

int placeholders_fill(const cubby_value *value, const cubby_value *scope, cubby_value **filled,
                      cubby_error *error) {
    return fill(value, scope, false, filled, error);
}

/* Values from JSON, on json-c. */
#include "sdk/core/codec_limits.h"
#include "sdk/core/file.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <json.h>
#include <limits.h>
#include <string.h>

static void json_clear(json_object **json) {
    json_object_put(*json);
}
#define AUTO_JSON CUBBY_CLEANUP(json_clear)

/* json-c has no limit on the number of values, clamps huge integers, and cuts a key at a NUL. So
 * the text is skimmed first, and rewritten in the rare places where that would change it. */
typedef struct skim {
    cubby_text text;
    cubby_buffer *rewritten;
    size_t copied;
} skim;

static void skim_replace(skim *state, size_t at, size_t size, const char *with) {
    cubby_buffer_append(state->rewritten, state->text.data + state->copied, at - state->copied);
    cubby_buffer_append_string(state->rewritten, with);
    state->copied = at + size;
}

/* These two take the position of a token's first byte, and give that of its last. */
static size_t skim_string(skim *state, size_t start) {
    const char *data = state->text.data;
    size_t size = state->text.size;
    size_t end = start + 1;
    while (end < size && data[end] != '"') {
        end += data[end] == '\\' ? 2 : 1;
    }
    size_t next = end + 1;
    while (next < size && data[next] <= ' ' && data[next] > 0) {
        next++;
    }
    for (size_t at = start; next < size && data[next] == ':' && at < end; at++) {
        if (data[at] == '\\' && end - at++ >= 6 && memcmp(data + at, "u0000", 5) == 0) {
            skim_replace(state, at, 5, "ufffd");
        }
    }
    return end;
}

static size_t skim_number(skim *state, size_t start) {
    const char *data = state->text.data;
    bool whole = true;
    size_t end = start;
    for (; end < state->text.size && data[end] != '\0' && strchr("0123456789.eE+-", data[end]);
         end++) {
        whole &= data[end] >= '0' && data[end] <= '9';
    }
    const char *most =
        start > 0 && data[start - 1] == '-' ? "9223372036854775808" : "9223372036854775807";
    if (whole && (end - start > 19 || (end - start == 19 && memcmp(data + start, most, 19) > 0))) {
        skim_replace(state, end, 0, ".0");
    }
    return end - 1;
}

static int skim_text(cubby_text *text, cubby_buffer *rewritten, cubby_error *error) {
    skim state = {*text, rewritten, 0};
    size_t values = 1;
    long depth = 0;
    char previous = '\0';
    for (size_t at = 0; at < text->size; at++) {
        char c = text->data[at];
        bool closes = c == ']' || c == '}';
        if (c <= ' ' && c > 0) {
            continue;
        }
        values += (previous == ',' || previous == '[' || previous == '{') && !closes;
        depth += (c == '[' || c == '{') - closes;
        if (values > CUBBY_MAX_VALUES || depth > CUBBY_MAX_DEPTH) {
            return depth > CUBBY_MAX_DEPTH ? codec_fail_depth(error) : codec_fail_count(error);
        }
        if (c == '"') {
            at = skim_string(&state, at);
        } else if (c >= '0' && c <= '9') {
            at = skim_number(&state, at);
        } else if (c == '\'') {
            /* json-c takes single-quoted keys, in which the counting above would be lost. */
            skim_replace(&state, at, 1, "?");
            break;
        }
        previous = c;
    }
    if (state.copied > 0) {
        skim_replace(&state, text->size, 0, "");
        *text = cubby_buffer_text(rewritten);
    }
    return cubby_buffer_check(rewritten, "the JSON", error);
}

static cubby_value *value_from_json(json_object *json) {
    switch (json_object_get_type(json)) {
    case json_type_boolean:
        return cubby_bool(json_object_get_boolean(json));
    case json_type_int:
        return cubby_int(json_object_get_int64(json));
    case json_type_double:
        return cubby_float(json_object_get_double(json));
    case json_type_string:
        return codec_string(json_object_get_string(json), (size_t)json_object_get_string_len(json));
    case json_type_array: {
        cubby_value *array = value_container(CUBBY_ARRAY, json_object_array_length(json));
        for (size_t i = 0; i < json_object_array_length(json); i++) {
            cubby_array_push_take(array, value_from_json(json_object_array_get_idx(json, i)));
        }
        return array;
    }
    case json_type_object: {
        cubby_value *object =
            value_container(CUBBY_OBJECT, (size_t)json_object_object_length(json));
        json_object_object_foreach(json, key, member) {
            cubby_object_set_take(object, key, value_from_json(member));
        }
        return object;
    }
    default:
        return cubby_null();
    }
}

static int fail_at(cubby_text text, size_t offset, const char *why, cubby_error *error) {
    size_t line = 1;
    size_t line_start = 0;
    for (size_t at = 0; at < offset; at++) {
        if (text.data[at] == '\n') {
            line++;
            line_start = at + 1;
        }
    }
    size_t column =
        cubby_text_count_chars((cubby_text){text.data + line_start, offset - line_start});
    return cubby_fail(error, CUBBY_INVALID, "bad JSON at line %zu, column %zu: %s", line,
                      column + 1, why);
}

int cubby_json_parse(cubby_text text, cubby_value **value, cubby_error *error) {
    if (cubby_text_trim(text).size == 0) {
        return cubby_fail(error, CUBBY_INVALID, "bad JSON: it is empty");
    }
    CUBBY_AUTO_BUFFER cubby_buffer rewritten = cubby_buffer_init(INT_MAX);
    if (text.size >= INT_MAX) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "the JSON is over the limit of 2 GiB");
    }
    CUBBY_TRY(skim_text(&text, &rewritten, error));
    json_tokener *tokener = json_tokener_new_ex(CUBBY_MAX_DEPTH + 1);
    if (tokener == NULL) {
        return cubby_fail_memory(error);
    }
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    AUTO_JSON json_object *json = json_tokener_parse_ex(tokener, text.data, (int)text.size);
    size_t end = json_tokener_get_parse_end(tokener);
    if (json_tokener_get_error(tokener) == json_tokener_continue) {
        json = json_tokener_parse_ex(tokener, "", 1); /* Only a NUL ends a bare number. */
    }
    enum json_tokener_error result = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (result != json_tokener_success || end < text.size) {
        const char *why = result == json_tokener_success ? "more follows the value"
                                                         : json_tokener_error_desc(result);
        return fail_at(text, end < text.size ? end : text.size, why, error);
    }
    CUBBY_AUTO_VALUE cubby_value *parsed = value_from_json(json);
    if (cubby_value_failed(parsed)) {
        return cubby_fail_memory(error);
    }
    *value = CUBBY_MOVE(parsed);
    return 0;
}

int file_read_json(const char *path, cubby_value **value, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(file_read(AT_FDCWD, path, &text, error));
    cubby_text body = cubby_text_skip_bom(cubby_buffer_text(&text));
    if (!cubby_text_is_utf8(body)) {
        return cubby_fail(error, CUBBY_INVALID, "%s is not UTF-8 text: save it as UTF-8", path);
    }
    cubby_error cause;
    if (cubby_json_parse(body, value, &cause) < 0) {
        return cubby_fail(error, cause.code, "%s: %s", path, cause.message);
    }
    return 0;
}

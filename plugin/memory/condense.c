/* Cuts the middle out of long strings, so that JSON stays JSON and keeps its paths and codes. */
#include "plugin/memory/condense.h"

#include "plugin/context/message.h"
#include "plugin/tools/kept.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_ID_BYTES 40
#define MAX_LABEL_BYTES 100
#define MIN_STRING_BYTES 120
#define MARK_BYTES 40

static const char NO_RESULT[] = "No result was recorded. The call may have done part of its work.";

size_t json_bytes(const cubby_value *value) {
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(value);
    return cubby_as_text(json).size;
}

/* Gives at most `max_bytes`, so that cutting again changes nothing. */
static cubby_value *cut_text(cubby_text text, size_t max_bytes) {
    if (text.size <= max_bytes) {
        return cubby_string_text(text);
    }
    size_t room = max_bytes - MARK_BYTES;
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(max_bytes);
    cubby_buffer_append_text(&out, cubby_text_head_bytes(text, room * 2 / 3));
    cubby_buffer_append_string(&out, "\n[...not kept from this old turn...]\n");
    cubby_buffer_append_text(&out, cubby_text_tail_bytes(text, room / 3));
    return cubby_string_take(&out);
}

static cubby_value *cut_strings(const cubby_value *value, size_t max_bytes) {
    if (cubby_value_is(value, CUBBY_STRING)) {
        return cut_text(cubby_as_text(value), max_bytes);
    }
    cubby_value *copy = cubby_value_copy(value);
    for (size_t i = 0; i < cubby_count(value); i++) {
        cubby_value *member = cut_strings(cubby_at(value, i), max_bytes);
        if (cubby_value_is(value, CUBBY_ARRAY)) {
            cubby_array_set_take(copy, i, member);
        } else {
            cubby_object_set_text_take(copy, cubby_key_at(value, i), member);
        }
    }
    return copy;
}

/* NULL if the text is no JSON object, or if it is not its strings that make it too long. */
static cubby_value *cut_object(cubby_text json, size_t max_bytes) {
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    if (cubby_json_parse(json, &parsed, NULL) < 0 || !cubby_value_is(parsed, CUBBY_OBJECT)) {
        return NULL;
    }
    if (json.size <= max_bytes) {
        return cubby_string_text(json);
    }
    for (size_t each = max_bytes; each >= MIN_STRING_BYTES; each = each * 3 / 4) {
        CUBBY_AUTO_VALUE cubby_value *cut = cut_strings(parsed, each);
        if (json_bytes(cut) <= max_bytes) {
            return cubby_json_string(cut);
        }
    }
    return NULL;
}

/* Servers refuse arguments that are no JSON object. */
static cubby_value *short_arguments(cubby_text json, size_t max_bytes) {
    cubby_value *cut = cut_object(json, max_bytes);
    if (cut || json.size <= max_bytes) {
        return cut ? cut : cubby_string("{}");
    }
    CUBBY_AUTO_VALUE cubby_value *rest =
        CUBBY_OBJECT_OF({"abridged", cut_text(json, max_bytes / 2)});
    return cubby_json_string(rest);
}

/* The rest of a cut result went with its run, and its number may now be another result's. */
static cubby_value *without_way_to_rest(cubby_text text) {
    static const char opening[] = "\n[";
    const char *name = memmem(text.data, text.size, KEPT_TOOL, strlen(KEPT_TOOL));
    const char *start = name ? memrchr(text.data, '\n', (size_t)(name - text.data)) : NULL;
    const char *end = start ? memchr(name, ']', text.size - (size_t)(name - text.data)) : NULL;
    if (!end || strncmp(start, opening, strlen(opening)) != 0) {
        return cubby_string_text(text);
    }
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append(&out, text.data, (size_t)(start - text.data));
    cubby_buffer_append_string(&out, "\n[Result cut.");
    cubby_buffer_append(&out, end, text.size - (size_t)(end - text.data));
    return cubby_string_take(&out);
}

static cubby_value *short_result(const cubby_value *content, size_t max_bytes) {
    CUBBY_AUTO_VALUE cubby_value *whole = content_text(content, "\n");
    CUBBY_AUTO_VALUE cubby_value *plain = without_way_to_rest(cubby_as_text(whole));
    cubby_text text = cubby_as_text(plain);
    cubby_value *cut = text.size > max_bytes ? cut_object(text, max_bytes) : NULL;
    return cut ? cut : cut_text(text, max_bytes);
}

/* Some providers pack a signature into an id. */
static cubby_value *short_id(cubby_text id) {
    if (id.size > 0 && id.size <= MAX_ID_BYTES) {
        return cubby_string_text(id);
    }
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, id);
    return cubby_string_printf("%.9s", digest);
}

/* DeepSeek and Kimi refuse a call that comes back without its reasoning. Of the other fields,
 * labels stay; signatures are long, and hold only for words that are not cut. */
static cubby_value *short_fields(const cubby_value *fields, size_t max_bytes) {
    CUBBY_AUTO_VALUE cubby_value *kept = cubby_object();
    for (size_t i = 0; i < cubby_count(fields); i++) {
        cubby_text key = cubby_key_at(fields, i), text = cubby_as_text(cubby_at(fields, i));
        if (cubby_value_is(cubby_at(fields, i), CUBBY_STRING) &&
            (text.size <= MAX_LABEL_BYTES || cubby_text_equals(key, "reasoning_content"))) {
            cubby_object_set_text_take(kept, key, cut_text(text, max_bytes));
        }
    }
    return cubby_count(kept) > 0 ? CUBBY_MOVE(kept) : NULL;
}

static cubby_value *short_words(const cubby_value *message, struct condense_limits limits) {
    CUBBY_AUTO_VALUE cubby_value *said = text_without_thinking(cubby_get_text(message, "content"));
    const cubby_value *fields = cubby_get(message, "provider_specific_fields");
    return CUBBY_OBJECT_OF({"role", cubby_string("assistant")},
                           {"content", cut_text(cubby_as_text(said), limits.argument_bytes)},
                           {"provider_specific_fields", short_fields(fields, limits.result_bytes)});
}

cubby_value *condense_round(const cubby_value *round, struct condense_limits limits) {
    const cubby_value *made = cubby_get(cubby_at(round, 0), "tool_calls");
    CUBBY_AUTO_VALUE cubby_value *calls = cubby_array();
    cubby_value *condensed = cubby_array();
    for (size_t i = 0; i < cubby_count(made); i++) {
        const cubby_value *function = cubby_get(cubby_at(made, i), "function");
        const cubby_value *content = cubby_get(cubby_at(round, i + 1), "content");
        cubby_value *id = short_id(cubby_get_text(cubby_at(made, i), "id"));
        cubby_value *result = message_new_take(
            "tool", content ? short_result(content, limits.result_bytes) : cubby_string(NO_RESULT));
        cubby_object_set_take(result, "tool_call_id", cubby_value_ref(id));
        cubby_array_push_take(condensed, result);
        cubby_value *kept =
            CUBBY_OBJECT_OF({"name", cubby_value_ref(cubby_get(function, "name"))},
                            {"arguments", short_arguments(cubby_get_text(function, "arguments"),
                                                          limits.argument_bytes)});
        cubby_array_push_take(calls, CUBBY_OBJECT_OF({"id", id}, {"type", cubby_string("function")},
                                                     {"function", kept}));
    }
    cubby_value *message = short_words(cubby_at(round, 0), limits);
    if (cubby_count(calls) > 0) {
        cubby_object_set_take(message, "tool_calls", cubby_value_ref(calls));
    }
    cubby_array_insert_take(condensed, 0, message);
    return condensed;
}

cubby_value *condense_part(const cubby_value *part) {
    if (part_is_file(part)) {
        const char *name = cubby_get_string(part, "file_name", "unnamed");
        return part_new_take(cubby_string_printf("[Attached file: %s]", name));
    }
    /* A platform's link to an image expires, and a provider then refuses the request. */
    if (part_is_image(part)) {
        return part_new_take(cubby_string("[Attached image]"));
    }
    return cubby_value_ref(part);
}

cubby_value *condense_to_text(const cubby_value *round) {
    const cubby_value *calls = cubby_get(cubby_at(round, 0), "tool_calls");
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < cubby_count(calls); i++) {
        const cubby_value *function = cubby_get(cubby_at(calls, i), "function");
        cubby_buffer_printf(&text, "%sYou called %s with %s\nResult: ", i > 0 ? "\n" : "",
                            cubby_get_string(function, "name", ""),
                            cubby_get_string(function, "arguments", ""));
        cubby_buffer_append_text(&text, cubby_get_text(cubby_at(round, i + 1), "content"));
    }
    return cubby_string_take(&text);
}

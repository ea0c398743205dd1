/* Reading messages, and repairing a list of them before it goes to a model. */
#include "plugin/context/message.h"

#include <ctype.h>
#include <cubby/reasoning.h>
#include <string.h>

cubby_value *message_new_take(const char *role, cubby_value *content) {
    return CUBBY_OBJECT_OF({"role", cubby_string(role)}, {"content", content});
}

bool message_is(const cubby_value *message, const char *role) {
    return cubby_text_equals(cubby_get_text(message, "role"), role);
}

cubby_value *part_new_take(cubby_value *text) {
    return CUBBY_OBJECT_OF({"type", cubby_string("text")}, {"text", text});
}

bool part_is(const cubby_value *part, const char *type) {
    return cubby_text_equals(cubby_get_text(part, "type"), type);
}

bool part_is_image(const cubby_value *part) {
    return part_is(part, "image_base64") || part_is(part, "image_url");
}

bool part_is_file(const cubby_value *part) {
    return part_is(part, "file_base64") || part_is(part, "file_url");
}

cubby_value *part_image_left_out(void) {
    return part_new_take(cubby_string("[Image left out for room.]"));
}

cubby_value *content_text(const cubby_value *content, const char *separator) {
    if (cubby_value_is(content, CUBBY_STRING)) {
        return cubby_value_ref(content);
    }
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < cubby_count(content); i++) {
        const cubby_value *part = cubby_at(content, i);
        if (part_is(part, "text")) {
            cubby_buffer_append_string(&text, text.size > 0 ? separator : "");
            cubby_buffer_append_text(&text, cubby_get_text(part, "text"));
        }
    }
    return cubby_string_take(&text);
}

cubby_value *text_without_thinking(cubby_text text) {
    CUBBY_AUTO_REASONING_FILTER cubby_reasoning_filter filter =
        cubby_reasoning_filter_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    cubby_reasoning_filter_add(&filter, text);
    cubby_reasoning_filter_end(&filter, false);
    return cubby_string_take(&filter.answer);
}

void list_extend(cubby_value *list, const cubby_value *more) {
    for (size_t i = 0; i < cubby_count(more); i++) {
        cubby_array_push_take(list, cubby_value_ref(cubby_at(more, i)));
    }
}

static bool is_blank(const cubby_value *text) {
    return cubby_text_trim(cubby_as_text(text)).size == 0;
}

static bool part_has_content(const cubby_value *part) {
    if (part_is(part, "image_url")) {
        return !is_blank(cubby_get_path(part, "image_url.url"));
    }
    if (cubby_get(part, "attributes")) {
        return true;
    }
    /* Each of the others keeps its content under the name of its type. */
    return (part_is(part, "text") || part_is_image(part) || part_is_file(part)) &&
           !is_blank(cubby_get(part, cubby_get_string(part, "type", "")));
}

/* NULL if nothing is left. */
static cubby_value *clean_content(const cubby_value *content) {
    if (cubby_value_is(content, CUBBY_STRING)) {
        return is_blank(content) ? NULL : cubby_value_ref(content);
    }
    CUBBY_AUTO_VALUE cubby_value *parts = cubby_array();
    for (size_t i = 0; cubby_value_is(content, CUBBY_ARRAY) && i < cubby_count(content); i++) {
        if (part_has_content(cubby_at(content, i))) {
            cubby_array_push_take(parts, cubby_value_ref(cubby_at(content, i)));
        }
    }
    return cubby_count(parts) > 0 ? CUBBY_MOVE(parts) : NULL;
}

static cubby_value *with_content_take(const cubby_value *message, cubby_value *content) {
    cubby_value *copy = cubby_value_copy(message);
    cubby_object_set_take(copy, "content", content ? content : cubby_string(""));
    return copy;
}

/* Puts in `calls` and `results` the pairs that a message forms with those right after it. */
static void pair_calls(const cubby_value *messages, size_t index, cubby_value *calls,
                       cubby_value *results) {
    CUBBY_AUTO_VALUE cubby_value *by_id = cubby_object();
    for (size_t i = index + 1; message_is(cubby_at(messages, i), "tool"); i++) {
        const char *id = cubby_get_string(cubby_at(messages, i), "tool_call_id", "");
        if (*id && !cubby_get(by_id, id)) {
            cubby_object_set_take(by_id, id, cubby_value_ref(cubby_at(messages, i)));
        }
    }
    const cubby_value *made = cubby_get(cubby_at(messages, index), "tool_calls");
    for (size_t i = 0; i < cubby_count(made); i++) {
        const cubby_value *call = cubby_at(made, i);
        const char *id = cubby_get_string(call, "id", "");
        const cubby_value *result = cubby_get(by_id, id);
        if (result && !is_blank(cubby_get_path(call, "function.name"))) {
            cubby_array_push_take(calls, cubby_value_ref(call));
            cubby_array_push_take(
                results, with_content_take(result, clean_content(cubby_get(result, "content"))));
            cubby_object_remove(by_id, id);
        }
    }
}

static void set_member(cubby_value *list, size_t index, const char *key, const cubby_value *value) {
    cubby_value *copy = cubby_value_copy(cubby_at(list, index));
    cubby_object_set_take(copy, key, cubby_value_ref(value));
    cubby_array_set_take(list, index, copy);
}

/* An id that is `taken` gets a new number at its end. That keeps the shape which its provider
 * expects, and gives the same id in each later request, as a provider's cache needs. */
static void number_apart(cubby_value *calls, cubby_value *results, cubby_value *taken) {
    for (size_t i = 0; i < cubby_count(calls); i++) {
        CUBBY_AUTO_VALUE cubby_value *id = cubby_value_ref(cubby_get(cubby_at(calls, i), "id"));
        cubby_text stem = cubby_get_text(cubby_at(calls, i), "id");
        while (stem.size > 0 && isdigit((unsigned char)stem.data[stem.size - 1])) {
            stem.size--;
        }
        for (size_t n = cubby_count(taken);
             !cubby_value_failed(id) && cubby_get_text_key(taken, cubby_as_text(id)); n++) {
            cubby_value_free(id);
            id = cubby_string_printf("%.*s%zu", (int)stem.size, stem.data, n);
        }
        cubby_object_set_text_take(taken, cubby_as_text(id), cubby_bool(true));
        set_member(calls, i, "id", id);
        set_member(results, i, "tool_call_id", id);
    }
}

cubby_value *messages_repair(const cubby_value *messages) {
    CUBBY_AUTO_VALUE cubby_value *taken = cubby_object();
    cubby_value *repaired = cubby_array();
    for (size_t i = 0; i < cubby_count(messages); i++) {
        const cubby_value *message = cubby_at(messages, i);
        bool assistant = message_is(message, "assistant");
        if (!assistant && !message_is(message, "user") && !message_is(message, "system")) {
            continue;
        }
        CUBBY_AUTO_VALUE cubby_value *calls = cubby_array(), *results = cubby_array();
        if (assistant) {
            pair_calls(messages, i, calls, results);
            number_apart(calls, results, taken);
        }
        cubby_value *content = clean_content(cubby_get(message, "content"));
        if (!content && cubby_count(calls) == 0) {
            continue;
        }
        cubby_value *kept = with_content_take(message, content);
        if (cubby_count(calls) > 0) {
            cubby_object_set_take(kept, "tool_calls", CUBBY_MOVE(calls));
        } else {
            cubby_object_remove(kept, "tool_calls");
        }
        cubby_array_push_take(repaired, kept);
        list_extend(repaired, results);
    }
    return repaired;
}

/* Sends only what strict servers take: no nulls, no file parts, no broken arguments, and no
 * assistant message that has neither content nor calls. */
#include "tools/model/request.h"

#include "tools/model/completion.h"

#include <cubby/encoding.h>
#include <string.h>

static cubby_value *text_or_nothing(const cubby_value *object, const char *key) {
    return cubby_get_text(object, key).size > 0 ? cubby_value_ref(cubby_get(object, key)) : NULL;
}

static const char *image_type(cubby_text base64) {
    static const struct {
        const char *start, *type;
    } signatures[] = {{"iVBOR", "png"}, {"R0lGO", "gif"}, {"UklGR", "webp"}, {"Qk", "bmp"}};
    for (size_t i = 0; i < CUBBY_COUNT(signatures); i++) {
        if (cubby_text_starts_with(base64, signatures[i].start)) {
            return signatures[i].type;
        }
    }
    return "jpeg";
}

static cubby_value *image_url(const cubby_value *part) {
    const cubby_value *image = cubby_get(part, "image_base64");
    cubby_text base64 = cubby_as_text(image);
    if (base64.size == 0) {
        return text_or_nothing(cubby_get(part, "image_url"), "url");
    }
    CUBBY_AUTO_BUFFER cubby_buffer encoded = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    if (cubby_value_is(image, CUBBY_BYTES)) {
        cubby_base64_encode(&encoded, base64);
        base64 = cubby_buffer_text(&encoded);
    }
    if (cubby_text_starts_with(base64, "data:")) {
        return cubby_value_ref(image);
    }
    CUBBY_AUTO_BUFFER cubby_buffer url = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_printf(&url, "data:image/%s;base64,", image_type(base64));
    cubby_buffer_append_text(&url, base64);
    return cubby_string_take(&url);
}

/* Text alone goes as one string, the only form that every server and chat template takes. */
static cubby_value *convert_content(const cubby_value *content) {
    CUBBY_AUTO_VALUE cubby_value *parts = cubby_array();
    CUBBY_AUTO_BUFFER cubby_buffer joined = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(&joined, cubby_as_text(content));
    bool has_image = false;
    for (size_t i = 0; i < cubby_count(content); i++) {
        const cubby_value *part = cubby_at(content, i);
        cubby_value *url = image_url(part);
        cubby_text text = cubby_get_text(part, "text");
        if (url) {
            has_image = true;
            cubby_array_push_take(parts,
                                  CUBBY_OBJECT_OF({"type", cubby_string("image_url")},
                                                  {"image_url", CUBBY_OBJECT_OF({"url", url})}));
        } else if (text.size > 0) {
            cubby_buffer_append_string(&joined, joined.size > 0 ? "\n\n" : "");
            cubby_buffer_append_text(&joined, text);
            cubby_array_push_take(parts, CUBBY_OBJECT_OF({"type", cubby_string("text")},
                                                         {"text", cubby_string_text(text)}));
        }
    }
    return has_image ? CUBBY_MOVE(parts) : cubby_string_take(&joined);
}

/* Puts provider fields back where the provider had them. */
static void restore_fields(cubby_value *converted, const cubby_value *original) {
    const cubby_value *fields = cubby_get(original, "provider_specific_fields");
    for (size_t i = 0; i < cubby_count(fields); i++) {
        cubby_text key = cubby_key_at(fields, i);
        if (cubby_text_equals(key, "reasoning_content")) {
            key = cubby_text_of(cubby_get_string(fields, COMPLETION_REASONING_NAME, key.data));
        }
        if (!cubby_text_equals(key, "finish_reason") &&
            !cubby_text_equals(key, COMPLETION_REASONING_NAME) &&
            !cubby_get_text_key(converted, key)) {
            cubby_object_set_text_take(converted, key, cubby_value_ref(cubby_at(fields, i)));
        }
    }
}

static cubby_value *convert_call(const cubby_value *call) {
    const cubby_value *function = cubby_get(call, "function");
    cubby_text arguments = cubby_get_text(function, "arguments");
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    cubby_json_parse(arguments, &parsed, NULL);
    /* llama.cpp answers 500 to a call that was cut off, and Python's extensions to JSON too. */
    cubby_value *sound =
        cubby_value_is(parsed, CUBBY_OBJECT) ? cubby_json_string(parsed) : cubby_string("{}");
    cubby_value *converted =
        CUBBY_OBJECT_OF({"id", text_or_nothing(call, "id")}, {"type", cubby_string("function")},
                        {"function", CUBBY_OBJECT_OF({"name", text_or_nothing(function, "name")},
                                                     {"arguments", sound})});
    restore_fields(converted, call);
    return converted;
}

/* The reasoning goes back in its field, so the copy that was made for showing is left out. */
static cubby_value *without_thinking(cubby_text text) {
    CUBBY_AUTO_REASONING_FILTER cubby_reasoning_filter filter =
        cubby_reasoning_filter_init(CUBBY_MAX_MESSAGE_BYTES);
    filter.settled = true;
    cubby_reasoning_filter_add(&filter, text);
    cubby_reasoning_filter_end(&filter, false);
    return cubby_string_take(&filter.answer);
}

static void add_message(cubby_value *messages, const cubby_value *message) {
    cubby_text role = cubby_get_text(message, "role");
    const cubby_value *calls = cubby_get(message, "tool_calls");
    CUBBY_AUTO_VALUE cubby_value *content = convert_content(cubby_get(message, "content"));
    if (cubby_get_path(message, "provider_specific_fields.reasoning_content") &&
        cubby_value_is(content, CUBBY_STRING)) {
        cubby_value *stripped = without_thinking(cubby_as_text(content));
        cubby_value_free(content);
        content = stripped;
    }
    if (cubby_text_equals(role, "assistant") && cubby_count(calls) + cubby_count(content) == 0 &&
        cubby_text_trim(cubby_as_text(content)).size == 0) {
        return;
    }
    cubby_value *converted_calls = cubby_count(calls) > 0 ? cubby_array() : NULL;
    for (size_t i = 0; i < cubby_count(calls); i++) {
        cubby_array_push_take(converted_calls, convert_call(cubby_at(calls, i)));
    }
    cubby_value *converted = CUBBY_OBJECT_OF(
        {"role", cubby_string_text(role)}, {"content", CUBBY_MOVE(content)},
        {"name", cubby_text_equals(role, "tool") ? NULL : text_or_nothing(message, "name")},
        {"tool_calls", converted_calls},
        {"tool_call_id", text_or_nothing(message, "tool_call_id")});
    restore_fields(converted, message);
    cubby_array_push_take(messages, converted);
}

static cubby_value *convert_tools(const cubby_value *funcs) {
    cubby_value *tools = cubby_count(funcs) > 0 ? cubby_array() : NULL;
    for (size_t i = 0; i < cubby_count(funcs); i++) {
        const cubby_value *func = cubby_at(funcs, i);
        const cubby_value *schema = cubby_get(func, "parameters");
        cubby_value *parameters =
            cubby_count(schema) > 0
                ? cubby_value_ref(schema)
                : CUBBY_OBJECT_OF({"type", cubby_string("object")}, {"properties", cubby_object()});
        cubby_value *function = CUBBY_OBJECT_OF(
            {"name", text_or_nothing(func, "name")},
            {"description", text_or_nothing(func, "description")}, {"parameters", parameters});
        cubby_array_push_take(
            tools, CUBBY_OBJECT_OF({"type", cubby_string("function")}, {"function", function}));
    }
    return tools;
}

static cubby_value *reasoning_effort(const char *level) {
    if (!*level || strcmp(level, "provider_default") == 0) {
        return NULL;
    }
    return cubby_string(strcmp(level, "disabled") == 0  ? "none"
                        : strcmp(level, "enabled") == 0 ? "medium"
                                                        : level);
}

cubby_value *request_body(const cubby_value *request, const char *model_name) {
    const cubby_value *given = cubby_get(request, "messages");
    cubby_value *messages = cubby_array();
    for (size_t i = 0; i < cubby_count(given); i++) {
        add_message(messages, cubby_at(given, i));
    }
    cubby_value *body = CUBBY_OBJECT_OF(
        {"reasoning_effort", reasoning_effort(cubby_get_string(request, "reasoning_level", ""))},
        {"stream_options", CUBBY_OBJECT_OF({"include_usage", cubby_bool(true)})});
    if (cubby_value_is(cubby_get(request, "extra_args"), CUBBY_OBJECT)) {
        cubby_object_merge(body, cubby_get(request, "extra_args"));
    }
    CUBBY_AUTO_VALUE cubby_value *fixed = CUBBY_OBJECT_OF(
        {"model", cubby_string(model_name)}, {"stream", cubby_bool(true)}, {"messages", messages},
        {"tools", convert_tools(cubby_get(request, "funcs"))});
    cubby_object_merge(body, fixed);
    return body;
}

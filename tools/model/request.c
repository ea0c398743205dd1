/* Sends only what strict servers take: no nulls, no file parts, no broken arguments, and no
 * assistant message that has neither content nor calls. */
#include "tools/model/request.h"

#include "tools/model/completion.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_ID_BYTES 64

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

/* The private fields of a message or a call, under the server's own names, or NULL. */
static cubby_value *own_fields(request *self, const cubby_value *holder, const char *origin) {
    const cubby_value *given = cubby_get(holder, "provider_specific_fields");
    if (!origin || !cubby_text_equals(cubby_get_text(given, COMPLETION_ORIGIN), origin)) {
        return NULL;
    }
    CUBBY_AUTO_VALUE cubby_value *fields = cubby_value_copy(given);
    const char *name = cubby_get_string(given, COMPLETION_REASONING_NAME, NULL);
    if (name && cubby_get(given, "reasoning_content")) {
        cubby_object_remove(fields, "reasoning_content");
        cubby_object_set_take(fields, name, cubby_value_ref(cubby_get(given, "reasoning_content")));
    }
    cubby_object_remove(fields, "finish_reason");
    cubby_object_remove(fields, COMPLETION_REASONING_NAME);
    cubby_object_remove(fields, COMPLETION_ORIGIN);
    self->has_fields |= cubby_count(fields) > 0;
    return cubby_count(fields) > 0 ? CUBBY_MOVE(fields) : NULL;
}

static cubby_value *convert_call(request *self, const cubby_value *call, const char *origin) {
    const cubby_value *function = cubby_get(call, "function");
    cubby_text arguments = cubby_get_text(function, "arguments");
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    cubby_json_parse(arguments, &parsed, NULL);
    /* llama.cpp answers 500 to a call that was cut off, and Python's extensions to JSON too. */
    cubby_value *sound =
        cubby_value_is(parsed, CUBBY_OBJECT) ? cubby_json_string(parsed) : cubby_string("{}");
    return CUBBY_OBJECT_OF({"id", text_or_nothing(call, "id")}, {"type", cubby_string("function")},
                           {"function", CUBBY_OBJECT_OF({"name", text_or_nothing(function, "name")},
                                                        {"arguments", sound})},
                           {"fields", own_fields(self, call, origin)});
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

static void add_message(request *self, const cubby_value *message, const char *origin) {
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
        cubby_array_push_take(converted_calls, convert_call(self, cubby_at(calls, i), origin));
    }
    self->has_images |= cubby_value_is(content, CUBBY_ARRAY);
    cubby_value *converted = CUBBY_OBJECT_OF(
        {"role", cubby_string_text(role)}, {"content", CUBBY_MOVE(content)},
        {"name", cubby_text_equals(role, "tool") ? NULL : text_or_nothing(message, "name")},
        {"tool_calls", converted_calls}, {"tool_call_id", text_or_nothing(message, "tool_call_id")},
        {"fields", own_fields(self, message, origin)});
    cubby_array_push_take(self->messages, converted);
}

static cubby_value *convert_tool(const cubby_value *func) {
    const cubby_value *schema = cubby_get(func, "parameters");
    cubby_value *parameters = CUBBY_OBJECT_OF({"type", cubby_string("object")});
    if (cubby_value_is(schema, CUBBY_OBJECT) && cubby_count(schema) > 0) {
        cubby_object_merge(parameters, schema);
    } else {
        cubby_object_set_take(parameters, "properties", cubby_object());
    }
    return CUBBY_OBJECT_OF({"name", text_or_nothing(func, "name")},
                           {"description", text_or_nothing(func, "description")},
                           {"parameters", parameters});
}

void request_clear(request *self) {
    cubby_value_clear(&self->messages);
    cubby_value_clear(&self->tools);
}

request request_from(const cubby_value *data, const char *model_name, const char *origin) {
    const char *level = cubby_get_string(data, "reasoning_level", "");
    request self = {.model = model_name,
                    .reasoning = *level && strcmp(level, "provider_default") != 0 ? level : NULL,
                    .messages = cubby_array(),
                    .tools = request_map(cubby_get(data, "funcs"), convert_tool)};
    const cubby_value *given = cubby_get(data, "messages");
    for (size_t i = 0; i < cubby_count(given); i++) {
        add_message(&self, cubby_at(given, i), origin);
    }
    return self;
}

void request_fill_reasoning(request *self) {
    for (size_t i = 0; i < cubby_count(self->messages); i++) {
        const cubby_value *message = cubby_at(self->messages, i);
        if (request_has_role(message, "assistant") &&
            !cubby_get_path(message, "fields.reasoning_content")) {
            cubby_value *filled = cubby_value_copy(message);
            cubby_value *fields = CUBBY_OBJECT_OF({"reasoning_content", cubby_string(" ")});
            cubby_object_merge(fields, cubby_get(message, "fields"));
            cubby_object_set_take(filled, "fields", fields);
            cubby_array_set_take(self->messages, i, filled);
        }
    }
}

bool request_field_is_fixed(cubby_text name) {
    static const char *const fixed[] = {"model", "stream", "messages", "input", "system", "tools"};
    for (size_t i = 0; i < CUBBY_COUNT(fixed); i++) {
        if (cubby_text_equals(name, fixed[i])) {
            return true;
        }
    }
    return false;
}

static void merge_member(cubby_value *object, cubby_text name, const cubby_value *value) {
    const cubby_value *before = cubby_get_text_key(object, name);
    if (cubby_value_type(value) == CUBBY_NULL) {
        cubby_object_remove(object, name.data);
    } else if (cubby_value_is(before, CUBBY_OBJECT) && cubby_value_is(value, CUBBY_OBJECT)) {
        cubby_value *both = cubby_value_copy(before);
        for (size_t i = 0; i < cubby_count(value); i++) {
            merge_member(both, cubby_key_at(value, i), cubby_at(value, i));
        }
        cubby_object_set_text_take(object, name, both);
    } else {
        cubby_object_set_text_take(object, name, cubby_value_ref(value));
    }
}

void request_add_fields(cubby_value *body, const cubby_value *fields) {
    for (size_t i = 0; cubby_value_is(fields, CUBBY_OBJECT) && i < cubby_count(fields); i++) {
        if (!request_field_is_fixed(cubby_key_at(fields, i))) {
            merge_member(body, cubby_key_at(fields, i), cubby_at(fields, i));
        }
    }
}

bool request_has_role(const cubby_value *message, const char *role) {
    return cubby_text_equals(cubby_get_text(message, "role"), role);
}

cubby_value *request_effort(const request *self) {
    const char *level = self->reasoning;
    return !level ? NULL
                  : cubby_string(strcmp(level, "disabled") == 0  ? "none"
                                 : strcmp(level, "enabled") == 0 ? "medium"
                                                                 : level);
}

cubby_value *request_map(const cubby_value *items, cubby_value *(*each)(const cubby_value *item)) {
    cubby_value *results = cubby_count(items) > 0 ? cubby_array() : NULL;
    for (size_t i = 0; i < cubby_count(items); i++) {
        cubby_value *result = each(cubby_at(items, i));
        if (result) {
            cubby_array_push_take(results, result);
        }
    }
    return results;
}

cubby_value *request_plain_id(const cubby_value *id) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    cubby_text text = cubby_as_text(id);
    if (text.size > 0 && text.size <= MAX_ID_BYTES && strspn(text.data, allowed) == text.size) {
        return cubby_value_ref(id);
    }
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, text);
    return cubby_string_printf("call_%.32s", digest);
}

static void add_step(cubby_value *steps, const char *kind, const cubby_value *said,
                     const cubby_value *kept) {
    if (said) {
        cubby_array_push_take(steps,
                              CUBBY_OBJECT_OF({kind, cubby_value_ref(said)},
                                              {"kept", kept ? cubby_value_ref(kept) : NULL}));
    }
}

cubby_value *request_steps(const cubby_value *message, const char *text_type,
                           const char *call_type) {
    const cubby_value *items = cubby_get_path(message, "fields." COMPLETION_ITEMS);
    const cubby_value *calls = cubby_get(message, "tool_calls");
    const cubby_value *text = cubby_get(message, "content");
    text = cubby_text_trim(cubby_as_text(text)).size > 0 ? text : NULL;
    cubby_value *steps = cubby_array();
    size_t next_call = 0;
    for (size_t i = 0; i < cubby_count(items); i++) {
        const cubby_value *item = cubby_at(items, i);
        bool is_text = cubby_text_equals(cubby_get_text(item, "type"), text_type);
        bool is_call = cubby_text_equals(cubby_get_text(item, "type"), call_type);
        if (is_text || is_call) {
            add_step(steps, "text", text, is_text ? item : NULL);
            text = NULL;
            add_step(steps, "call", is_call ? cubby_at(calls, next_call++) : NULL, item);
        } else {
            cubby_array_push_take(steps, CUBBY_OBJECT_OF({"kept", cubby_value_ref(item)}));
        }
    }
    add_step(steps, "text", text, NULL);
    while (next_call < cubby_count(calls)) {
        add_step(steps, "call", cubby_at(calls, next_call++), NULL);
    }
    return steps;
}

/* Renders a result as text within the limit, keeping what the model needs to go on. */
#include "plugin/tools/result.h"

#include "plugin/context/message.h"
#include "plugin/tools/kept.h"
#include "plugin/tools/page.h"

#include <cubby/encoding.h>

#define MAX_FILE_REFS 20
#define MAX_REF_DEPTH 6
#define MAX_REF_FIELD_BYTES 4096
#define MAX_IMAGES 8

static const char *const REF_HOLDERS[] = {"file_refs", "files", "attachments", "items", "result"};
static const char *const REF_FIELDS[] = {"path", "name", "id", "type", "mime_type", "size"};

/* What a sandbox tool says of how to go on. */
static const char *const WAY_FIELDS[] = {"notice", "next_offset", "next_byte_offset"};

/* What a sandbox tool says for programs, or a second time. With `usual`, only that value. */
static const struct {
    const char *key, *usual;
} NOISE[] = {{"status", "completed"},
             {"directory", "/workspace"},
             {"preview"},
             {"duration_ms"},
             {"timeout_sec"},
             {"interpreter"},
             {"max_lines"},
             {"max_bytes"},
             {"session_id"},
             {"backend"}};

void result_clear(struct result *result) {
    cubby_value_clear(&result->text);
    cubby_value_clear(&result->event);
    cubby_value_clear(&result->images);
    cubby_value_clear(&result->whole);
}

cubby_value *result_preview(cubby_text text, size_t max_chars) {
    return CUBBY_OBJECT_OF({"type", cubby_string("langbot_tool_result_preview")},
                           {"truncated", cubby_bool(true)},
                           {"original_chars", cubby_int((int64_t)cubby_text_count_chars(text))},
                           {"preview", cubby_string_text(cubby_text_head_chars(text, max_chars))});
}

/* Those of the named members that are short: the same object often holds a file's contents. */
static cubby_value *short_members(const cubby_value *object, const char *const *names,
                                  size_t count) {
    cubby_value *members = cubby_object();
    for (size_t i = 0; i < count; i++) {
        const cubby_value *field = cubby_get(object, names[i]);
        if (cubby_value_is(field, CUBBY_INT) ||
            (cubby_value_is(field, CUBBY_STRING) &&
             cubby_as_text(field).size <= MAX_REF_FIELD_BYTES)) {
            cubby_object_set_take(members, names[i], cubby_value_ref(field));
        }
    }
    return members;
}

static void find_file_refs(cubby_value *refs, const cubby_value *value, int depth) {
    if (!value || depth > MAX_REF_DEPTH || cubby_count(refs) >= MAX_FILE_REFS) {
        return;
    }
    for (size_t i = 0; cubby_value_is(value, CUBBY_ARRAY) && i < cubby_count(value); i++) {
        find_file_refs(refs, cubby_at(value, i), depth + 1);
    }
    if (*cubby_get_string(value, "path", "")) {
        cubby_array_push_take(refs, short_members(value, REF_FIELDS, CUBBY_COUNT(REF_FIELDS)));
    }
    for (size_t i = 0; i < CUBBY_COUNT(REF_HOLDERS); i++) {
        find_file_refs(refs, cubby_get(value, REF_HOLDERS[i]), depth + 1);
    }
}

static bool is_text_parts(const cubby_value *value) {
    bool all = cubby_value_is(value, CUBBY_ARRAY) && cubby_count(value) > 0;
    for (size_t i = 0; all && i < cubby_count(value); i++) {
        all = part_is(cubby_at(value, i), "text");
    }
    return all;
}

static cubby_value *render(const cubby_value *value) {
    return cubby_value_is(value, CUBBY_STRING) || is_text_parts(value) ? content_text(value, "\n")
                                                                       : cubby_json_string(value);
}

static cubby_value *image_part(const cubby_value *image) {
    const cubby_value *data = cubby_get(image, "data");
    const char *type = cubby_get_string(image, "mime_type", "");
    if (cubby_as_text(data).size == 0 || !cubby_text_starts_with(cubby_text_of(type), "image/")) {
        return NULL;
    }
    CUBBY_AUTO_BUFFER cubby_buffer url = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_printf(&url, "data:%s;base64,", type);
    if (cubby_value_is(data, CUBBY_BYTES)) {
        cubby_base64_encode(&url, cubby_as_text(data));
    } else {
        cubby_buffer_append_text(&url, cubby_as_text(data));
    }
    return CUBBY_OBJECT_OF({"type", cubby_string("image_base64")},
                           {"image_base64", cubby_string_take(&url)});
}

/* Gives what is left of a result once the parts that are not for the model's text are out. */
static cubby_value *take_apart(struct result *result, const cubby_value *given, bool in_box) {
    if (!cubby_value_is(given, CUBBY_OBJECT)) {
        return cubby_value_ref(given);
    }
    cubby_value *body = cubby_value_copy(given);
    /* In LangBot, the box itself writes some results. */
    result->terminate = !in_box && cubby_get_bool(given, "terminate", false);
    if (result->terminate) {
        cubby_object_remove(body, "terminate");
    }
    const cubby_value *images = cubby_get(given, "images");
    if (in_box && cubby_value_is(images, CUBBY_ARRAY)) {
        for (size_t i = 0; i < cubby_count(images) && i < MAX_IMAGES; i++) {
            cubby_value *part = image_part(cubby_at(images, i));
            if (part) {
                cubby_array_push_take(result->images, part);
            }
        }
        cubby_object_remove(body, "images");
    }
    return body;
}

/* What a lasting shell or Python printed comes last in its result, and ends with how it went. */
static bool is_session_output(const cubby_value *body) {
    return cubby_get(body, "status") && cubby_get(body, "content");
}

static void append_cut(cubby_buffer *text, cubby_text whole, size_t max_chars, bool keep_end,
                       size_t number) {
    size_t chars = cubby_text_count_chars(whole), end_chars = keep_end ? max_chars / 2 : 0;
    cubby_buffer_append_text(text, cubby_text_head_chars(whole, max_chars - end_chars));
    if (keep_end) {
        cubby_buffer_printf(text, "\n[Result cut: %zu of %zu characters are left out here. ",
                            chars - max_chars, chars);
    } else {
        cubby_buffer_printf(text, "\n[Result cut: these are the first %zu of %zu characters. ",
                            max_chars, chars);
    }
    kept_append_way(text, number, max_chars - end_chars);
    cubby_buffer_append_string(text, keep_end ? "]\n" : "]");
    size_t end_at = cubby_text_head_chars(whole, chars - end_chars).size;
    cubby_buffer_append(text, whole.data + end_at, whole.size - end_at);
}

static void cut(struct result *result, const cubby_value *body, size_t max_chars, bool in_box,
                size_t number) {
    cubby_text whole = cubby_as_text(result->whole);
    CUBBY_AUTO_VALUE cubby_value *refs = cubby_array();
    CUBBY_AUTO_VALUE cubby_value *kept =
        short_members(body, WAY_FIELDS, in_box ? CUBBY_COUNT(WAY_FIELDS) : 0);
    find_file_refs(refs, body, 0);
    if (cubby_count(refs) > 0) {
        cubby_object_set_take(kept, "file_refs", CUBBY_MOVE(refs));
    }
    result->event = result_preview(whole, max_chars);
    cubby_object_merge(result->event, kept);

    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    append_cut(&text, whole, max_chars, in_box && is_session_output(body), number);
    if (cubby_count(kept) > 0) {
        cubby_buffer_append_string(&text, "\n");
        cubby_json_write(&text, kept, NULL);
    }
    result->text = cubby_string_take(&text);
}

static size_t excess_chars(const cubby_value *rendered, size_t max_chars) {
    cubby_text text = cubby_as_text(rendered);
    size_t chars = text.size > max_chars ? cubby_text_count_chars(text) : 0;
    return chars > max_chars ? chars - max_chars : 0;
}

static cubby_value *without_noise(const cubby_value *body) {
    cubby_value *lean = cubby_value_copy(body);
    for (size_t i = 0; i < CUBBY_COUNT(NOISE); i++) {
        if (!NOISE[i].usual ||
            cubby_text_equals(cubby_get_text(body, NOISE[i].key), NOISE[i].usual)) {
            cubby_object_remove(lean, NOISE[i].key);
        }
    }
    for (size_t i = 0; i < cubby_count(body); i++) {
        cubby_text key = cubby_key_at(body, i);
        if (cubby_value_is(cubby_at(body, i), CUBBY_NULL) ||
            (cubby_text_ends_with(key, "truncated") && !cubby_as_bool(cubby_at(body, i), true))) {
            cubby_object_remove(lean, key.data);
        }
    }
    return lean;
}

static cubby_value *render_for_model(const cubby_value *body, bool in_box) {
    CUBBY_AUTO_VALUE cubby_value *shown = in_box ? without_noise(body) : cubby_value_ref(body);
    return render(shown);
}

struct result result_shape(const cubby_value *given, size_t max_chars, bool in_box, size_t number) {
    struct result result = {.images = cubby_array()};
    in_box &= cubby_value_is(given, CUBBY_OBJECT);
    CUBBY_AUTO_VALUE cubby_value *all = take_apart(&result, given, in_box);
    CUBBY_AUTO_VALUE cubby_value *rendered = render_for_model(all, in_box);
    if (in_box && excess_chars(rendered, max_chars) > 0) {
        page_shorten(all, excess_chars(rendered, max_chars));
        cubby_value_free(rendered);
        rendered = render_for_model(all, in_box);
    }
    if (excess_chars(rendered, max_chars) > 0) {
        result.whole = CUBBY_MOVE(rendered);
        cut(&result, all, max_chars, in_box, number);
        return result;
    }
    result.text = CUBBY_MOVE(rendered);
    result.event = cubby_value_is(all, CUBBY_OBJECT) ? CUBBY_MOVE(all)
                                                     : CUBBY_OBJECT_OF({"value", CUBBY_MOVE(all)});
    return result;
}

/* Each part of a result adds a paragraph. */
#include "tools/bot/mcp/result.h"

#include "tools/bot/mcp/secrets.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_INLINE_BYTES 16000 /* Less than the agent shows of a result. */
#define START_BYTES 3000
#define MAX_UNSAVED_BYTES (256 << 10)
#define MAX_FILES 20
#define MAX_VALUES_SOUGHT 50
#define MAX_SUFFIX_BYTES 8
#define MAX_FILE_NAME_BYTES 200
#define MAX_TEXT_BYTES (3 * CUBBY_MAX_MESSAGE_BYTES)

typedef struct gathering {
    const mcp_result_options *options;
    cubby_buffer text;  /* Of the result itself. */
    cubby_buffer files; /* A line for each. */
    size_t file_count;
} gathering;

static void gathering_clear(gathering *self) {
    cubby_buffer_clear(&self->text);
    cubby_buffer_clear(&self->files);
}

static void append_part(cubby_buffer *out, cubby_text part) {
    cubby_buffer_append_string(out, out->size > 0 && part.size > 0 ? "\n" : "");
    cubby_buffer_append_text(out, part);
}

/* The end of its URI, if that has a suffix. Else the tool's name, with its type's suffix. */
static cubby_value *file_name(const char *tool, const cubby_value *part) {
    static const char *const suffixes[][2] = {
        {"image/jpeg", "jpg"},
        {"image/svg+xml", "svg"},
        {"audio/mpeg", "mp3"},
        {"text/plain", "txt"},
        {"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "xlsx"},
        {"application/vnd.openxmlformats-officedocument.wordprocessingml.document", "docx"}};
    const char *uri = cubby_get_string(part, "uri", "");
    size_t size = strcspn(uri, "?#");
    const char *last = memrchr(uri, '/', size);
    cubby_text own = {last ? last + 1 : uri, last ? size - (size_t)(last + 1 - uri) : 0};
    if (own.size <= MAX_FILE_NAME_BYTES && memchr(own.data, '.', own.size) && *own.data != '.') {
        return cubby_string_text(own);
    }
    const char *type = cubby_get_string(part, "mimeType", "");
    const char *suffix = strchr(type, '/') ? strchr(type, '/') + 1 : "";
    suffix += strncmp(suffix, "x-", 2) == 0 ? 2 : 0;
    for (size_t i = 0; i < CUBBY_COUNT(suffixes); i++) {
        suffix = strcasecmp(type, suffixes[i][0]) == 0 ? suffixes[i][1] : suffix;
    }
    size = strspn(suffix, "abcdefghijklmnopqrstuvwxyz0123456789");
    bool is_usable = size > 0 && size <= MAX_SUFFIX_BYTES && strchr(";", suffix[size]);
    return is_usable ? cubby_string_printf("%s.%.*s", tool, (int)size, suffix)
                     : cubby_string_printf("%s.bin", tool);
}

static int save_part(gathering *self, const cubby_value *part, const cubby_value *encoded,
                     cubby_error *error) {
    const mcp_result_options *options = self->options;
    CUBBY_AUTO_VALUE cubby_value *bytes = NULL, *path = NULL,
                                 *name = file_name(options->tool, part);
    CUBBY_TRY(cubby_value_to_bytes(encoded, &bytes, error));
    CUBBY_AUTO_VALUE cubby_value *content = mcp_secrets_hide(options->secrets, bytes);
    CUBBY_TRY(options->save(options->user, cubby_as_text(name).data, cubby_as_text(content), &path,
                            error));
    const char *type = cubby_get_string(part, "mimeType", "a file");
    cubby_buffer_printf(&self->files, "\n[Saved in the box as %s (%.100s, %zu bytes).%s]",
                        cubby_as_text(path).data, type, cubby_as_text(content).size,
                        strncmp(type, "image/", 6) == 0 ? " To look at it, use the read tool."
                                                        : "");
    return 0;
}

static void add_part(gathering *self, const cubby_value *part) {
    const cubby_value *inner = cubby_get(part, "resource") ?: part;
    const cubby_value *encoded = cubby_get(inner, "blob") ?: cubby_get(inner, "data");
    cubby_error error;
    if (cubby_value_is(encoded, CUBBY_STRING)) {
        if (++self->file_count <= MAX_FILES && save_part(self, inner, encoded, &error) < 0) {
            cubby_buffer_printf(&self->files,
                                "\n[The tool gave a file, which could not be saved: %s.]",
                                error.message);
        }
    } else if (cubby_value_is(cubby_get(inner, "text"), CUBBY_STRING)) {
        append_part(&self->text, cubby_get_text(inner, "text"));
    } else {
        /* A link, or a kind that came later. */
        CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(part);
        append_part(&self->text, cubby_as_text(json));
    }
}

static bool holds_values(cubby_text text, const cubby_value *value, int *budget) {
    bool holds = true;
    for (size_t i = 0; holds && *budget > 0 && i < cubby_count(value); i++) {
        holds = holds_values(text, cubby_at(value, i), budget);
    }
    cubby_type type = cubby_value_type(value);
    if (type != CUBBY_STRING && type != CUBBY_INT && type != CUBBY_FLOAT) {
        return holds;
    }
    --*budget;
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(value);
    cubby_text plain = cubby_as_text(value), written = cubby_as_text(json);
    return (type == CUBBY_STRING && memmem(text.data, text.size, plain.data, plain.size)) ||
           memmem(text.data, text.size, written.data, written.size);
}

/* Most servers say the same in both. Some give only a summary as text. */
static void add_structured(gathering *self, const cubby_value *structured) {
    cubby_text text = cubby_buffer_text(&self->text);
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    if (cubby_value_is(structured, CUBBY_NULL) ||
        (text.size > 0 && (holds_values(text, structured, &(int){MAX_VALUES_SOUGHT}) ||
                           (cubby_json_parse(text, &parsed, NULL) == 0 &&
                            cubby_value_equals(parsed, structured))))) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(structured);
    append_part(&self->text, cubby_as_text(json));
}

static void shorten(gathering *self) {
    const mcp_result_options *options = self->options;
    cubby_text whole = cubby_buffer_text(&self->text), trimmed = cubby_text_trim(whole);
    bool is_json = cubby_text_starts_with(trimmed, "{") || cubby_text_starts_with(trimmed, "[");
    CUBBY_AUTO_VALUE cubby_value *path = NULL;
    CUBBY_AUTO_VALUE cubby_value *name =
        cubby_string_printf("%s.%s", options->tool, is_json ? "json" : "txt");
    cubby_error error;
    bool saved = options->save(options->user, cubby_as_text(name).data, whole, &path, &error) == 0;
    cubby_text start = cubby_text_head_bytes(whole, saved ? START_BYTES : MAX_UNSAVED_BYTES);
    cubby_buffer_truncate(&self->text, start.size);
    if (saved) {
        cubby_buffer_printf(&self->text,
                            "\n[This is only the start. The whole result (%zu bytes) is in the box "
                            "as %s. Use a command or code to get what you need from that file.]",
                            whole.size, cubby_as_text(path).data);
    } else if (start.size < whole.size) {
        cubby_buffer_printf(
            &self->text,
            "\n[This is only the start of %zu bytes. The rest could not be saved: %s.]", whole.size,
            error.message);
    }
}

cubby_value *mcp_result_text(const cubby_value *result, const mcp_result_options *options) {
    CUBBY_CLEANUP(gathering_clear)
    gathering self = {options, cubby_buffer_init(MAX_TEXT_BYTES),
                      cubby_buffer_init(MAX_TEXT_BYTES)};
    CUBBY_AUTO_VALUE cubby_value *safe = mcp_secrets_hide(options->secrets, result);
    const cubby_value *parts = cubby_get(safe, "content");
    for (size_t i = 0; i < cubby_count(parts); i++) {
        add_part(&self, cubby_at(parts, i));
    }
    append_part(&self.text, cubby_as_text(parts));
    add_structured(&self, cubby_get(safe, "structuredContent"));
    if (self.text.size > MAX_INLINE_BYTES) {
        shorten(&self);
    }
    if (self.file_count > MAX_FILES) {
        cubby_buffer_printf(&self.files, "\n[%zu more files were not saved.]",
                            self.file_count - MAX_FILES);
    }
    append_part(&self.text, cubby_text_trim(cubby_buffer_text(&self.files)));
    return self.text.size > 0 ? cubby_string_text(cubby_buffer_text(&self.text))
                              : cubby_string("The tool gave no output.");
}

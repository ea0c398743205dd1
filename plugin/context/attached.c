/* Strangers name and write these files. Names are quoted and each line of a file is marked, so that
 * neither can pass for another entry. */
#include "plugin/context/attached.h"

#include <cubby/encoding.h>
#include <inttypes.h>

#define MAX_FIELD_CHARS 512
#define MAX_LIST_BYTES 12000
#define MAX_TEXT_BYTES 65536

static void append_field(cubby_buffer *out, const char *before, cubby_text text) {
    CUBBY_AUTO_VALUE cubby_value *cut =
        cubby_string_text(cubby_text_head_chars(text, MAX_FIELD_CHARS));
    CUBBY_AUTO_VALUE cubby_value *quoted = cubby_json_string(cut);
    cubby_buffer_printf(out, "%s%s", before, cubby_as_string(quoted, ""));
}

static void append_size(cubby_buffer *out, const char *before, int64_t bytes) {
    if (bytes >= 1000000) {
        cubby_buffer_printf(out, "%s%.1f MB", before, (double)bytes / 1e6);
    } else if (bytes >= 10000) {
        cubby_buffer_printf(out, "%s%" PRId64 " kB", before, (bytes + 500) / 1000);
    } else if (bytes >= 0) {
        cubby_buffer_printf(out, "%s%" PRId64 " byte%s", before, bytes, bytes == 1 ? "" : "s");
    }
}

static void append_placed(cubby_buffer *out, const cubby_value *attachment) {
    const cubby_value *head = cubby_get(attachment, "head");
    append_field(out, "", cubby_get_text(attachment, "path"));
    cubby_buffer_printf(out, ": %s", cubby_get_string(attachment, "kind", "a file"));
    append_size(out, ", ", cubby_get_int(attachment, "size", -1));
    cubby_buffer_append_string(out, cubby_count(head) > 0 ? ". It begins:" : "");
    size_t start = out->size;
    for (size_t i = 0; i < cubby_count(head); i++) {
        cubby_buffer_printf(out, "\n> %s", cubby_as_string(cubby_at(head, i), ""));
    }
    /* Or a small model takes those rows for the table, and adds them up. */
    if (out->size > start && (int64_t)(out->size - start) < cubby_get_int(attachment, "size", 0)) {
        cubby_buffer_append_string(out, "\n(The rest is not shown: use a tool on the whole file.)");
    }
}

static void append_missing(cubby_buffer *out, const cubby_value *attachment) {
    cubby_text name = cubby_get_text(attachment, "name"), url = cubby_get_text(attachment, "url");
    append_field(out, "", name.size > 0 ? name : cubby_get_text(attachment, "type"));
    append_size(out, ", ", cubby_get_int(attachment, "size", -1));
    if (url.size > 0 && !cubby_text_starts_with(url, "data:") &&
        !cubby_text_starts_with(url, "base64:")) {
        append_field(out, ", from ", url);
    }
    append_field(out, ", is not in the box: ", cubby_get_text(attachment, "not_in_box"));
}

cubby_value *attached_text(const cubby_value *attachments) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_TEXT_BYTES);
    size_t listed = 0;
    for (; listed < cubby_count(attachments) && text.size < MAX_LIST_BYTES; listed++) {
        const cubby_value *attachment = cubby_at(attachments, listed);
        cubby_buffer_append_string(&text, listed > 0 ? "\n" : "");
        (cubby_get(attachment, "path") ? append_placed : append_missing)(&text, attachment);
    }
    if (listed < cubby_count(attachments)) {
        cubby_buffer_printf(&text, "\nAnd %zu more.", cubby_count(attachments) - listed);
    }
    return listed > 0 ? cubby_string_take(&text) : NULL;
}

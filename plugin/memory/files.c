/* The text changes only when history loses a turn, so it costs no provider's cache of its own. */
#include "plugin/memory/files.h"

#include "plugin/context/message.h"
#include "plugin/memory/condense.h"

#include <cubby/encoding.h>
#include <inttypes.h>

#define MAX_STORED_BYTES ((size_t)32 << 10)
#define MAX_SHOWN_BYTES 3000
#define LINE_BYTES 20 /* Beside the path. */

static bool is_same(const cubby_value *one, const cubby_value *other) {
    return cubby_value_equals(cubby_get(one, "path"), cubby_get(other, "path")) &&
           cubby_get_bool(one, "sent", false) == cubby_get_bool(other, "sent", false);
}

cubby_value *files_merge(const cubby_value *list, const cubby_value *more) {
    const cubby_value *added = cubby_get(more, "files");
    cubby_value *files = cubby_array();
    list_extend(files, cubby_get(list, "files"));
    for (size_t i = 0; i < cubby_count(added); i++) {
        for (size_t at = cubby_count(files); at-- > 0;) {
            if (is_same(cubby_at(files, at), cubby_at(added, i))) {
                cubby_array_remove(files, at, 1);
            }
        }
        cubby_array_push_take(files, cubby_value_ref(cubby_at(added, i)));
    }
    int64_t dropped =
        cubby_get_int(list, "files_dropped", 0) + cubby_get_int(more, "files_dropped", 0);
    for (size_t bytes = json_bytes(files); bytes > MAX_STORED_BYTES; dropped++) {
        bytes -= json_bytes(cubby_at(files, 0)) + 1;
        cubby_array_remove(files, 0, 1);
    }
    return CUBBY_OBJECT_OF({"files", files}, {"files_dropped", cubby_int(dropped)});
}

cubby_value *files_newer_half(const cubby_value *list) {
    size_t count = cubby_count(cubby_get(list, "files")), older = count - count / 2;
    if (count == 0) {
        return NULL;
    }
    cubby_value *files = cubby_value_copy(cubby_get(list, "files"));
    cubby_array_remove(files, 0, older);
    int64_t dropped = cubby_get_int(list, "files_dropped", 0) + (int64_t)older;
    return CUBBY_OBJECT_OF({"files", files}, {"files_dropped", cubby_int(dropped)});
}

cubby_value *files_unseen(const cubby_value *list, const cubby_value *history) {
    const cubby_value *files = cubby_get(list, "files");
    CUBBY_AUTO_VALUE cubby_value *seen = cubby_object(), *newest_first = cubby_array();
    for (size_t i = 0; cubby_count(files) > 0 && i < cubby_count(history); i++) {
        const char *event = cubby_get_string(cubby_at(history, i), "shows_files", NULL);
        if (event) {
            cubby_object_set_take(seen, event, cubby_bool(true));
        }
    }
    int64_t older = cubby_get_int(list, "files_dropped", 0);
    size_t bytes = 0;
    for (size_t i = cubby_count(files); i-- > 0;) {
        const cubby_value *file = cubby_at(files, i);
        if (cubby_get_text_key(seen, cubby_get_text(file, "event"))) {
            continue;
        }
        bytes += json_bytes(cubby_get(file, "path")) + LINE_BYTES;
        if (bytes <= MAX_SHOWN_BYTES) {
            cubby_array_push_take(newest_first, cubby_value_ref(file));
        } else {
            older++;
        }
    }
    if (cubby_count(newest_first) == 0 && older == 0) {
        return NULL;
    }
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(2 * MAX_SHOWN_BYTES);
    cubby_buffer_append_string(&text, "Earlier files of this conversation, newest first:");
    for (size_t i = 0; i < cubby_count(newest_first); i++) {
        const cubby_value *file = cubby_at(newest_first, i);
        bool sent = cubby_get_bool(file, "sent", false);
        cubby_buffer_append_string(&text, sent ? "\nYou sent " : "\nYou received ");
        cubby_json_write(&text, cubby_get(file, "path"), NULL);
    }
    if (older > 0) {
        cubby_buffer_printf(&text, "\n%" PRId64 " older files are not listed. Search the box.",
                            older);
    }
    return cubby_string_take(&text);
}

/* Drops lines or bytes from the end of a page, and moves the next offset back to the first. */
#include "plugin/tools/page.h"

#include <cubby/encoding.h>
#include <string.h>

/* For the members that are set here, which may be new or longer. */
#define GROWTH_CHARS 80

static size_t json_chars(cubby_text text) {
    CUBBY_AUTO_VALUE cubby_value *string = cubby_string_text(text);
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(string);
    return cubby_text_count_chars(cubby_as_text(json));
}

static void shorten_lines(cubby_value *page, cubby_text content, size_t room) {
    int64_t next = cubby_get_int(page, "start_line", 0);
    size_t kept = 0, chars = 0;
    for (size_t start = 0;; start = kept + 1, next++) {
        const char *newline = memchr(content.data + start, '\n', content.size - start);
        size_t end = newline ? (size_t)(newline - content.data) : content.size;
        /* A line's two quotes stand for the two characters of its `\n`. */
        chars += json_chars((cubby_text){content.data + start, end - start});
        if (start > 0 && chars > room) {
            break;
        }
        if (!newline) {
            return;
        }
        kept = end;
    }
    cubby_object_set_take(page, "content", cubby_string_text((cubby_text){content.data, kept}));
    cubby_object_set_take(page, "end_line", cubby_int(next - 1));
    cubby_object_set_take(page, "next_offset", cubby_int(next));
    cubby_object_set_take(page, "truncated", cubby_bool(true));
    cubby_object_set_take(page, "truncated_by", cubby_string("bytes"));
}

static void shorten_base64(cubby_value *page, cubby_text content, size_t room) {
    size_t groups = room < 4 ? 1 : room / 4;
    if (4 * groups >= content.size) {
        return;
    }
    int64_t length = (int64_t)(3 * groups), next = cubby_get_int(page, "byte_offset", 0) + length;
    cubby_object_set_take(page, "content",
                          cubby_string_text((cubby_text){content.data, 4 * groups}));
    cubby_object_set_take(page, "length", cubby_int(length));
    cubby_object_set_take(page, "has_more", cubby_bool(true));
    cubby_object_set_take(page, "next_byte_offset", cubby_int(next));
}

void page_shorten(cubby_value *result, size_t excess) {
    cubby_text content = cubby_get_text(result, "content");
    size_t chars = json_chars(content);
    size_t room = chars > excess + GROWTH_CHARS ? chars - excess - GROWTH_CHARS : 0;
    if (cubby_get(result, "next_byte_offset")) {
        shorten_base64(result, content, room);
    } else if (cubby_get(result, "next_offset") && cubby_get_int(result, "start_line", 0) > 0) {
        shorten_lines(result, content, room);
    }
}

/* Holds whole results in memory, and gives them out by an offset in characters. */
#include "plugin/tools/kept.h"

#include "plugin/tools/catalog.h"

#define MAX_KEPT_BYTES (2 * CUBBY_MAX_MESSAGE_BYTES)

void kept_clear(struct kept *kept) {
    cubby_value_clear(&kept->texts);
}

size_t kept_next_number(const struct kept *kept) {
    return kept->dropped + cubby_count(kept->texts) + 1;
}

void kept_add(struct kept *kept, const cubby_value *text) {
    kept->texts = kept->texts ? kept->texts : cubby_array();
    cubby_array_push_take(kept->texts, cubby_value_ref(text));
    kept->bytes += cubby_as_text(text).size;
    for (; kept->bytes > MAX_KEPT_BYTES && cubby_count(kept->texts) > 1; kept->dropped++) {
        kept->bytes -= cubby_as_text(cubby_at(kept->texts, 0)).size;
        cubby_array_remove(kept->texts, 0, 1);
    }
}

static cubby_value *integer(const char *description) {
    return CUBBY_OBJECT_OF({"type", cubby_string("integer")},
                           {"description", cubby_string(description)});
}

cubby_value *kept_tool(void) {
    CUBBY_AUTO_VALUE cubby_value *schema = CUBBY_OBJECT_OF(
        {"type", cubby_string("object")},
        {"properties", CUBBY_OBJECT_OF({"result", integer("The number given at the cut.")},
                                       {"offset", integer("How many characters to skip.")})},
        {"required", CUBBY_ARRAY_OF(cubby_string("result"), cubby_string("offset"))});
    return catalog_describe(KEPT_TOOL, "Read more of a tool's result that was cut.", schema);
}

void kept_append_way(cubby_buffer *out, size_t number, size_t offset) {
    cubby_buffer_printf(out, "For more, call " KEPT_TOOL " with {\"result\":%zu,\"offset\":%zu}.",
                        number, offset);
}

int kept_read(const struct kept *kept, const cubby_value *parameters, size_t max_chars,
              cubby_value **part, cubby_error *error) {
    int64_t number = cubby_get_int(parameters, "result", 0);
    if (number < 1 || (size_t)number >= kept_next_number(kept)) {
        return cubby_fail(error, CUBBY_INVALID, "result must be an integer from 1 to %zu",
                          kept_next_number(kept) - 1);
    }
    if ((size_t)number <= kept->dropped) {
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "that result made room for later ones; call its tool again");
    }
    cubby_text whole = cubby_as_text(cubby_at(kept->texts, (size_t)number - 1 - kept->dropped));
    size_t chars = cubby_text_count_chars(whole);
    int64_t offset = cubby_get_int(parameters, "offset", -1);
    if (offset < 0 || (size_t)offset >= chars) {
        return cubby_fail(error, CUBBY_INVALID, "offset must be an integer from 0 to %zu",
                          chars - 1);
    }
    size_t start = cubby_text_head_chars(whole, (size_t)offset).size;
    cubby_text rest = {whole.data + start, whole.size - start};
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(&text, cubby_text_head_chars(rest, max_chars));
    if (text.size < rest.size) {
        size_t next = (size_t)offset + max_chars;
        cubby_buffer_printf(&text, "\n[Result cut: %zu characters follow. ", chars - next);
        kept_append_way(&text, (size_t)number, next);
        cubby_buffer_append_string(&text, "]");
    }
    *part = cubby_string_take(&text);
    return 0;
}

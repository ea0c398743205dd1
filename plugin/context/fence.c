/* Writes the markers. */
#include "plugin/context/fence.h"

#include "plugin/context/message.h"

cubby_value *fence_part_take(const char *kind, cubby_value *text) {
    cubby_value *part = part_new_take(text);
    cubby_object_set_take(part, "fence", cubby_string(kind));
    return part;
}

cubby_value *fence_message_take(const char *kind, cubby_value *text) {
    if (cubby_text_trim(cubby_as_text(text)).size == 0) {
        cubby_value_free(text);
        return NULL;
    }
    return message_new_take("user", CUBBY_ARRAY_OF(fence_part_take(kind, text)));
}

void fence_append_part(cubby_buffer *out, const cubby_value *part) {
    const char *kind = cubby_get_string(part, "fence", NULL);
    if (kind) {
        cubby_buffer_printf(out, "<chat:%s>", kind);
    }
    cubby_buffer_append_text(out, cubby_get_text(part, "text"));
    if (kind) {
        cubby_buffer_printf(out, "</chat:%s>", kind);
    }
}

/* A plugin that knows only LangBot's parts still finds all the text in them. */
#include "tools/host/turn/words.h"

static cubby_value *member_of(const cubby_value *piece, const char *id_key) {
    return CUBBY_OBJECT_OF({"id", cubby_value_ref(cubby_get(piece, id_key))},
                           {"name", cubby_value_ref(cubby_get(piece, "name"))});
}

static cubby_value *part_of(const cubby_value *piece) {
    const char *id = cubby_get_string(piece, "mention", NULL);
    if (id) {
        return CUBBY_OBJECT_OF(
            {"text", cubby_string_printf("@%s", cubby_get_string(piece, "name", id))},
            {"mention", member_of(piece, "mention")});
    }
    const cubby_value *quoted = cubby_get(piece, "quote");
    return CUBBY_OBJECT_OF({"text", cubby_string_text(cubby_as_text(quoted ? quoted : piece))},
                           {"quote", quoted ? member_of(piece, "sender") : NULL});
}

cubby_value *words_of(const cubby_value *message) {
    const cubby_value *given = cubby_get(message, "pieces");
    CUBBY_AUTO_VALUE cubby_value *pieces =
        given ? cubby_value_ref(given)
              : CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(message, "text")));
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    cubby_value *parts = cubby_array();
    for (size_t i = 0; i < cubby_count(pieces); i++) {
        CUBBY_AUTO_VALUE cubby_value *part = part_of(cubby_at(pieces, i));
        if (!cubby_get(part, "quote")) {
            cubby_buffer_append_text(&text, cubby_get_text(part, "text"));
        }
        if (cubby_get_text(part, "text").size > 0) {
            cubby_array_push_take(parts, CUBBY_MOVE(part));
        }
    }
    return CUBBY_OBJECT_OF(
        {"sender", cubby_value_ref(cubby_get(message, "sender"))},
        {"sender_name", cubby_string(cubby_get_string(message, "sender_name", "User"))},
        {"text", cubby_string_take(&text)}, {"parts", parts});
}

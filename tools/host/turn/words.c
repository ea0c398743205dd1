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
    const cubby_value *remark = cubby_get(piece, "remark");
    if (remark) {
        return CUBBY_OBJECT_OF({"text", cubby_string_printf("%s\n", cubby_as_text(remark).data)},
                               {"remark", cubby_bool(true)});
    }
    const cubby_value *overheard = cubby_get(piece, "overheard");
    if (overheard) {
        return CUBBY_OBJECT_OF({"text", cubby_value_ref(overheard)},
                               {"overheard", cubby_bool(true)});
    }
    const cubby_value *quoted = cubby_get(piece, "quote");
    return CUBBY_OBJECT_OF({"text", cubby_string_text(cubby_as_text(quoted ? quoted : piece))},
                           {"quote", quoted ? member_of(piece, "sender") : NULL});
}

/* It takes a piece or a part. */
static bool is_others(const cubby_value *piece) {
    return cubby_get(piece, "quote") || cubby_get(piece, "overheard");
}

void words_add_pieces(cubby_value *pieces, const cubby_value *message) {
    const cubby_value *given = cubby_get(message, "pieces"), *text = cubby_get(message, "text");
    const cubby_value *last = cubby_at(pieces, cubby_count(pieces) - 1);
    size_t count = given ? cubby_count(given) : cubby_as_text(text).size > 0;
    if (count > 0 && last && !is_others(last)) {
        cubby_array_push_take(pieces, cubby_string("\n"));
    }
    for (size_t i = 0; i < count; i++) {
        cubby_array_push_take(pieces, cubby_value_ref(given ? cubby_at(given, i) : text));
    }
}

bool words_name_somebody(const cubby_value *pieces) {
    bool named = false;
    for (size_t i = 0; i < cubby_count(pieces); i++) {
        named |= cubby_value_is(cubby_at(pieces, i), CUBBY_OBJECT);
    }
    return named;
}

cubby_value *words_of(const cubby_value *message) {
    CUBBY_AUTO_VALUE cubby_value *pieces = cubby_array();
    words_add_pieces(pieces, message);
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    cubby_value *parts = cubby_array();
    for (size_t i = 0; i < cubby_count(pieces); i++) {
        CUBBY_AUTO_VALUE cubby_value *part = part_of(cubby_at(pieces, i));
        if (!is_others(part)) {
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

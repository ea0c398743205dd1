/* Replies: as the outbox stores them, cut to fit, and as a platform is given them. */
#include "tools/host/internal.h"

#include <string.h>

static const char *const kinds[] = {[REPLY_ANSWER] = "answer",
                                    [REPLY_NOTICE] = "notice",
                                    [REPLY_QUESTION] = "question",
                                    [REPLY_FILE] = "file"};

cubby_value *reply_new(reply_kind kind, const char *run_id, const cubby_value *message) {
    char id[CUBBY_UUID_SIZE];
    cubby_random_uuid(id);
    return CUBBY_OBJECT_OF({"id", cubby_string(id)}, {"kind", cubby_string(kinds[kind])},
                           {"run_id", cubby_string(run_id)},
                           {"asker", cubby_value_ref(cubby_get(message, "sender"))},
                           {"reply_to", cubby_value_ref(cubby_get(message, "id"))},
                           {"made_at_ms", cubby_int(cubby_epoch_ms())});
}

cubby_text reply_first_piece(const platform *platform, cubby_text text) {
    size_t max = platform->limits.max_text, size = 0;
    cubby_text rest = text;
    for (size_t used = 0; max && rest.size > 0; size = text.size - rest.size) {
        uint32_t point = cubby_text_next(&rest);
        used += platform->limits.counts_bytes ? text.size - rest.size - size
                : point > 0xFFFF              ? 2
                                              : 1;
        if (used > max && size > 0) {
            const char *half = text.data + size / 2;
            const char *end =
                memrchr(half, '\n', size - size / 2) ?: memrchr(half, ' ', size - size / 2);
            return (cubby_text){text.data, end ? (size_t)(end - text.data) + 1 : size};
        }
    }
    return text;
}

/* Only its last piece is the question, so that it cannot be answered before all of it is shown. */
cubby_value *replies_of(const chat *self, reply_kind kind, const char *run_id,
                        const cubby_value *message, cubby_text text) {
    cubby_value *replies = cubby_array();
    while (text.size > 0) {
        cubby_text piece = reply_first_piece(self->account->given.platform, text);
        text = (cubby_text){text.data + piece.size, text.size - piece.size};
        cubby_value *reply = reply_new(
            kind == REPLY_QUESTION && text.size > 0 ? REPLY_NOTICE : kind, run_id, message);
        cubby_object_set_take(reply, "text", cubby_string_text(piece));
        cubby_array_push_take(replies, reply);
    }
    return replies;
}

platform_reply reply_view(const chat *self, const cubby_value *reply, char key[REPLY_KEY_SIZE]) {
    char digest[CUBBY_SHA256_HEX_SIZE];
    cubby_sha256_hex(digest, cubby_get_text(reply, "id"));
    memcpy(key, digest, REPLY_KEY_SIZE - 1);
    key[REPLY_KEY_SIZE - 1] = '\0';
    reply_kind kind = REPLY_FILE;
    while (kind > REPLY_ANSWER && !cubby_text_equals(cubby_get_text(reply, "kind"), kinds[kind])) {
        kind--;
    }
    return (platform_reply){.chat = chat_platform_name(self),
                            .kind = kind,
                            .key = key,
                            .made_at_ms = cubby_get_int(reply, "made_at_ms", 0),
                            .repeated = cubby_get_int(reply, "tries", 0) > 0,
                            .asker = cubby_get_string(reply, "asker", NULL),
                            .reply_to = cubby_get_string(reply, "reply_to", NULL),
                            .replaces = cubby_get_string(reply, "replaces", NULL),
                            .text = cubby_get_text(reply, "text"),
                            .file = {-1, cubby_get_int(reply, "size", 0),
                                     cubby_get_string(reply, "name", NULL),
                                     cubby_get_string(reply, "type", NULL)}};
}

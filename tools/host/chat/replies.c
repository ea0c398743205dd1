/* Replies: as the outbox stores them, cut to fit, and as a platform is given them. */
#include "tools/host/internal.h"

#include <string.h>

#define MAX_PIECES 20 /* Of an answer. A longer one is a file. */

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

markup_limits reply_limits(const platform *platform) {
    return (markup_limits){platform->limits.markup, platform->limits.max_text,
                           platform->limits.counts_bytes, platform->limits.max_spans};
}

cubby_value *reply_plain_text(const platform *platform, cubby_text markdown) {
    CUBBY_AUTO_VALUE cubby_value *pieces =
        markup_split(markdown, (markup_limits){platform->limits.markup}, 1);
    const cubby_value *whole = cubby_at(pieces, 0);
    return markup_flatten(cubby_get_text(whole, "text"), cubby_get(whole, "markup"));
}

/* A terminal is given the text byte for byte. */
static cubby_value *pieces_of(const chat *self, reply_kind kind, cubby_text text) {
    markup_limits limits = reply_limits(chat_platform(self));
    if (text.size == 0) {
        return cubby_array();
    }
    if (!limits.max_text && limits.style == MARKUP_AS_WRITTEN) {
        return CUBBY_ARRAY_OF(CUBBY_OBJECT_OF({"text", cubby_string_text(text)}));
    }
    limits.is_literal = kind != REPLY_ANSWER;
    return markup_split(text, limits, kind == REPLY_ANSWER ? MAX_PIECES + 1 : SIZE_MAX);
}

static void add_reply(cubby_value *replies, reply_kind kind, const char *run_id,
                      const cubby_value *message, const cubby_value *members) {
    cubby_value *reply = reply_new(kind, run_id, message);
    cubby_object_merge(reply, members);
    if (cubby_get(members, "markup")) {
        cubby_object_set_take(reply, "markup", cubby_json_string(cubby_get(members, "markup")));
    }
    cubby_array_push_take(replies, reply);
}

/* Only its last piece is the question, so that it cannot be answered before all of it is shown. */
cubby_value *replies_of(const chat *self, reply_kind kind, const char *run_id,
                        const cubby_value *message, cubby_text text) {
    CUBBY_AUTO_VALUE cubby_value *pieces = pieces_of(self, kind, text);
    if (cubby_value_failed(pieces)) {
        return CUBBY_MOVE(pieces);
    }
    cubby_value *replies = cubby_array();
    bool is_too_long = kind == REPLY_ANSWER && cubby_count(pieces) > MAX_PIECES;
    size_t count = is_too_long ? 1 : cubby_count(pieces);
    for (size_t i = 0; i < count; i++) {
        add_reply(replies, kind == REPLY_QUESTION && i + 1 < count ? REPLY_NOTICE : kind, run_id,
                  message, cubby_at(pieces, i));
    }
    if (is_too_long) {
        CUBBY_AUTO_VALUE cubby_value *notice = CUBBY_OBJECT_OF(
            {"text", cubby_string("That is the start of a long answer. All of it follows.")});
        CUBBY_AUTO_VALUE cubby_value *file =
            CUBBY_OBJECT_OF({"name", cubby_string("answer.md")}, {"type", cubby_string("File")},
                            {"text", cubby_string_text(text)});
        add_reply(replies, REPLY_NOTICE, run_id, message, notice);
        add_reply(replies, REPLY_FILE, run_id, message, file);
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

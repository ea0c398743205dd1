/* Replies as events. Answers are m.text, because an m.notice notifies nobody. So it is their key
 * that tells another Cubby bot not to answer them. */
#include "tools/bot/platforms/matrix/account.h"
#include "tools/host/attachment.h"

#include <cubby/encoding.h>
#include <endian.h>
#include <stdio.h>
#include <string.h>

enum {
    KEY_LASTS_MS = 12 * 3600 * 1000, /* Half of what Synapse gives. */
    CLOCK_SKEW_MS = 3600 * 1000,
    MAX_SEARCHED_PAGES = 25,
    EDIT_FALLBACK_BYTES = 300,
    TYPING_MS = 30000,
    TYPING_CALL_MS = 5000,
};

#define NO_LONGER_PRIVATE "Somebody else is in this room now, so I held back a private reply."

/* Puts the id of the event that has the reply's key in the receipt, if there is one. */
static int find_sent(matrix *self, const platform_reply *reply, platform_receipt *receipt,
                     cubby_wait wait, cubby_error *error) {
    const char *bot_id;
    CUBBY_TRY(matrix_identify(self, &bot_id, wait, error));
    CUBBY_AUTO_VALUE cubby_value *wanted =
        CUBBY_OBJECT_OF({"senders", CUBBY_ARRAY_OF(cubby_string(bot_id))});
    CUBBY_AUTO_VALUE cubby_value *filter = cubby_json_string(wanted);
    CUBBY_AUTO_VALUE cubby_value *page = NULL;
    for (int i = 0; i < MAX_SEARCHED_PAGES && (!page || cubby_get(page, "end")); i++) {
        CUBBY_AUTO_VALUE cubby_value *newer = CUBBY_MOVE(page);
        int code = matrix_get_page(self, reply->chat.id, cubby_as_text(filter).data,
                                   cubby_get_string(newer, "end", NULL), NULL, &page, wait, error);
        if (code < 0) {
            return code == CUBBY_TOO_LARGE || code == CUBBY_INVALID ? 0 : code;
        }
        const cubby_value *events = cubby_get(page, "chunk");
        for (size_t j = 0; j < cubby_count(events); j++) {
            const cubby_value *event = cubby_at(events, j), *content = cubby_get(event, "content");
            if (cubby_text_equals(cubby_get_text(content, MATRIX_KEY_FIELD), reply->key)) {
                snprintf(receipt->message_id, sizeof receipt->message_id, "%s",
                         reply->replaces ?: cubby_get_string(event, "event_id", ""));
                return 0;
            }
            if (cubby_get_int(event, "origin_server_ts", 0) < reply->made_at_ms - CLOCK_SKEW_MS) {
                return 0;
            }
        }
    }
    return 0;
}

/* Clients keep room for a picture if they know its size. A PNG has that at a fixed place. */
static void add_dimensions(cubby_value *info, int fd) {
    struct {
        char start[16];
        uint32_t width, height;
    } head;
    if (pread(fd, &head, sizeof head, 0) == sizeof head &&
        memcmp(head.start, "\x89PNG\r\n\x1a\n\0\0\0\rIHDR", sizeof head.start) == 0) {
        cubby_object_set_take(info, "w", cubby_int(be32toh(head.width)));
        cubby_object_set_take(info, "h", cubby_int(be32toh(head.height)));
    }
}

static int upload(matrix *self, const platform_reply *reply, platform_receipt *receipt,
                  cubby_value **content, cubby_wait wait, cubby_error *error) {
    const char *name = reply->file.name, *type = file_media_type_of(name);
    /* A server that refuses a body may only close the connection, which would look like an outage.
     */
    int code = matrix_read_upload_limit(self, wait, error);
    CUBBY_TRY(code == CUBBY_REMOTE || code == CUBBY_NOT_FOUND ? 0 : code);
    int64_t max = self->max_upload_bytes;
    if (max > 0 && reply->file.size > max) {
        return cubby_fail(error, CUBBY_TOO_LARGE,
                          "it has %lld bytes, and " MATRIX_PEER " takes %lld at most",
                          (long long)reply->file.size, (long long)max);
    }
    http_file file = {.type = type, .fd = reply->file.fd, .size = reply->file.size};
    web_request request = {"POST", "/_matrix/media/v3/upload?filename=%", {name}, .file = &file};
    request.retry_after_ms = &receipt->retry_after_ms;
    CUBBY_AUTO_VALUE cubby_value *stored = NULL;
    CUBBY_TRY(web_call_take(&self->api, request, &stored, wait, error));
    const char *uri = cubby_get_string(stored, "content_uri", NULL);
    if (!uri) {
        return cubby_fail(error, CUBBY_REMOTE, MATRIX_PEER " gave the file no address");
    }
    cubby_value *info =
        CUBBY_OBJECT_OF({"mimetype", cubby_string(type)}, {"size", cubby_int(reply->file.size)});
    add_dimensions(info, reply->file.fd);
    cubby_text kind = cubby_text_of(reply->file.type);
    *content =
        CUBBY_OBJECT_OF({"msgtype", cubby_string(cubby_text_equals(kind, "Image")   ? "m.image"
                                                 : cubby_text_equals(kind, "Voice") ? "m.audio"
                                                                                    : "m.file")},
                        {"body", cubby_string(name)}, {"filename", cubby_string(name)},
                        {"url", cubby_string(uri)}, {"info", info});
    return 0;
}

static cubby_value *text_content(cubby_text text, const cubby_value *html, bool notifies) {
    return CUBBY_OBJECT_OF({"msgtype", cubby_string(notifies ? "m.text" : "m.notice")},
                           {"body", cubby_string_text(text)},
                           {"format", html ? cubby_string("org.matrix.custom.html") : NULL},
                           {"formatted_body", html ? cubby_value_ref(html) : NULL});
}

/* In a group an answer is shown as a reply, so that all see whom it is for. */
static cubby_value *relation_of(const platform_reply *reply) {
    const char *thread = reply->chat.thread, *parent = reply->reply_to ?: thread;
    bool is_reply = reply->chat.group && reply->reply_to;
    if (!thread && !is_reply) {
        return NULL;
    }
    return CUBBY_OBJECT_OF({"rel_type", thread ? cubby_string("m.thread") : NULL},
                           {"event_id", thread ? cubby_string(thread) : NULL},
                           {"is_falling_back", thread ? cubby_bool(!is_reply) : NULL},
                           {"m.in_reply_to", CUBBY_OBJECT_OF({"event_id", cubby_string(parent)})});
}

/* The homeserver takes an edit of a deleted message, but no client shows it. */
static int check_draft(matrix *self, const platform_reply *reply, cubby_wait wait,
                       cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *draft = NULL;
    CUBBY_TRY(matrix_get_event(self, reply->chat.id, reply->replaces, &draft, wait, error));
    return cubby_get_path(draft, "content.body")
               ? 0
               : cubby_fail(error, CUBBY_NOT_FOUND, "its draft was deleted");
}

/* An edit has the whole text only once, so that it holds as much as a new message. */
static cubby_value *edit_of_take(const platform_reply *reply, cubby_value *content, bool notifies) {
    cubby_text head = cubby_text_head_bytes(reply->text, EDIT_FALLBACK_BYTES);
    CUBBY_AUTO_VALUE cubby_value *fallback = cubby_string_printf(
        "* %.*s%s", (int)head.size, head.data, head.size < reply->text.size ? "…" : "");
    cubby_value *relation = CUBBY_OBJECT_OF({"rel_type", cubby_string("m.replace")},
                                            {"event_id", cubby_string(reply->replaces)});
    return event_with_take(
        text_content(cubby_as_text(fallback), NULL, notifies),
        CUBBY_OBJECT_OF({"m.mentions", cubby_value_ref(cubby_get(content, "m.mentions"))},
                        {"m.new_content", content}, {"m.relates_to", relation}));
}

/* With `m.mentions`, even an empty one, an @room or a name in the text notifies nobody. */
static int put_take(matrix *self, const platform_reply *reply, cubby_value *content, bool notifies,
                    platform_receipt *receipt, cubby_wait wait, cubby_error *error) {
    cubby_value *ids = notifies && reply->asker ? CUBBY_ARRAY_OF(cubby_string(reply->asker)) : NULL;
    cubby_object_set_take(content, "m.mentions", CUBBY_OBJECT_OF({"user_ids", ids}));
    cubby_value *event =
        reply->replaces
            ? edit_of_take(reply, content, notifies)
            : event_with_take(content, CUBBY_OBJECT_OF({"m.relates_to", relation_of(reply)}));
    cubby_object_set_take(event, MATRIX_KEY_FIELD, cubby_string(reply->key));
    web_request request = {
        "PUT", MATRIX_ROOM "/send/m.room.message/%", {reply->chat.id, reply->key}, event};
    request.retry_after_ms = &receipt->retry_after_ms;
    CUBBY_AUTO_VALUE cubby_value *sent = NULL;
    CUBBY_TRY(web_call_take(&self->api, request, &sent, wait, error));
    snprintf(receipt->message_id, sizeof receipt->message_id, "%s",
             reply->replaces ?: cubby_get_string(sent, "event_id", ""));
    return 0;
}

int matrix_send(void *user, const platform_reply *reply, platform_receipt *receipt, cubby_wait wait,
                cubby_error *error) {
    matrix *self = user;
    /* A key is known only to the login that used it, and a restart may have brought another. */
    bool may_be_forgotten = reply->made_at_ms <= self->opened_at_ms ||
                            cubby_epoch_ms() - reply->made_at_ms > KEY_LASTS_MS;
    if (reply->repeated && (may_be_forgotten || reply->kind == REPLY_FILE)) {
        CUBBY_TRY(find_sent(self, reply, receipt, wait, error));
        if (receipt->message_id[0]) {
            return 0;
        }
    }
    CUBBY_AUTO_VALUE cubby_value *members = NULL;
    bool looks = !reply->chat.group || (reply->kind == REPLY_ANSWER && !reply->draft);
    CUBBY_TRY(looks ? matrix_members(self, reply->chat.id, NULL, &members, wait, error) : 0);
    if (matrix_is_deserted(members)) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "everybody has left the room");
    }
    CUBBY_TRY(reply->replaces && !reply->draft ? check_draft(self, reply, wait, error) : 0);
    bool notifies = !reply->quiet && !reply->draft;
    cubby_value *content = NULL;
    if (!reply->chat.group && matrix_is_group(members)) {
        if (reply->kind != REPLY_NOTICE || reply->replaces || reply->draft) {
            return cubby_fail(error, CUBBY_NOT_FOUND, "the room is no longer private");
        }
        content = text_content(cubby_text_of(NO_LONGER_PRIVATE), NULL, notifies);
    } else if (reply->kind == REPLY_FILE) {
        CUBBY_TRY(upload(self, reply, receipt, &content, wait, error));
    } else {
        content = text_content(reply->text, reply->markup, notifies);
    }
    return put_take(self, reply, content, notifies, receipt, wait, error);
}

int matrix_remove(void *user, const platform_reply *reply, platform_receipt *receipt,
                  cubby_wait wait, cubby_error *error) {
    web_request request = {"PUT",
                           MATRIX_ROOM "/redact/%/remove-%",
                           {reply->chat.id, reply->replaces, reply->key},
                           cubby_object(),
                           .retry_after_ms = &receipt->retry_after_ms};
    return web_call_take(user, request, NULL, wait, error);
}

void matrix_show_typing(void *user, const chat_name *chat, bool typing, cubby_wait wait) {
    const char *bot_id;
    cubby_error error;
    wait = cubby_wait_within(wait, TYPING_CALL_MS);
    if (matrix_identify(user, &bot_id, wait, &error) == 0) {
        cubby_value *state = CUBBY_OBJECT_OF({"typing", cubby_bool(typing)},
                                             {"timeout", typing ? cubby_int(TYPING_MS) : NULL});
        web_request request = {"PUT", MATRIX_ROOM "/typing/%", {chat->id, bot_id}, state};
        web_call_take(user, request, NULL, wait, &error);
    }
}

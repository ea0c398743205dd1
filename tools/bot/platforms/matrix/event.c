/* Anybody can send any JSON as an event's content, and the homeserver passes it on unread. */
#include "tools/bot/platforms/matrix/event.h"

#include <string.h>

const char *matrix_event_id(const cubby_value *relation) {
    const char *id = cubby_get_string(relation, "event_id", "");
    return id[0] == '$' ? id : NULL;
}

const char *matrix_thread_of(const cubby_value *content) {
    const cubby_value *relation = cubby_get(content, "m.relates_to");
    return event_has(relation, "rel_type", "m.thread") ? matrix_event_id(relation) : NULL;
}

/* Older clients begin a reply with a quote of what it replies to. */
static cubby_text without_quote(cubby_text body) {
    bool quotes = cubby_text_starts_with(body, "> <@") || cubby_text_starts_with(body, "> * <@");
    while (quotes && cubby_text_starts_with(body, ">")) {
        const char *end = memchr(body.data, '\n', body.size);
        size_t line = end ? (size_t)(end - body.data) + 1 : body.size;
        body = (cubby_text){body.data + line, body.size - line};
    }
    return body;
}

/* An encrypted file, as when one is forwarded from another room, has no `url`. */
static cubby_value *attachment_of(const cubby_value *content) {
    const char *url = cubby_get_string(content, "url", NULL);
    const char *name = cubby_get_string(content, "filename", "");
    name = *name ? name : cubby_get_string(content, "body", "");
    cubby_value *file = incoming_file_take(cubby_string(*name ? name : "file"),
                                           cubby_as_int(cubby_get_path(content, "info.size"), 0),
                                           url ? cubby_string(url) : NULL);
    if (cubby_get(content, "org.matrix.msc3245.voice") || cubby_get(content, "m.voice")) {
        cubby_object_set_take(file, "voice", cubby_bool(true));
    }
    return file;
}

/* Of an edit, or of the last edit that the homeserver has put in a message. */
static const cubby_value *last_content(const cubby_value *event, bool is_edit) {
    const cubby_value *edit =
        is_edit ? event
                : cubby_get(cubby_get(cubby_get(event, "unsigned"), "m.relations"), "m.replace");
    const cubby_value *edited = cubby_get(cubby_get(edit, "content"), "m.new_content");
    return is_edit || (cubby_value_is(edited, CUBBY_OBJECT) &&
                       cubby_value_equals(cubby_get(edit, "sender"), cubby_get(event, "sender")))
               ? edited
               : cubby_get(event, "content");
}

static cubby_value *read_content(const cubby_value *content, bool may_quote,
                                 const cubby_value *members, const char *bot_id) {
    cubby_text type = cubby_get_text(content, "msgtype"), body = cubby_get_text(content, "body");
    bool is_file = cubby_text_equals(type, "m.file") || cubby_text_equals(type, "m.image") ||
                   cubby_text_equals(type, "m.audio") || cubby_text_equals(type, "m.video");
    cubby_value *file = is_file ? attachment_of(content) : NULL;
    if (file && cubby_text_equals(body, cubby_get_string(file, "name", ""))) {
        body.size = 0;
    }
    return event_with_take(
        matrix_mentions_read(content, may_quote ? without_quote(body) : body, members, bot_id),
        CUBBY_OBJECT_OF({"attachments", file ? CUBBY_ARRAY_OF(file) : NULL}));
}

cubby_value *matrix_message_read(const cubby_value *event, const cubby_value *members,
                                 const char *bot_id) {
    const cubby_value *first = cubby_get(event, "content");
    const cubby_value *relation = cubby_get(first, "m.relates_to");
    const char *id = matrix_event_id(event), *sender = cubby_get_string(event, "sender", NULL);
    const char *deleted =
        cubby_get_string(event, "redacts", cubby_get_string(first, "redacts", NULL));
    if (deleted && event_has(event, "type", "m.room.redaction")) {
        return CUBBY_OBJECT_OF({"deletes", cubby_string(deleted)});
    }
    const char *edited =
        event_has(relation, "rel_type", "m.replace") ? matrix_event_id(relation) : NULL;
    const cubby_value *content = last_content(event, edited);
    bool is_absurd = events_was_cut(first);
    if (!id || !sender || !event_has(event, "type", "m.room.message") ||
        (cubby_get_text(content, "msgtype").size == 0 && !is_absurd)) {
        return NULL;
    }
    const char *thread = matrix_thread_of(first);
    const char *parent = matrix_event_id(cubby_get(relation, "m.in_reply_to"));
    bool is_reply = parent && !(thread && cubby_get_bool(relation, "is_falling_back", false));
    bool from_bot = event_has(content, "msgtype", "m.notice") ||
                    cubby_get(first, MATRIX_KEY_FIELD) || strcmp(sender, bot_id) == 0;
    return event_with_take(
        read_content(content, parent, members, bot_id),
        CUBBY_OBJECT_OF({"id", cubby_string(id)}, {"sender", cubby_string(sender)},
                        {"sender_name", cubby_string_text(matrix_name_of(members, sender))},
                        {"sent_at_ms", cubby_int(cubby_get_int(event, "origin_server_ts", 0))},
                        {"thread", cubby_string(thread)}, {"edits", cubby_string(edited)},
                        {"reply_to", cubby_string(is_reply ? parent : NULL)},
                        {"unreadable", cubby_string(is_absurd ? INCOMING_ABSURD : NULL)},
                        {"from_bot", cubby_bool(from_bot)}));
}

/* Anybody can send any JSON as an event's content, and the homeserver passes it on unread. */
#include "tools/bot/platforms/matrix/event.h"

#include <cubby/encoding.h>
#include <string.h>

enum {
    MAX_PART_DEPTH = 32,
    MAX_PART_VALUES = 5000,
};

int matrix_json_parse(cubby_buffer *json, int event_depth, cubby_value **value,
                      cubby_error *error) {
    size_t start = 0, values = 0;
    bool in_string = false, is_absurd = false;
    int64_t depth = -event_depth;
    for (size_t i = 0; i < json->size; i++) {
        char c = json->data[i];
        if (in_string) {
            in_string = c != '"';
            i += c == '\\';
        } else if (c == '"') {
            in_string = true;
        } else if (c == ',' || c == '{' || c == '[') {
            if (c != ',' && ++depth == 1) {
                start = i + 1, values = 0, is_absurd = false;
            }
            is_absurd |= ++values > MAX_PART_VALUES || depth > MAX_PART_DEPTH;
        } else if ((c == '}' || c == ']') && depth-- == 1 && is_absurd) {
            memset(json->data + start, ' ', i - start);
        }
    }
    return cubby_json_parse(cubby_buffer_text(json), value, error);
}

const char *matrix_event_id(const cubby_value *relation) {
    const char *id = cubby_get_string(relation, "event_id", "");
    return id[0] == '$' ? id : NULL;
}

const char *matrix_thread_of(const cubby_value *content) {
    const cubby_value *relation = cubby_get(content, "m.relates_to");
    return cubby_text_equals(cubby_get_text(relation, "rel_type"), "m.thread")
               ? matrix_event_id(relation)
               : NULL;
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
    int64_t size = cubby_as_int(cubby_get_path(content, "info.size"), -1);
    return CUBBY_OBJECT_OF({"name", cubby_string(*name ? name : "file")},
                           {"size", url && size >= 0 ? cubby_int(size) : NULL},
                           {"remote", url ? cubby_string(url) : NULL});
}

static const cubby_value *last_content(const cubby_value *event) {
    const cubby_value *edit =
        cubby_get(cubby_get(cubby_get(event, "unsigned"), "m.relations"), "m.replace");
    const cubby_value *edited = cubby_get(cubby_get(edit, "content"), "m.new_content");
    return edited && cubby_value_equals(cubby_get(edit, "sender"), cubby_get(event, "sender"))
               ? edited
               : cubby_get(event, "content");
}

cubby_value *matrix_message_read(const cubby_value *event, const cubby_value *members,
                                 const char *bot_id) {
    const cubby_value *first = cubby_get(event, "content"), *content = last_content(event);
    const cubby_value *relation = cubby_get(first, "m.relates_to");
    const char *id = matrix_event_id(event), *sender = cubby_get_string(event, "sender", NULL);
    cubby_text type = cubby_get_text(content, "msgtype"), body = cubby_get_text(content, "body");
    if (!id || !sender || type.size == 0 ||
        !cubby_text_equals(cubby_get_text(event, "type"), "m.room.message") ||
        cubby_text_equals(cubby_get_text(relation, "rel_type"), "m.replace")) {
        return NULL;
    }
    const char *thread = matrix_thread_of(first);
    const char *parent = matrix_event_id(cubby_get(relation, "m.in_reply_to"));
    bool is_reply = parent && !(thread && cubby_get_bool(relation, "is_falling_back", false));
    bool is_file = cubby_text_equals(type, "m.file") || cubby_text_equals(type, "m.image") ||
                   cubby_text_equals(type, "m.audio") || cubby_text_equals(type, "m.video");
    cubby_value *file = is_file ? attachment_of(content) : NULL;
    if (file && cubby_text_equals(body, cubby_get_string(file, "name", ""))) {
        body.size = 0;
    }
    cubby_value *message =
        matrix_mentions_read(content, parent ? without_quote(body) : body, members, bot_id);
    bool from_bot = cubby_text_equals(type, "m.notice") || cubby_get(first, MATRIX_KEY_FIELD) ||
                    strcmp(sender, bot_id) == 0;
    CUBBY_AUTO_VALUE cubby_value *rest = CUBBY_OBJECT_OF(
        {"id", cubby_string(id)}, {"sender", cubby_string(sender)},
        {"sender_name", cubby_string_text(matrix_name_of(members, sender))},
        {"attachments", file ? CUBBY_ARRAY_OF(file) : NULL}, {"thread", cubby_string(thread)},
        {"reply_to", is_reply ? cubby_string(parent) : NULL}, {"from_bot", cubby_bool(from_bot)});
    cubby_object_merge(message, rest);
    return message;
}

/* Reading earlier messages, and the files in them. */
#include "tools/bot/platforms/onebot/account.h"
#include "tools/http/url.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_FORWARD_BYTES ((size_t)8 << 20)

static int call_take(onebot_account *self, const char *action, cubby_value *params, cubby_wait wait,
                     cubby_value **data, cubby_error *error) {
    return onebot_call_take(self, action, params, ONEBOT_CALL_MS, wait, data, error);
}

int onebot_history(onebot_account *self, const chat_name *chat, const char *from, int64_t count,
                   cubby_wait wait, cubby_value **history, cubby_error *error) {
    cubby_value *params =
        CUBBY_OBJECT_OF(onebot_chat_member(chat), {"message_seq", from ? cubby_string(from) : NULL},
                        {"count", cubby_int(count)}, {"disable_get_url", cubby_bool(true)},
                        {"parse_mult_msg", cubby_bool(false)});
    return call_take(self, chat->group ? "get_group_msg_history" : "get_friend_msg_history", params,
                     wait, history, error);
}

static int get_message(onebot_account *self, int64_t id, cubby_wait wait, cubby_value **message,
                       cubby_error *error) {
    return call_take(self, "get_msg", CUBBY_OBJECT_OF({"message_id", cubby_int(id)}), wait, message,
                     error);
}

/* NapCat does not say to whom the bot wrote a private message. That person's history does. */
static bool was_sent_to(onebot_account *self, const chat_name *chat, const char *id,
                        const cubby_value *message, cubby_wait wait) {
    CUBBY_AUTO_VALUE cubby_value *history = NULL;
    return !chat->group &&
           cubby_value_equals(cubby_get(message, "user_id"), cubby_get(message, "self_id")) &&
           onebot_history(self, chat, id, 1, wait, &history, NULL) == 0 &&
           cubby_value_equals(cubby_get(cubby_at(cubby_get(history, "messages"), 0), "message_id"),
                              cubby_get(message, "message_id"));
}

/* NapCat has one table of ids for all chats, so what it finds may be another chat's. */
int onebot_look_up(void *user, const chat_name *chat, const char *id, cubby_value **message,
                   cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *found = NULL;
    CUBBY_TRY(get_message(user, strtoll(id, NULL, 10), wait, &found, error));
    CUBBY_AUTO_VALUE cubby_value *read =
        onebot_message_read(found, onebot_number(cubby_get(found, "self_id")));
    if (!read || cubby_get_bool(read, "group", false) != chat->group ||
        !(event_has(read, "chat", chat->id) || was_sent_to(user, chat, id, found, wait))) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "that message is not in this chat");
    }
    *message = CUBBY_MOVE(read);
    return 0;
}

/* A question about one member fails alike for one who has left and for any other cause. */
bool onebot_has_left(void *user, const chat_name *group, const char *person, cubby_wait wait) {
    CUBBY_AUTO_VALUE cubby_value *members = NULL;
    cubby_error error;
    bool is_missing =
        call_take(user, "get_group_member_list", CUBBY_OBJECT_OF(onebot_chat_member(group)), wait,
                  &members, &error) == 0 &&
        cubby_at(members, 0);
    for (size_t i = 0; is_missing && i < cubby_count(members); i++) {
        is_missing =
            onebot_number(cubby_get(cubby_at(members, i), "user_id")) != strtoll(person, NULL, 10);
    }
    return is_missing;
}

static int fetch_forward(onebot_account *self, const cubby_value *remote, platform_sink *sink,
                         void *sink_user, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *data = NULL;
    cubby_value *params = CUBBY_OBJECT_OF({"id", cubby_value_ref(cubby_get(remote, "file_id"))});
    CUBBY_TRY(call_take(self, "get_forward_msg", params, wait, &data, error));
    CUBBY_AUTO_BUFFER cubby_buffer lines = cubby_buffer_init(MAX_FORWARD_BYTES);
    const cubby_value *messages = cubby_get(data, "messages");
    for (size_t i = 0; i < cubby_count(messages); i++) {
        const cubby_value *message = cubby_at(messages, i);
        CUBBY_AUTO_VALUE cubby_value *read = onebot_content_read(message, 0);
        cubby_buffer_printf(&lines, "%s: %s",
                            cubby_get_string(cubby_get(message, "sender"), "nickname", ""),
                            cubby_get_text(read, "text").data);
        const cubby_value *files = cubby_get(read, "attachments");
        for (size_t at = 0; at < cubby_count(files); at++) {
            cubby_buffer_printf(&lines, "[%s]", cubby_get_string(cubby_at(files, at), "name", ""));
        }
        cubby_buffer_append_string(&lines, "\n");
    }
    CUBBY_TRY(cubby_buffer_check(&lines, "the forwarded messages", error));
    return sink(sink_user, cubby_buffer_text(&lines), error);
}

/* QQ records in SILK, which speech servers do not read. NapCat converts it. */
static int fetch_mp3(onebot_account *self, const cubby_value *remote, platform_sink *sink,
                     void *sink_user, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *data = NULL;
    cubby_value *params = CUBBY_OBJECT_OF({"file", cubby_value_ref(cubby_get(remote, "file"))},
                                          {"out_format", cubby_string("mp3")});
    CUBBY_TRY(call_take(self, "get_record", params, wait, &data, error));
    CUBBY_AUTO_BUFFER cubby_buffer sound = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(cubby_base64_decode(&sound, cubby_get_text(data, "base64"), error));
    return sink(sink_user, cubby_buffer_text(&sound), error);
}

/* Links expire. NapCat makes a new one for a file by its id, and for the rest as it reads their
 * message again. Gives {url}, or NULL. */
static int renew(onebot_account *self, const cubby_value *remote, cubby_wait wait,
                 cubby_value **renewed, cubby_error *error) {
    const char *group = cubby_get_string(remote, "group", NULL);
    if (event_has(remote, "type", "file")) {
        cubby_value *params =
            CUBBY_OBJECT_OF({"group_id", group ? cubby_string(group) : NULL},
                            {"file_id", cubby_value_ref(cubby_get(remote, "file_id"))});
        return call_take(self, group ? "get_group_file_url" : "get_private_file_url", params, wait,
                         renewed, error);
    }
    CUBBY_AUTO_VALUE cubby_value *message = NULL;
    CUBBY_TRY(get_message(self, cubby_get_int(remote, "message", 0), wait, &message, error));
    CUBBY_AUTO_VALUE cubby_value *read = onebot_content_read(message, 0);
    const cubby_value *files = cubby_get(read, "attachments");
    for (size_t i = 0; i < cubby_count(files) && !*renewed; i++) {
        const cubby_value *other = cubby_get(cubby_at(files, i), "remote");
        if (cubby_value_equals(cubby_get(other, "file"), cubby_get(remote, "file")) &&
            cubby_value_equals(cubby_get(other, "group"), cubby_get(remote, "group"))) {
            *renewed = cubby_value_ref(other);
        }
    }
    return 0;
}

/* Files come from QQ's servers, so no request has the token. */
int onebot_fetch(void *user, const cubby_value *remote, platform_sink *sink, void *sink_user,
                 cubby_wait wait, cubby_error *error) {
    onebot_account *self = user;
    if (event_has(remote, "type", "forward")) {
        return fetch_forward(self, remote, sink, sink_user, wait, error);
    }
    if (event_has(remote, "type", "mp3")) {
        return fetch_mp3(self, remote, sink, sink_user, wait, error);
    }
    CUBBY_AUTO_VALUE cubby_value *renewed = NULL;
    int code = renew(self, remote, wait, &renewed, error);
    const char *url = cubby_get_string(renewed, "url", cubby_get_string(remote, "url", ""));
    if (!http_url_parse(url, &(http_url){0})) {
        CUBBY_TRY(code == CUBBY_INVALID ? 0 : code);
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "NapCat gave no link to it; its packetBackend may not be running");
    }
    return web_download(&self->api, url, sink, sink_user, wait, error);
}

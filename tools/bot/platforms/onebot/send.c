/* Replies. They are always lists of segments, since NapCat would obey the CQ codes in a string. */
#include "tools/bot/platforms/onebot/account.h"
#include "tools/bot/platforms/onebot/frames.h"

#include <cubby/encoding.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define CHUNK_BYTES ((int64_t)96 << 10)
#define MAX_PICTURE_BYTES ((int64_t)20 << 20)
#define SLOWEST_BYTES_PER_MS 256 /* From NapCat to QQ. */
#define HISTORY_COUNT 100
#define IS_TYPING 1

static cubby_value *segment_take(const char *type, cubby_value *data) {
    return CUBBY_OBJECT_OF({"type", cubby_string(type)}, {"data", data});
}

/* As QQ's own app replies. NapCat drops a quote that it has forgotten, but not the mention. */
static cubby_value *text_segments(const platform_reply *reply) {
    cubby_value *segments = cubby_array();
    bool addressed = reply->chat.group && !reply->quiet;
    int64_t quoted = addressed && reply->reply_to ? strtoll(reply->reply_to, NULL, 10) : 0;
    int64_t asker = addressed && reply->asker ? strtoll(reply->asker, NULL, 10) : 0;
    if (quoted) {
        cubby_value *data = CUBBY_OBJECT_OF({"id", cubby_string_printf("%" PRId64, quoted)});
        cubby_array_push_take(segments, segment_take("reply", data));
    }
    if (asker) {
        cubby_value *data = CUBBY_OBJECT_OF({"qq", cubby_string_printf("%" PRId64, asker)});
        cubby_array_push_take(segments, segment_take("at", data));
        cubby_array_push_take(segments,
                              segment_take("text", CUBBY_OBJECT_OF({"text", cubby_string(" ")})));
    }
    cubby_array_push_take(
        segments, segment_take("text", CUBBY_OBJECT_OF({"text", cubby_string_text(reply->text)})));
    return segments;
}

static int64_t time_for(const platform_reply *reply) {
    return ONEBOT_CALL_MS + reply->file.size / SLOWEST_BYTES_PER_MS;
}

/* QQ keeps a send that it refused in the history, where it looks like any other. So it is noted. */
static int send_take(onebot_account *self, const platform_reply *reply, cubby_value *segments,
                     cubby_wait wait, int64_t *id, cubby_error *error) {
    const chat_name *chat = &reply->chat;
    cubby_value *params = CUBBY_OBJECT_OF(onebot_chat_member(chat), {"message", segments},
                                          {"timeout", cubby_int(time_for(reply))});
    CUBBY_AUTO_VALUE cubby_value *data = NULL;
    int code = onebot_call_take(&self->link, chat->group ? "send_group_msg" : "send_private_msg",
                                params, time_for(reply) + ONEBOT_CALL_MS, wait, &data, error);
    *id = onebot_number(cubby_get(data, "message_id"));
    if (code == 0 || code == CUBBY_UNAVAILABLE || code == CUBBY_INVALID) {
        onebot_sent_add(&self->sent, reply->key, *id);
    }
    return code;
}

/* Gives {file_path} on NapCat's machine. NapCat makes up the name there: it would take ours as a
 * path, in one folder for all chats. */
static int upload(onebot_account *self, const platform_reply *reply, cubby_wait wait,
                  cubby_value **uploaded, cubby_error *error) {
    char stream[CUBBY_UUID_SIZE];
    cubby_random_uuid(stream);
    int64_t count = howmany(reply->file.size, CHUNK_BYTES);
    for (int64_t index = 0; index < count; index++) {
        size_t size = (size_t)MIN(CHUNK_BYTES, reply->file.size - index * CHUNK_BYTES);
        CUBBY_AUTO_BUFFER cubby_buffer chunk = cubby_buffer_init(size);
        char *room = cubby_buffer_extend(&chunk, size);
        if (!room || pread(reply->file.fd, room, size, index * CHUNK_BYTES) != (ssize_t)size) {
            return cubby_fail(error, CUBBY_SYSTEM, "cannot read its copy in the state folder");
        }
        cubby_value *params = CUBBY_OBJECT_OF(
            {"stream_id", cubby_string(stream)}, {"chunk_index", cubby_int(index)},
            {"total_chunks", cubby_int(count)}, {"chunk_data", cubby_bytes_take(&chunk)},
            {"file_retention", cubby_int(4 * time_for(reply))});
        CUBBY_TRY(onebot_call_take(&self->link, "upload_file_stream", params, ONEBOT_CALL_MS, wait,
                                   NULL, error));
    }
    cubby_value *params =
        CUBBY_OBJECT_OF({"stream_id", cubby_string(stream)}, {"is_complete", cubby_bool(true)});
    return onebot_call_take(&self->link, "upload_file_stream", params, time_for(reply), wait,
                            uploaded, error);
}

static bool is_picture(const platform_reply *reply) {
    return strcmp(reply->file.type, "Image") == 0 && reply->file.size <= MAX_PICTURE_BYTES;
}

/* NapCat sends a picture as QQ's "original", so it stays whole. QQ renames it. */
static int send_file(onebot_account *self, const platform_reply *reply, cubby_wait wait,
                     int64_t *id, cubby_error *error) {
    if (reply->file.size == 0) {
        return cubby_fail(error, CUBBY_INVALID, "it is empty, and QQ takes no empty file");
    }
    CUBBY_AUTO_VALUE cubby_value *uploaded = NULL;
    CUBBY_TRY(upload(self, reply, wait, &uploaded, error));
    int code = CUBBY_INVALID;
    for (int picture = is_picture(reply); picture >= 0 && code == CUBBY_INVALID; picture--) {
        cubby_value *data =
            CUBBY_OBJECT_OF({"file", cubby_value_ref(cubby_get(uploaded, "file_path"))},
                            {picture ? "summary" : "name", cubby_string(reply->file.name)});
        code =
            send_take(self, reply, CUBBY_ARRAY_OF(segment_take(picture ? "image" : "file", data)),
                      wait, id, error);
    }
    return code;
}

static bool shows(const cubby_value *message, const platform_reply *reply) {
    CUBBY_AUTO_VALUE cubby_value *theirs = onebot_content_read(message, 0);
    if (reply->kind == REPLY_FILE) {
        const cubby_value *file = cubby_at(cubby_get(theirs, "attachments"), 0);
        return cubby_get_int(file, "size", -1) == reply->file.size &&
               (cubby_text_equals(cubby_get_text(file, "name"), reply->file.name) ||
                cubby_text_equals(cubby_as_text(cubby_get_path(file, "remote.type")), "image"));
    }
    CUBBY_AUTO_VALUE cubby_value *written = CUBBY_OBJECT_OF({"message", text_segments(reply)});
    CUBBY_AUTO_VALUE cubby_value *ours = onebot_content_read(written, 0);
    return cubby_value_equals(cubby_get(ours, "text"), cubby_get(theirs, "text"));
}

/* Leaves `id` 0 unless an earlier try has arrived. A chat's replies go in order, so that try is
 * newer than any send that is known. Where there is doubt, a double is better than a loss. */
static int find_earlier(onebot_account *self, const platform_reply *reply, cubby_wait wait,
                        int64_t *id, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *history = NULL;
    int code = onebot_history(self, &reply->chat, NULL, HISTORY_COUNT, wait, &history, error);
    CUBBY_TRY(onebot_answered(code) ? 0 : code);
    /* Only now, since the notes are loaded before the connection is made. */
    int64_t noted = onebot_sent_id(&self->sent, reply->key);
    if (noted != -1) {
        *id = noted;
        return 0;
    }
    int64_t since = MAX(reply->made_at_ms / 1000, onebot_sent_since(&self->sent));
    const cubby_value *messages = cubby_get(history, "messages");
    for (size_t i = cubby_count(messages); i-- > 0;) {
        const cubby_value *message = cubby_at(messages, i);
        int64_t found = onebot_number(cubby_get(message, "message_id"));
        if (onebot_sent_has(&self->sent, found) || cubby_get_int(message, "time", 0) < since) {
            break;
        }
        if (cubby_value_equals(cubby_get(message, "user_id"), cubby_get(message, "self_id")) &&
            shows(message, reply)) {
            onebot_sent_add(&self->sent, reply->key, *id = found);
            break;
        }
    }
    return 0;
}

int onebot_send(void *user, const platform_reply *reply, platform_receipt *receipt, cubby_wait wait,
                cubby_error *error) {
    int64_t id = 0;
    if (reply->repeated) {
        CUBBY_TRY(find_earlier(user, reply, wait, &id, error));
    }
    if (!id) {
        CUBBY_TRY(reply->kind == REPLY_FILE
                      ? send_file(user, reply, wait, &id, error)
                      : send_take(user, reply, text_segments(reply), wait, &id, error));
    }
    snprintf(receipt->message_id, sizeof receipt->message_id, "%" PRId64, id);
    return 0;
}

/* QQ shows it only in a private chat, and takes it away by itself. */
void onebot_show_typing(void *user, const chat_name *chat, bool typing, cubby_wait wait) {
    (void)wait;
    if (typing && !chat->group) {
        onebot_post_take(
            &((onebot_account *)user)->link, "set_input_status",
            CUBBY_OBJECT_OF(onebot_chat_member(chat), {"event_type", cubby_int(IS_TYPING)}), NULL);
    }
}

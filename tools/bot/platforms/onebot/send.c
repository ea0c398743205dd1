/* Replies. They are always lists of segments, since NapCat would obey the CQ codes in a string. */
#include "tools/bot/platforms/onebot/account.h"

#include <cubby/encoding.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define CHUNK_BYTES ((int64_t)96 << 10)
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
        cubby_value *data = CUBBY_OBJECT_OF({"id", event_id_of(quoted)});
        cubby_array_push_take(segments, segment_take("reply", data));
    }
    if (asker) {
        cubby_value *data = CUBBY_OBJECT_OF({"qq", event_id_of(asker)});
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

static void note_sent(onebot_account *self, const platform_reply *reply, int64_t id) {
    recent_set_take(&self->sent, reply->chat.id,
                    CUBBY_OBJECT_OF({"key", cubby_string(reply->key)}, {"id", cubby_int(id)}));
}

/* QQ keeps a send that failed in the history, where it looks like any other. So it is noted. */
static int send_take(onebot_account *self, const platform_reply *reply, cubby_value *segments,
                     cubby_wait wait, int64_t *id, cubby_error *error) {
    const chat_name *chat = &reply->chat;
    cubby_value *params = CUBBY_OBJECT_OF(onebot_chat_member(chat), {"message", segments},
                                          {"timeout", cubby_int(time_for(reply))});
    CUBBY_AUTO_VALUE cubby_value *data = NULL;
    int code = onebot_call_take(self, chat->group ? "send_group_msg" : "send_private_msg", params,
                                time_for(reply) + ONEBOT_CALL_MS, wait, &data, error);
    *id = onebot_number(cubby_get(data, "message_id"));
    if (data) {
        note_sent(self, reply, code == 0 ? *id : 0);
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
        CUBBY_TRY(onebot_call_take(self, "upload_file_stream", params, ONEBOT_CALL_MS, wait, NULL,
                                   error));
    }
    cubby_value *params =
        CUBBY_OBJECT_OF({"stream_id", cubby_string(stream)}, {"is_complete", cubby_bool(true)});
    return onebot_call_take(self, "upload_file_stream", params, time_for(reply), wait, uploaded,
                            error);
}

/* NapCat sends a picture as QQ's "original", so it stays whole. QQ renames it. */
static int send_file(onebot_account *self, const platform_reply *reply, cubby_wait wait,
                     int64_t *id, cubby_error *error) {
    if (reply->file.size == 0) {
        return cubby_fail(error, CUBBY_INVALID, "it is empty, and QQ takes no empty file");
    }
    CUBBY_AUTO_VALUE cubby_value *uploaded = NULL;
    CUBBY_TRY(upload(self, reply, wait, &uploaded, error));
    bool is_picture = strcmp(reply->file.type, "Image") == 0;
    cubby_value *data =
        CUBBY_OBJECT_OF({"file", cubby_value_ref(cubby_get(uploaded, "file_path"))},
                        {is_picture ? "summary" : "name", cubby_string(reply->file.name)});
    return send_take(self, reply, CUBBY_ARRAY_OF(segment_take(is_picture ? "image" : "file", data)),
                     wait, id, error);
}

static bool shows(const cubby_value *message, const platform_reply *reply) {
    CUBBY_AUTO_VALUE cubby_value *theirs = onebot_content_read(message, 0);
    if (reply->kind == REPLY_FILE) {
        const cubby_value *file = cubby_at(cubby_get(theirs, "attachments"), 0);
        return cubby_get_int(file, "size", -1) == reply->file.size &&
               (event_has(file, "name", reply->file.name) ||
                event_has(file, "remote.type", "image"));
    }
    CUBBY_AUTO_VALUE cubby_value *written = CUBBY_OBJECT_OF({"message", text_segments(reply)});
    CUBBY_AUTO_VALUE cubby_value *ours = onebot_content_read(written, 0);
    return cubby_value_equals(cubby_get(ours, "text"), cubby_get(theirs, "text"));
}

/* Leaves `id` 0 unless an earlier try has arrived. A chat's replies go in order, so that try is
 * newer than its last send that is known. Where there is doubt, a double is better than a loss: so
 * the history is not believed after a send that NapCat called failed or unknown. */
static int find_earlier(onebot_account *self, const platform_reply *reply, cubby_wait wait,
                        int64_t *id, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *history = NULL;
    int code = onebot_history(self, &reply->chat, NULL, HISTORY_COUNT, wait, &history, error);
    CUBBY_TRY(history ? 0 : code);
    /* Only now, since the notes are loaded before the connection is made. */
    bool is_forgotten;
    CUBBY_AUTO_VALUE cubby_value *last = recent_get(&self->sent, reply->chat.id, &is_forgotten);
    int64_t last_id = cubby_get_int(last, "id", 0);
    if (is_forgotten || (last && !last_id) || event_has(last, "key", reply->key)) {
        *id = last_id;
        return 0;
    }
    const cubby_value *messages = cubby_get(history, "messages");
    for (size_t i = cubby_count(messages); i-- > 0;) {
        const cubby_value *message = cubby_at(messages, i);
        int64_t found = onebot_number(cubby_get(message, "message_id"));
        if (found == last_id || cubby_get_int(message, "time", 0) < reply->made_at_ms / 1000) {
            break;
        }
        if (cubby_value_equals(cubby_get(message, "user_id"), cubby_get(message, "self_id")) &&
            shows(message, reply)) {
            note_sent(self, reply, *id = found);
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
            user, "set_input_status",
            CUBBY_OBJECT_OF(onebot_chat_member(chat), {"event_type", cubby_int(IS_TYPING)}));
    }
}

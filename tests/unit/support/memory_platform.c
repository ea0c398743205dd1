/* It drops a second send with one key, as Matrix does. */
#include "tests/unit/support/memory_platform.h"

#include "sdk/core/file.h"

#include <stdio.h>
#include <string.h>

static void log_take(memory_account *self, const char *call, const char *chat, cubby_value *entry) {
    cubby_object_set_take(entry, "call", cubby_string(call));
    cubby_object_set_take(entry, "chat", cubby_string(chat));
    CUBBY_LOCK(&self->lock);
    cubby_array_push_take(self->log, entry);
}

static void log_text(memory_account *self, const char *call, const char *chat, const char *text) {
    log_take(self, call, chat, CUBBY_OBJECT_OF({"text", cubby_string(text)}));
}

void memory_set_outage(memory_account *self, outage outage) {
    CUBBY_LOCK(&self->lock);
    self->outage = outage;
}

static outage outage_of(memory_account *self, const platform_reply *reply) {
    CUBBY_LOCK(&self->lock);
    bool applies = self->outage.chat && strcmp(self->outage.chat, reply->chat.id) == 0 &&
                   (!self->outage.only_files || reply->kind == REPLY_FILE) &&
                   (!self->outage.only || self->outage.only(reply));
    return applies ? self->outage : (outage){0};
}

cubby_value *memory_calls(memory_account *self, const char *call, const char *chat) {
    CUBBY_LOCK(&self->lock);
    cubby_value *found = cubby_array();
    for (size_t i = 0; i < cubby_count(self->log); i++) {
        const cubby_value *entry = cubby_at(self->log, i);
        if (cubby_text_equals(cubby_get_text(entry, "call"), call) &&
            (!chat || cubby_text_equals(cubby_get_text(entry, "chat"), chat))) {
            cubby_array_push_take(found, cubby_value_ref(entry));
        }
    }
    return found;
}

size_t memory_count(memory_account *self, const char *call, const char *chat) {
    CUBBY_AUTO_VALUE cubby_value *found = memory_calls(self, call, chat);
    return cubby_count(found);
}

const char *memory_said(memory_account *self, const char *chat) {
    static char said[1 << 16];
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(sizeof said);
    CUBBY_AUTO_VALUE cubby_value *keys = cubby_object();
    CUBBY_LOCK(&self->lock);
    for (size_t i = 0; i < cubby_count(self->log); i++) {
        const cubby_value *entry = cubby_at(self->log, i);
        const char *key = cubby_get_string(entry, "key", NULL);
        if (key && !cubby_get(keys, key) && !cubby_get_bool(entry, "draft", false) &&
            cubby_text_equals(cubby_get_text(entry, "chat"), chat) &&
            !cubby_text_equals(cubby_get_text(entry, "call"), "failed")) {
            cubby_buffer_printf(&text, "%s%s", cubby_count(keys) ? "|" : "",
                                cubby_get_string(entry, "text", ""));
            cubby_object_set_take(keys, key, cubby_bool(true));
        }
    }
    snprintf(said, sizeof said, "%s", cubby_buffer_text(&text).data);
    return said;
}

static void log_reply(memory_account *self, const char *call, const platform_reply *reply) {
    cubby_buffer text = cubby_buffer_init(2 * MEMORY_MAX_FILE_BYTES);
    cubby_buffer_append_text(&text, reply->text);
    if (reply->kind == REPLY_FILE) {
        cubby_buffer_printf(&text, "%s:", reply->file.name);
        fd_read_all(reply->file.fd, &text, cubby_wait_forever(), "a file", NULL);
    }
    log_take(self, call, reply->chat.id,
             CUBBY_OBJECT_OF(
                 {"thread", cubby_string(reply->chat.thread)}, {"kind", cubby_int(reply->kind)},
                 {"key", cubby_string(reply->key)}, {"repeated", cubby_bool(reply->repeated)},
                 {"asker", cubby_string(reply->asker)}, {"reply_to", cubby_string(reply->reply_to)},
                 {"replaces", cubby_string(reply->replaces)}, {"text", cubby_string_take(&text)},
                 {"markup", cubby_value_ref(reply->markup)}, {"draft", cubby_bool(reply->draft)},
                 {"quiet", cubby_bool(reply->quiet)}, {"at_ms", cubby_int(cubby_now_ms())}));
}

static int take_reply(memory_account *self, const char *call, const platform_reply *reply,
                      platform_receipt *receipt, cubby_wait wait, cubby_error *error) {
    outage met = outage_of(self, reply);
    log_reply(self, !met.chat || met.arrives ? call : "failed", reply);
    while (outage_of(self, reply).hangs) {
        CUBBY_TRY(cubby_wait_sleep(wait, 5, "the platform", error));
    }
    receipt->retry_after_ms = met.retry_after_ms;
    return met.chat ? cubby_fail(error, met.code, "the platform refused") : 0;
}

static int send_reply(void *user, const platform_reply *reply, platform_receipt *receipt,
                      cubby_wait wait, cubby_error *error) {
    return take_reply(user, "send", reply, receipt, wait, error);
}

/* Only the chat "editable" has drafts. */
static int edit_reply(void *user, const platform_reply *reply, platform_receipt *receipt,
                      cubby_wait wait, cubby_error *error) {
    if (strcmp(reply->chat.id, "editable") != 0) {
        return 0;
    }
    snprintf(receipt->message_id, sizeof receipt->message_id, "%s", reply->replaces ?: "draft-1");
    return take_reply(user, reply->draft ? "draft" : "edit", reply, receipt, wait, error);
}

static int remove_reply(void *user, const platform_reply *reply, platform_receipt *receipt,
                        cubby_wait wait, cubby_error *error) {
    platform_reply keyless = *reply;
    keyless.key = NULL;
    return take_reply(user, "remove", &keyless, receipt, wait, error);
}

static void show_typing(void *user, const chat_name *chat, bool typing, cubby_wait wait) {
    (void)wait;
    log_text(user, "typing", chat->id, typing ? "on" : "off");
}

static int fetch_file(void *user, const cubby_value *remote, platform_sink *sink, void *sink_user,
                      cubby_wait wait, cubby_error *error) {
    memory_account *self = user;
    (void)wait;
    log_take(self, "fetch", NULL, CUBBY_OBJECT_OF({"text", cubby_value_ref(remote)}));
    if ((int)memory_count(self, "fetch", NULL) <= self->fetch_failures) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "the platform refused");
    }
    char piece[1000];
    memset(piece, 'x', sizeof piece);
    for (int64_t left = cubby_as_int(remote, 0); left > 0; left -= (int64_t)sizeof piece) {
        CUBBY_TRY(sink(sink_user, (cubby_text){piece, sizeof piece}, error));
    }
    return 0;
}

/* The first connection is lost before its first message is acknowledged. A later one gives the
 * cursor's own message again. */
static int listen_for_feed(void *user, platform_listener *listener, cubby_wait wait,
                           cubby_error *error) {
    memory_account *self = user;
    host *host = listener->host;
    const char *cursor = listener->cursor;
    (void)wait;
    log_text(self, "listen", NULL, cursor);
    if (self->listen_failure) {
        return cubby_fail(error, self->listen_failure, "the token is wrong");
    }
    bool reached = !cursor;
    for (size_t i = 0; i < self->feed_count; i++) {
        reached = reached || strcmp(cursor, self->feed[i].cursor) == 0;
        CUBBY_TRY(reached ? host_receive(host, &self->feed[i], error) : 0);
        if (!cursor) {
            return cubby_fail(error, CUBBY_DISCONNECTED, "the connection was lost");
        }
    }
    return 0;
}

const platform memory_platform = {
    .listen = listen_for_feed,
    .fetch = fetch_file,
    .send = send_reply,
    .edit = edit_reply,
    .remove = remove_reply,
    .show_typing = show_typing,
    .limits = {.max_text = MEMORY_MAX_TEXT,
               .max_file_bytes = MEMORY_MAX_FILE_BYTES,
               .edit_interval_ms = 50,
               .typing_interval_ms = 100},
};

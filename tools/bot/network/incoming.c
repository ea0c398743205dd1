/* The rules for a message that are the same on every platform. */
#include "tools/bot/network/incoming.h"

#include <ctype.h>
#include <cubby/log.h>
#include <string.h>

#define YES "yes:"
#define NO "no:"

incoming_words incoming_words_init(void) {
    return (incoming_words){cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES), cubby_array()};
}

size_t incoming_stop_size(cubby_text text) {
    static const char *const stops[] = {":", ",", "：", "，"};
    for (size_t i = 0; i < CUBBY_COUNT(stops); i++) {
        if (cubby_text_starts_with(text, stops[i])) {
            return strlen(stops[i]);
        }
    }
    return 0;
}

void incoming_add_text(incoming_words *self, cubby_text text) {
    size_t skipped = 0;
    if (self->follows_bot && text.size > 0) {
        size_t size = self->text.size;
        bool has_gap = size == 0 || isspace((unsigned char)self->text.data[size - 1]);
        skipped = incoming_stop_size(text);
        while (has_gap && skipped < text.size && isspace((unsigned char)text.data[skipped])) {
            skipped++;
        }
        self->follows_bot = false;
    }
    if (skipped < text.size) {
        cubby_buffer_append(&self->text, text.data + skipped, text.size - skipped);
    }
}

static void end_piece(incoming_words *self) {
    cubby_text all = cubby_buffer_text(&self->text);
    if (all.size > self->in_pieces) {
        cubby_text piece = {all.data + self->in_pieces, all.size - self->in_pieces};
        cubby_array_push_take(self->pieces, cubby_string_text(piece));
    }
}

void incoming_add_mention_take(incoming_words *self, cubby_text written, cubby_value *id,
                               cubby_value *name) {
    end_piece(self);
    cubby_array_push_take(self->pieces, CUBBY_OBJECT_OF({"mention", id}, {"name", name}));
    cubby_buffer_append_text(&self->text, written);
    self->in_pieces = self->text.size;
    self->follows_bot = false;
}

void incoming_add_bot(incoming_words *self) {
    self->addressed = self->follows_bot = true;
}

cubby_value *incoming_words_take(incoming_words *self) {
    bool has_mentions = cubby_count(self->pieces) > 0;
    if (has_mentions) {
        end_piece(self);
    }
    CUBBY_AUTO_VALUE cubby_value *pieces = CUBBY_MOVE(self->pieces);
    CUBBY_AUTO_VALUE cubby_value *text = cubby_string_take(&self->text);
    cubby_value *trimmed = cubby_value_failed(text)
                               ? CUBBY_MOVE(text)
                               : cubby_string_text(cubby_text_trim(cubby_as_text(text)));
    return CUBBY_OBJECT_OF({"text", trimmed}, {"pieces", has_mentions ? CUBBY_MOVE(pieces) : NULL},
                           {"addressed", cubby_bool(self->addressed)});
}

cubby_value *incoming_file_take(cubby_value *name, int64_t size, cubby_value *remote) {
    return CUBBY_OBJECT_OF({"name", name}, {"size", remote && size > 0 ? cubby_int(size) : NULL},
                           {"remote", remote});
}

cubby_value *incoming_button_data(const platform_reply *question, bool agrees) {
    return cubby_string_printf("%s%s", agrees ? YES : NO, question->key);
}

cubby_value *incoming_press(const char *data) {
    bool agrees = cubby_text_starts_with(cubby_text_of(data), YES);
    if (!agrees && !cubby_text_starts_with(cubby_text_of(data), NO)) {
        return NULL;
    }
    return CUBBY_OBJECT_OF({"text", cubby_string(agrees ? "yes" : "no")},
                           {"answers", cubby_string(strchr(data, ':') + 1)},
                           {"addressed", cubby_bool(true)});
}

host_message incoming_view(const char *account, const cubby_value *heard) {
    bool group = cubby_get_bool(heard, "group", true);
    chat_name name = {account, cubby_get_string(heard, "chat", NULL),
                      cubby_get_string(heard, "thread", NULL), group};
    host_message message = host_message_view(name, heard);
    message.overheard = group && !cubby_get_bool(heard, "addressed", false);
    message.chat_title = cubby_get_string(heard, "chat_title", NULL);
    message.quoted = cubby_get(heard, "quoted");
    message.unreadable = cubby_get_string(heard, "unreadable", NULL);
    message.answers = cubby_get_string(heard, "answers", NULL);
    return message;
}

/* What nobody said, such as "you are now friends", comes as a message with nothing in it. */
static int hand_over(host *host, host_message message, const cubby_value *heard,
                     cubby_error *error) {
    const char *moved_to = cubby_get_string(heard, "moved_to", NULL);
    const char *deleted = cubby_get_string(heard, "deletes", NULL);
    const char *edited = cubby_get_string(heard, "edits", NULL);
    if (moved_to) {
        return host_chat_moved(host, &message.chat, moved_to, error);
    }
    if (deleted) {
        return host_message_deleted(host, &message.chat, deleted, error);
    }
    bool says_something = message.text.size > 0 || cubby_count(message.attachments) > 0 ||
                          message.unreadable || cubby_get_bool(heard, "addressed", false);
    if (!says_something || !message.sender || cubby_get_bool(heard, "from_bot", false)) {
        return 0;
    }
    message.id = edited ?: message.id;
    return (edited ? host_message_edited : host_receive)(host, &message, error);
}

int incoming_receive(const platform_listener *listener, const cubby_value *heard,
                     cubby_error *error) {
    if (!heard || cubby_value_failed(heard)) {
        return heard ? cubby_fail_memory(error) : 0;
    }
    int code = hand_over(listener->host, incoming_view(listener->account, heard), heard, error);
    if (code == CUBBY_INVALID || code == CUBBY_TOO_LARGE) {
        cubby_log(CUBBY_LOG_WARNING, "%s passed over a message: %s", listener->account,
                  error->message);
        return 0;
    }
    return code;
}

static bool is_open(const platform_listener *listener, const cubby_value *heard) {
    host_message press = incoming_view(listener->account, heard);
    chat_status status = host_chat_status(listener->host, &press.chat);
    return *status.question && strcmp(status.question, press.answers) == 0;
}

int incoming_receive_press(const platform_listener *listener, const cubby_value *heard,
                           const char **outcome, cubby_error *error) {
    bool was_open = is_open(listener, heard);
    CUBBY_TRY(incoming_receive(listener, heard, error));
    *outcome = !was_open                  ? "That question is no longer open."
               : is_open(listener, heard) ? "Only the person who asked, or an admin, can answer."
                                          : "Your answer was taken.";
    return 0;
}

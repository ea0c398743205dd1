/* The long poll. Telegram keeps an update until a poll with a higher offset confirms it.
 *
 * Ids start again at random, for another bot and after an idle week, so an old offset could confirm
 * what was never read. None is stored, and each is used for one poll, right after its updates were
 * stored. A poll without one gets all that is not confirmed, and the inbox knows the repeats. */
#include "tools/bot/platforms/telegram/api.h"
#include "tools/bot/platforms/telegram/update.h"

#include <cubby/log.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define POLL_S 25
#define LATE_MS 15000 /* After the poll's own time. */
#define PRESS_MS 3000 /* All chats wait while a press is acknowledged. */
#define MAX_UPDATES 100

typedef struct polling {
    telegram *api;
    platform_listener *listener;
    cubby_wait wait;
    telegram_bot bot;
    int64_t offset, limit;
} polling;

static int64_t offset_after(int64_t update_id) {
    return update_id > 0 && update_id < INT32_MAX ? update_id + 1 : 0;
}

/* Some update is too large, or is not JSON. They are asked for one at a time until it comes alone,
 * and then its id is found in its first bytes. False if this is no list of updates at all. */
static bool pass_over(polling *self, const telegram_call *call) {
    const char *id = strstr(cubby_buffer_text(&call->reply.body).data, "\"update_id\":");
    if (!id || self->limit > 1) {
        self->limit = 1;
        return id != NULL;
    }
    self->offset = offset_after(strtoll(strchr(id, ':') + 1, NULL, 10));
    cubby_log(CUBBY_LOG_WARNING, "%s passed over an update that is too large or is not valid JSON",
              self->listener->account);
    return self->offset > 0;
}

/* Gives the updates, or NULL for none, and moves the offset past them. */
static int poll_once(polling *self, int64_t timeout_s, cubby_value **updates, cubby_error *error) {
    AUTO_CALL telegram_call call = {
        "getUpdates",
        CUBBY_OBJECT_OF({"offset", cubby_int(self->offset)}, {"limit", cubby_int(self->limit)},
                        {"timeout", cubby_int(timeout_s)},
                        {"allowed_updates",
                         CUBBY_ARRAY_OF(cubby_string("message"), cubby_string("callback_query"))})};
    cubby_wait wait = cubby_wait_within(self->wait, 1000 * timeout_s + TELEGRAM_SILENCE_MS);
    call.silence_ms = 1000 * timeout_s + LATE_MS;
    int code = telegram_ask(self->api, &call, wait, error);
    self->listener->retry_after_ms = call.retry_after_ms;
    if (code < 0) {
        bool is_unreadable = call.reply.status == 200 && !call.answer && !call.reply.broken &&
                             (code == CUBBY_TOO_LARGE || code == CUBBY_UNAVAILABLE);
        return is_unreadable && pass_over(self, &call) ? 0 : code;
    }
    self->limit = MIN(2 * self->limit, MAX_UPDATES);
    self->offset = 0;
    for (size_t i = 0; i < cubby_count(call.result); i++) {
        self->offset =
            offset_after(cubby_get_int(cubby_at(call.result, i), "update_id", 0)) ?: self->offset;
    }
    if (!cubby_value_is(call.result, CUBBY_ARRAY) || (cubby_count(call.result) && !self->offset)) {
        return cubby_fail(error, CUBBY_REMOTE, "Telegram's answer has no update with an id");
    }
    *updates = cubby_value_ref(call.result);
    return 0;
}

static bool is_open(const polling *self, const host_message *press) {
    chat_status status = host_chat_status(self->listener->host, &press->chat);
    return *status.question && strcmp(status.question, press->answers) == 0;
}

/* The button spins until its press is acknowledged. If that fails, nothing else is lost. */
static int receive_press(const polling *self, const host_message *press, const cubby_value *id,
                         cubby_error *error) {
    bool was_open = is_open(self, press);
    CUBBY_TRY(host_receive(self->listener->host, press, error));
    const char *words = !was_open ? "That question is no longer open."
                        : is_open(self, press)
                            ? "Only the person who asked, or an admin, can answer."
                            : "Your answer was taken.";
    AUTO_CALL telegram_call call = {
        "answerCallbackQuery",
        CUBBY_OBJECT_OF({"callback_query_id", cubby_value_ref(id)}, {"text", cubby_string(words)})};
    telegram_ask(self->api, &call, cubby_wait_within(self->wait, PRESS_MS), NULL);
    return 0;
}

static int receive(const polling *self, const cubby_value *update, cubby_error *error) {
    const platform_listener *listener = self->listener;
    CUBBY_AUTO_VALUE cubby_value *read = telegram_read_update(&self->bot, update);
    if (!read || cubby_value_failed(read)) {
        return read ? cubby_fail_memory(error) : 0;
    }
    host_message message = telegram_message_view(listener->account, read);
    const char *moved_to = cubby_get_string(read, "moved_to", NULL);
    int code = moved_to          ? host_chat_moved(listener->host, &message.chat, moved_to, error)
               : message.answers ? receive_press(self, &message,
                                                 cubby_get_path(update, "callback_query.id"), error)
                                 : host_receive(listener->host, &message, error);
    if (code == CUBBY_INVALID || code == CUBBY_TOO_LARGE) {
        cubby_log(CUBBY_LOG_WARNING, "%s passed over an update: %s", listener->account,
                  error->message);
        return 0;
    }
    return code;
}

int telegram_listen(void *user, platform_listener *listener, cubby_wait wait, cubby_error *error) {
    telegram *api = user;
    api->host = listener->host;
    AUTO_CALL telegram_call me = {"getMe"};
    int code = telegram_ask(api, &me, wait, error);
    listener->retry_after_ms = me.retry_after_ms;
    CUBBY_TRY(code);
    polling self = {api, listener, wait, .limit = MAX_UPDATES};
    self.bot = (telegram_bot){api->bot_id, cubby_get_string(me.result, "username", "")};

    /* An offset of -1 forgets all but the last update, and the next poll confirms that one. */
    if (!listener->cursor) {
        CUBBY_AUTO_VALUE cubby_value *before = NULL;
        self.offset = -1;
        self.limit = 1;
        CUBBY_TRY(poll_once(&self, 0, &before, error));
    }
    for (bool is_first = true;; is_first = false) {
        CUBBY_AUTO_VALUE cubby_value *updates = NULL;
        CUBBY_TRY(poll_once(&self, is_first ? 0 : POLL_S, &updates, error));
        if (is_first) {
            CUBBY_TRY(host_set_cursor(listener->host, listener->account, "started", error));
            host_set_listening(listener);
        }
        for (size_t i = 0; i < cubby_count(updates); i++) {
            CUBBY_TRY(receive(&self, cubby_at(updates, i), error));
        }
    }
}

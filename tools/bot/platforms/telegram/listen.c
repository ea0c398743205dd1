/* The long poll. Telegram keeps an update until a poll with a higher offset confirms it.
 *
 * Ids start again at random, for another bot and after an idle week, so an old offset could confirm
 * what was never read. None is stored, and each is used for one poll, right after its updates were
 * stored. A poll without one gets all that is not confirmed, and the inbox knows the repeats. */
#include "tools/bot/network/backlog.h"
#include "tools/bot/platforms/telegram/account.h"

#include <cubby/log.h>
#include <string.h>
#include <sys/param.h>

#define POLL_S 25
#define LATE_MS 15000 /* After the poll's own time. */
#define PRESS_MS 10000
#define MAX_UPDATES 100
#define ID_KEY "\"update_id\":"
#define MESSAGE_DEPTH 4 /* In {result: [{message: {}}]}. */

typedef struct polling {
    telegram *account;
    platform_listener *listener;
    cubby_wait wait;
    telegram_bot bot;
    backlog *presses;
    int64_t offset, limit;
} polling;

static int64_t offset_after(int64_t update_id) {
    return update_id > 0 && update_id < INT32_MAX ? update_id + 1 : 0;
}

/* Some update is too large, or is not JSON. They are asked for one at a time until it comes alone.
 * Then its first bytes have its id and, usually, whom to tell. */
static int pass_over(polling *self, cubby_text body, cubby_error *error) {
    if (self->limit > 1) {
        self->limit = 1;
        return 0;
    }
    bool is_from_before = self->offset < 0;
    self->offset = offset_after(strtoll(strstr(body.data, ID_KEY) + strlen(ID_KEY), NULL, 10));
    CUBBY_TRY(self->offset > 0 ? 0 : error->code);
    cubby_log(CUBBY_LOG_WARNING, "%s passed over an update that is too large or is not valid JSON",
              self->listener->account);
    CUBBY_AUTO_VALUE cubby_value *start = events_read_start(body, MESSAGE_DEPTH);
    CUBBY_AUTO_VALUE cubby_value *heard =
        telegram_read_absurd(&self->bot, cubby_at(cubby_get(start, "result"), 0));
    return incoming_receive(self->listener, is_from_before ? NULL : heard, error);
}

/* Gives the updates, or NULL for none, and moves the offset past them. */
static int poll_once(polling *self, int64_t timeout_s, cubby_value **updates, cubby_error *error) {
    cubby_value *kinds = CUBBY_ARRAY_OF(cubby_string("message"), cubby_string("edited_message"),
                                        cubby_string("callback_query"));
    CUBBY_AUTO_BUFFER cubby_buffer unread = {0};
    web_request request = {
        TELEGRAM_CALL("getUpdates"),
        CUBBY_OBJECT_OF({"offset", cubby_int(self->offset)}, {"limit", cubby_int(self->limit)},
                        {"timeout", cubby_int(timeout_s)}, {"allowed_updates", kinds}),
        .repeatable = true,
        .retry_after_ms = &self->listener->retry_after_ms,
        .silence_ms = 1000 * timeout_s + LATE_MS,
        .unread = &unread};
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    int code = web_call_take(&self->account->api, request, &answer, self->wait, error);
    if (code < 0) {
        cubby_text body = cubby_buffer_text(&unread);
        return strstr(body.data, ID_KEY) ? pass_over(self, body, error) : code;
    }
    const cubby_value *list = cubby_get(answer, "result");
    self->limit = MIN(2 * self->limit, MAX_UPDATES);
    self->offset = 0;
    for (size_t i = 0; i < cubby_count(list); i++) {
        self->offset =
            offset_after(cubby_get_int(cubby_at(list, i), "update_id", 0)) ?: self->offset;
    }
    if (!cubby_value_is(list, CUBBY_ARRAY) || (cubby_count(list) && !self->offset)) {
        return cubby_fail(error, CUBBY_REMOTE, "Telegram's answer has no update with an id");
    }
    *updates = cubby_value_ref(list);
    return 0;
}

/* The button spins until its press is acknowledged. If that fails, nothing else is lost. */
static int acknowledge_press(void *user, backlog_try *attempt, cubby_error *error) {
    web_request request = {TELEGRAM_CALL("answerCallbackQuery"), cubby_value_ref(attempt->job),
                           .repeatable = true};
    return web_call_take(user, request, NULL, cubby_wait_within(attempt->wait, PRESS_MS), error);
}

static int receive(const polling *self, const cubby_value *update, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *heard = telegram_read_update(&self->bot, update);
    if (!cubby_get(heard, "answers")) {
        return incoming_receive(self->listener, heard, error);
    }
    const char *outcome, *id = cubby_as_string(cubby_get_path(update, "callback_query.id"), "");
    CUBBY_TRY(incoming_receive_press(self->listener, heard, &outcome, error));
    if (!backlog_is_crowded(self->presses)) {
        backlog_add_take(self->presses, id,
                         CUBBY_OBJECT_OF({"callback_query_id", cubby_string(id)},
                                         {"text", cubby_string(outcome)}));
    }
    return 0;
}

int telegram_listen(void *user, platform_listener *listener, cubby_wait wait, cubby_error *error) {
    telegram *account = user;
    account->host = listener->host;
    CUBBY_AUTO_VALUE cubby_value *me = NULL, *place = NULL, *before = NULL;
    web_request request = {TELEGRAM_CALL("getMe"), .repeatable = true,
                           .retry_after_ms = &listener->retry_after_ms};
    CUBBY_TRY(web_call_take(user, request, &me, wait, error));
    AUTO_BACKLOG backlog *presses = NULL;
    CUBBY_TRY(backlog_open(listener, (backlog_worker){acknowledge_press, .user = user}, wait,
                           &presses, &place, error));
    telegram_bot bot = {account->bot_id,
                        cubby_as_string(cubby_get_path(me, "result.username"), "")};
    polling self = {account, listener, wait, bot, presses, .limit = MAX_UPDATES};

    /* An offset of -1 forgets all but the last update, and the next poll confirms that one. */
    if (!listener->cursor) {
        self.offset = -1;
        self.limit = 1;
        CUBBY_TRY(poll_once(&self, 0, &before, error));
    }
    for (int64_t timeout_s = 0;; timeout_s = POLL_S) {
        CUBBY_AUTO_VALUE cubby_value *updates = NULL;
        CUBBY_TRY(poll_once(&self, timeout_s, &updates, error));
        CUBBY_TRY(timeout_s ? 0 : backlog_store_take(presses, cubby_bool(true), error));
        host_set_listening(listener);
        for (size_t i = 0; i < cubby_count(updates); i++) {
            CUBBY_TRY(receive(&self, cubby_at(updates, i), error));
        }
        CUBBY_TRY(backlog_store_take(presses, cubby_bool(true), error));
    }
}

/* The way out: a chat's replies in their order, then its draft, then its typing. A reply leaves the
 * outbox only when the platform has taken it or never will, and those behind it wait until then. */
#include "tools/host/internal.h"
#include "tools/host/store/outbox.h"

#include <cubby/log.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

/* Both, so that a long stop or a wrong clock does not leave a reply with one try. */
#define GIVE_UP_MS ((int64_t)7 * 86400 * 1000)
#define GIVE_UP_TRIES 60

static const platform *platform_of(const chat *self) {
    return self->account->given.platform;
}

static cubby_wait until_closing(const chat *self) {
    return (cubby_wait){CUBBY_NEVER, self->host->closing};
}

static void wake(chat *self) {
    if (chat_is_local(self)) {
        sender_run(self);
        return;
    }
    CUBBY_LOCK(&self->host->chats.lock);
    self->sender.due_ms = 0;
    chats_advance_locked(self->host);
}

static void note_replies(chat *self, const cubby_value *unstored) {
    CUBBY_LOCK(&self->host->chats.lock);
    self->sender.has_replies = true;
    for (size_t i = 0; i < cubby_count(unstored); i++) {
        cubby_array_push_take(self->sender.unstored, cubby_value_ref(cubby_at(unstored, i)));
    }
}

void sender_send(chat *self, const cubby_value *unstored) {
    note_replies(self, unstored);
    wake(self);
}

/* Gives whether the sender knows of a draft already, and will come to it in its time. */
static bool set_draft_take(chat *self, cubby_value *draft) {
    CUBBY_LOCK(&self->host->chats.lock);
    CUBBY_AUTO_VALUE cubby_value *before = self->sender.draft;
    self->sender.draft = draft;
    return before != NULL;
}

void sender_show_draft(chat *self, const char *run_id, const cubby_value *message,
                       const cubby_value *text) {
    cubby_text piece = reply_first_piece(platform_of(self), cubby_as_text(text));
    if (!platform_of(self)->edit || piece.size == 0) {
        set_draft_take(self, NULL);
        return;
    }
    cubby_value *draft = reply_new(REPLY_ANSWER, run_id, message);
    cubby_object_set_take(draft, "text", cubby_string_text(piece));
    if (!set_draft_take(self, draft)) {
        wake(self);
    }
}

void sender_show_typing(chat *self, bool typing) {
    if (platform_of(self)->show_typing) {
        pthread_mutex_lock(&self->host->chats.lock);
        self->sender.typing = typing;
        pthread_mutex_unlock(&self->host->chats.lock);
        wake(self);
    }
}

static void put_off(chat *self, int64_t asked_ms) {
    int64_t delay = retry_delay_ms(++self->sender.failures);
    self->sender.retry_ms = cubby_now_ms() + MAX(MIN(asked_ms, MAX_RETRY_AFTER_MS), delay);
}

static bool follows_draft(const chat *self, const cubby_value *reply) {
    return self->sender.shown_draft &&
           cubby_value_equals(cubby_get(self->sender.shown_draft, "run_id"),
                              cubby_get(reply, "run_id"));
}

static int open_file(chat *self, const cubby_value *row, int *fd, cubby_error *error) {
    struct stat status;
    *fd = openat(self->host->spool.files_fd, spooled_name(row).text, O_RDONLY | O_CLOEXEC);
    if (*fd < 0 || fstat(*fd, &status) < 0) {
        return cubby_fail_errno(error, "cannot read its copy in the state folder");
    }
    return status.st_size == cubby_get_int(row, "size", 0)
               ? 0
               : cubby_fail(error, CUBBY_INVALID, "its copy in the state folder is damaged");
}

/* If the draft cannot be edited, as when somebody has deleted it, the answer is a new message. */
static int try_reply(chat *self, cubby_value *row, platform_receipt *receipt, cubby_error *error) {
    const host_account *given = &self->account->given;
    if (follows_draft(self, row) && cubby_text_equals(cubby_get_text(row, "kind"), "answer")) {
        cubby_object_merge(row, self->sender.shown_draft);
        cubby_value_clear(&self->sender.shown_draft);
        outbox_update(self->host->database, row, NULL);
    }
    char key[REPLY_KEY_SIZE];
    platform_reply reply = reply_view(self, row, key);
    CUBBY_AUTO_CLOSE int fd = -1;
    if (reply.kind == REPLY_FILE) {
        CUBBY_TRY(open_file(self, row, &fd, error));
        reply.file.fd = fd;
    } else if (reply.kind == REPLY_QUESTION && !question_open(self, key)) {
        return 0;
    }
    if (reply.replaces && given->platform->edit) {
        int code = given->platform->edit(given->user, &reply, receipt, until_closing(self), error);
        if (!failure_is_final(code)) {
            return code;
        }
    }
    reply.replaces = NULL;
    CUBBY_TRY(given->platform->send(given->user, &reply, receipt, until_closing(self), error));
    question_set_shown(self, key, receipt);
    group_note_sent(self, receipt->message_id);
    return 0;
}

/* The user is told, unless it is a notice that failed. */
static void give_up(chat *self, const cubby_value *row, const cubby_error *cause) {
    const char *name = cubby_get_string(row, "name", NULL);
    cubby_log(CUBBY_LOG_WARNING, "%s will not reach %s: %s", name ?: "a reply", self->launcher,
              cause->message);
    cubby_text kind = cubby_get_text(row, "kind");
    if (cubby_text_equals(kind, "question") || cubby_text_equals(kind, "notice")) {
        question_withdraw(self);
    }
    if (cubby_text_equals(kind, "notice")) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *words =
        cubby_string_printf("%s could not be sent: %s", name ?: "A reply", cause->message);
    CUBBY_AUTO_VALUE cubby_value *message =
        CUBBY_OBJECT_OF({"sender", cubby_value_ref(cubby_get(row, "asker"))});
    CUBBY_AUTO_VALUE cubby_value *notice =
        replies_of(self, REPLY_NOTICE, NULL, message, cubby_as_text(words));
    note_replies(self, chat_store_finish(self, NULL, notice, NULL) < 0 ? notice : NULL);
}

/* False if it must be tried again. */
static bool settle(chat *self, cubby_value *row) {
    platform_receipt receipt = {0};
    cubby_error error;
    int code = try_reply(self, row, &receipt, &error);
    int64_t tries = cubby_get_int(row, "tries", 0) + 1;
    bool is_old = tries > GIVE_UP_TRIES &&
                  cubby_epoch_ms() - cubby_get_int(row, "made_at_ms", 0) > GIVE_UP_MS;
    bool closing = cubby_cancel_is_set(self->host->closing);
    if (code < 0 && !failure_is_final(code) && (!is_old || closing)) {
        put_off(self, receipt.retry_after_ms);
        cubby_log(tries == 1 && !closing ? CUBBY_LOG_WARNING : CUBBY_LOG_INFO,
                  "a reply to %s waits for another try: %s", self->launcher, error.message);
        cubby_object_set_take(row, "tries", cubby_int(tries));
        cubby_object_set_take(
            row, "retry_at_ms",
            cubby_int(cubby_epoch_ms() + MIN(receipt.retry_after_ms, MAX_RETRY_AFTER_MS)));
        outbox_update(self->host->database, row, NULL);
        return false;
    }
    if (code < 0) {
        give_up(self, row, &error);
    }
    self->sender.failures = 0;
    return true;
}

/* A file's bytes go only after its row. Those that are missed here go at the next start. */
static void remove_sent(chat *self, const cubby_value *row) {
    host *host = self->host;
    if (outbox_remove_through(host->database, self->address, self->sender.sent_through, NULL) < 0) {
        return;
    }
    self->sender.sent_through = 0;
    if (cubby_get_string(row, "spool", NULL)) {
        unlinkat(host->spool.files_fd, spooled_name(row).text, 0);
        spool_run_sweep(&host->spool, cubby_get_string(row, "run_id", ""));
    }
}

/* These two, and send_all(), give false if some replies still wait. */
static bool send_unstored(chat *self) {
    for (;;) {
        pthread_mutex_lock(&self->host->chats.lock);
        const cubby_value *first = cubby_at(self->sender.unstored, 0);
        CUBBY_AUTO_VALUE cubby_value *reply = first ? cubby_value_copy(first) : NULL;
        pthread_mutex_unlock(&self->host->chats.lock);
        if (!reply) {
            return true;
        }
        bool settled = settle(self, reply);
        CUBBY_LOCK(&self->host->chats.lock);
        if (!settled) {
            cubby_array_set_take(self->sender.unstored, 0, CUBBY_MOVE(reply));
            return false;
        }
        cubby_array_remove(self->sender.unstored, 0, 1);
    }
}

static bool send_stored(chat *self) {
    while (!cubby_cancel_is_set(self->host->closing)) {
        CUBBY_AUTO_VALUE cubby_value *row = NULL;
        if (outbox_next(self->host->database, self->address, self->sender.sent_through, &row,
                        NULL) < 0) {
            put_off(self, 0);
            send_unstored(self); /* Out of order is better than never. */
            return false;
        }
        if (!row) {
            return true;
        }
        /* The platform asked an earlier process to wait. */
        int64_t left = cubby_get_int(row, "retry_at_ms", 0) - cubby_epoch_ms();
        if (left > 0 && self->sender.failures == 0) {
            put_off(self, left);
            return false;
        }
        if (!settle(self, row)) {
            return false;
        }
        self->sender.sent_through = cubby_get_int(row, "seq", 0);
        remove_sent(self, row);
    }
    return false;
}

/* A draft that fails is not tried again, since a later one or the answer follows. */
static void send_draft(chat *self, const cubby_value *draft) {
    const host_account *given = &self->account->given;
    char key[REPLY_KEY_SIZE];
    platform_reply reply = reply_view(self, draft, key);
    reply.draft = true;
    reply.replaces = follows_draft(self, draft)
                         ? cubby_get_string(self->sender.shown_draft, "replaces", NULL)
                         : NULL;
    platform_receipt receipt = {0};
    cubby_error error;
    int code = given->platform->edit(given->user, &reply, &receipt, until_closing(self), &error);
    self->sender.draft_ms = cubby_now_ms() + given->platform->limits.edit_interval_ms;
    if (code < 0 && !failure_is_final(code)) {
        put_off(self, receipt.retry_after_ms);
    } else if (code == 0 && receipt.message_id[0]) {
        group_note_sent(self, receipt.message_id);
        self->sender.failures = 0;
        cubby_value_free(self->sender.shown_draft);
        self->sender.shown_draft =
            CUBBY_OBJECT_OF({"run_id", cubby_value_ref(cubby_get(draft, "run_id"))},
                            {"replaces", cubby_string(receipt.message_id)});
    }
}

static void send_typing(chat *self, bool typing) {
    const host_account *given = &self->account->given;
    if (typing != self->sender.shows_typing ||
        (typing && cubby_now_ms() >= self->sender.typing_ms)) {
        int64_t interval = given->platform->limits.typing_interval_ms;
        self->sender.shows_typing = typing;
        self->sender.typing_ms = interval ? cubby_now_ms() + interval : CUBBY_NEVER;
        chat_name name = chat_platform_name(self);
        given->platform->show_typing(given->user, &name, typing, until_closing(self));
    }
}

static bool send_all(chat *self) {
    sender *own = &self->sender;
    pthread_mutex_lock(&self->host->chats.lock);
    bool has_replies = own->has_replies, typing = own->typing;
    own->has_replies = false;
    CUBBY_AUTO_VALUE cubby_value *draft =
        !has_replies && cubby_now_ms() >= own->draft_ms ? CUBBY_MOVE(own->draft) : NULL;
    pthread_mutex_unlock(&self->host->chats.lock);
    if (has_replies && !(send_stored(self) && send_unstored(self))) {
        return false;
    }
    if (own->sent_through) {
        remove_sent(self, NULL);
    }
    if (draft) {
        send_draft(self, draft);
    }
    send_typing(self, typing);
    return true;
}

static int64_t next_due_locked(const sender *own) {
    int64_t due = own->has_replies || own->typing != own->shows_typing ? 0 : CUBBY_NEVER;
    due = own->draft ? MIN(due, own->draft_ms) : due;
    due = own->typing ? MIN(due, own->typing_ms) : due;
    due = own->sent_through ? MIN(due, cubby_now_ms() + retry_delay_ms(2)) : due;
    return MAX(due, own->retry_ms);
}

void sender_run(chat *self) {
    sender *own = &self->sender;
    CUBBY_LOCK(&own->lock);
    bool some_wait = cubby_now_ms() >= own->retry_ms && !send_all(self);
    CUBBY_LOCK(&self->host->chats.lock);
    own->has_replies |= some_wait;
    own->due_ms = next_due_locked(own);
    if (own->due_ms != CUBBY_NEVER) {
        chats_advance_locked(self->host);
    }
}

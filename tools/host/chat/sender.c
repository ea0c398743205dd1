/* The way out: a chat's replies in their order, then its draft, then its typing. A reply leaves the
 * outbox only when the platform has taken it or never will, and those behind it wait until then. */
#include "tools/host/internal.h"
#include "tools/host/store/outbox.h"

#include <fcntl.h>
#include <sys/param.h>

#define TYPING_DELAY_MS 300 /* A quicker answer needs none. */

const platform *chat_platform(const chat *self) {
    return self->account->given.platform;
}

int64_t chat_max_file_bytes(const chat *self) {
    const platform *given = chat_platform(self);
    return given->max_file_bytes ? given->max_file_bytes(self->account->given.user)
                                 : given->limits.max_file_bytes;
}

void sender_clear(sender *own) {
    cubby_value *owned[] = {own->unstored,    own->unsaved,      own->drafts.run,
                            own->drafts.text, own->drafts.shown, own->drafts.muted_run};
    for (size_t i = 0; i < CUBBY_COUNT(owned); i++) {
        cubby_value_free(owned[i]);
    }
}

/* Typing stops at once, whatever else has to wait. */
static int64_t typing_due_locked(chat *self) {
    const sender *own = &self->sender;
    if (!own->typing) {
        return own->shows_typing ? 0 : CUBBY_NEVER;
    }
    int64_t held = rate_held_locked(self);
    return MAX(held, own->shows_typing ? own->typing_ms : own->typing_from_ms);
}

static int64_t next_due_locked(chat *self) {
    const sender *own = &self->sender;
    int64_t due = own->has_replies ? own->retry_ms : drafts_due_locked(self);
    int64_t typing = typing_due_locked(self);
    due = own->sent_through ? MIN(due, cubby_now_ms() + retry_delay_ms(2)) : due;
    return MIN(due, typing);
}

/* No thread is started for what is not due yet. A task that runs looks again when it ends. */
void sender_wake(chat *self) {
    if (chat_is_local(self)) {
        sender_run(self);
        return;
    }
    CUBBY_LOCK(&self->host->chats.lock);
    int64_t before = self->sender.due_ms;
    self->sender.due_ms = self->running[TASK_SEND] ? 0 : next_due_locked(self);
    if (self->sender.due_ms < before) {
        chats_advance_locked(self->host);
    }
}

void sender_note_replies(chat *self, const cubby_value *unstored) {
    CUBBY_LOCK(&self->host->chats.lock);
    self->sender.has_replies = true;
    for (size_t i = 0; i < cubby_count(unstored); i++) {
        cubby_array_push_take(self->sender.unstored, cubby_value_ref(cubby_at(unstored, i)));
    }
}

void sender_send(chat *self, const cubby_value *unstored) {
    sender_note_replies(self, unstored);
    sender_wake(self);
}

int host_tell(host *host, const chat_name *name, const char *person, const char *words,
              cubby_error *error) {
    AUTO_CHAT chat *self = NULL;
    CUBBY_TRY(chat_hold(host, name, &self, error));
    CUBBY_AUTO_VALUE cubby_value *message = CUBBY_OBJECT_OF({"sender", cubby_string(person)});
    CUBBY_AUTO_VALUE cubby_value *notice =
        replies_of(self, REPLY_NOTICE, NULL, message, cubby_text_of(words));
    CUBBY_TRY(chat_store_finish(self, NULL, notice, error));
    sender_send(self, NULL);
    return 0;
}

void sender_show_typing(chat *self, bool typing) {
    if (chat_platform(self)->show_typing) {
        pthread_mutex_lock(&self->host->chats.lock);
        self->sender.typing = typing;
        self->sender.typing_from_ms = cubby_now_ms() + TYPING_DELAY_MS;
        pthread_mutex_unlock(&self->host->chats.lock);
        sender_wake(self);
    }
}

static void put_off(chat *self) {
    self->sender.retry_ms = cubby_now_ms() + retry_delay_ms(++self->sender.failures);
}

/* A row may have a wait that the platform told an earlier process. */
static bool may_send(chat *self, const cubby_value *row) {
    sender *own = &self->sender;
    int64_t left = cubby_get_int(row, "retry_at_ms", 0) - cubby_epoch_ms();
    if (left > 0 && !own->knows_wait) {
        rate_hold(self, left);
    }
    own->knows_wait = true;
    own->retry_ms = rate_claim_reply(self);
    return own->retry_ms <= cubby_now_ms() && !cubby_cancel_is_set(self->host->closing);
}

/* False if the row must wait. Then it may have changed. */
static bool settle(chat *self, cubby_value *row) {
    sender *own = &self->sender;
    while (may_send(self, row)) {
        platform_receipt receipt = {0};
        attempt_result result = attempt_reply(self, row, &receipt);
        cubby_value_clear(&own->unsaved);
        if (result != ATTEMPT_SETTLED && cubby_get(row, "seq") &&
            outbox_update(self->host->database, row, NULL) < 0) {
            own->unsaved = cubby_value_ref(row);
        }
        if (result == ATTEMPT_FAILED) {
            if (receipt.retry_after_ms > 0) {
                own->retry_ms = rate_claim_reply(self);
            } else {
                put_off(self);
            }
            return false;
        }
        /* A message ends the typing that people see. */
        own->typing_ms = MIN(own->typing_ms, cubby_now_ms() + TYPING_DELAY_MS);
        own->failures = 0;
        own->in_a_row = true;
        if (result == ATTEMPT_SETTLED) {
            return true;
        }
    }
    return false;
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

/* These two give false if some replies still wait. */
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
    sender *own = &self->sender;
    for (;;) {
        CUBBY_AUTO_VALUE cubby_value *row = own->unsaved ? cubby_value_copy(own->unsaved) : NULL;
        if (!row &&
            outbox_next(self->host->database, self->address, own->sent_through, &row, NULL) < 0) {
            send_unstored(self); /* Out of order is better than never. */
            put_off(self);
            return false;
        }
        if (!row) {
            return true;
        }
        if (!settle(self, row)) {
            return false;
        }
        own->sent_through = cubby_get_int(row, "seq", 0);
        remove_sent(self, row);
    }
}

static void send_replies(chat *self) {
    sender *own = &self->sender;
    pthread_mutex_lock(&self->host->chats.lock);
    bool is_due = own->has_replies && cubby_now_ms() >= own->retry_ms;
    own->has_replies &= !is_due;
    pthread_mutex_unlock(&self->host->chats.lock);
    if (is_due && send_stored(self) && send_unstored(self)) {
        own->in_a_row = false;
    } else if (is_due) {
        sender_note_replies(self, NULL);
    }
}

static void send_typing(chat *self) {
    sender *own = &self->sender;
    pthread_mutex_lock(&self->host->chats.lock);
    bool is_due = typing_due_locked(self) <= cubby_now_ms(), typing = own->typing;
    pthread_mutex_unlock(&self->host->chats.lock);
    if (is_due) {
        int64_t interval = chat_platform(self)->limits.typing_interval_ms;
        own->shows_typing = typing;
        own->typing_ms = interval ? cubby_now_ms() + interval : CUBBY_NEVER;
        chat_name name = chat_platform_name(self);
        chat_platform(self)->show_typing(self->account->given.user, &name, typing,
                                         (cubby_wait){CUBBY_NEVER, self->host->closing});
    }
}

void sender_run(chat *self) {
    sender *own = &self->sender;
    CUBBY_LOCK(&own->lock);
    send_replies(self);
    if (own->sent_through) {
        remove_sent(self, NULL);
    }
    drafts_run(self);
    send_typing(self);
    CUBBY_LOCK(&self->host->chats.lock);
    own->due_ms = next_due_locked(self);
    if (own->due_ms != CUBBY_NEVER) {
        chats_advance_locked(self->host);
    }
}

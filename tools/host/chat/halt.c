/* A halt is rare and brief, so it looks again and again, and nothing has to wake it. */
#include "tools/host/halt.h"

#include "tools/host/internal.h"
#include "tools/host/store/inbox.h"

#include <string.h>

#define LOOK_MS 20

struct host_halted {
    LIST_ENTRY(host_halted) link;
    host *host;
    const account *account;
    halt_target target;
    bool holds_sends; /* Once its turns have ended, whose drafts must first be taken back. */
};

static bool has_chat(const host_halted *self, const chat *one) {
    return one->account == self->account &&
           (!self->target.chat || strcmp(self->target.chat, one->name.id) == 0);
}

static bool is_target(const host_halted *self, const chat *one, const char *sender) {
    return has_chat(self, one) &&
           (!self->target.sender || strcmp(self->target.sender, sender) == 0);
}

static bool is_shared(const host_halted *self, const chat *one) {
    return one->account == self->account && cubby_get(self->target.shared, one->name.id);
}

static bool holds_sends_of(const host_halted *self, const chat *one) {
    return self->holds_sends && (self->target.sender ? is_shared(self, one) : has_chat(self, one));
}

static const char *sender_of(const cubby_value *message) {
    return cubby_get_string(message, "sender", "");
}

static bool is_command(const cubby_value *message) {
    return cubby_get_bool(message, "is_command", false);
}

bool halt_holds_turn_locked(const chat *self, const cubby_value *message) {
    const host_halted *each;
    LIST_FOREACH(each, &self->host->chats.halts, link) {
        if (!is_command(message) &&
            (is_target(each, self, sender_of(message)) || is_shared(each, self))) {
            return true;
        }
    }
    return false;
}

bool halt_holds_sends_locked(const chat *self) {
    const host_halted *each;
    LIST_FOREACH(each, &self->host->chats.halts, link) {
        if (holds_sends_of(each, self)) {
            return true;
        }
    }
    return false;
}

bool halt_is_on(const chat *self, const char *sender) {
    CUBBY_LOCK(&self->host->chats.lock);
    const host_halted *each;
    LIST_FOREACH(each, &self->host->chats.halts, link) {
        if (is_target(each, self, sender)) {
            return true;
        }
    }
    return false;
}

static bool quotes_target(const halt_target *target, const cubby_value *message) {
    const char *id = cubby_get_string(message, "reply_to", NULL);
    return (id && cubby_get(target->message_ids, id)) ||
           (target->sender && strcmp(sender_of(cubby_get(message, "quoted")), target->sender) == 0);
}

static void clear_queue_locked(const host_halted *self, chat *one, cubby_value *dropped) {
    cubby_value *queue = one->queues[TASK_TURN];
    for (size_t i = cubby_count(queue); i-- > 0;) {
        const cubby_value *message = cubby_at(queue, i);
        if (!is_command(message) && is_target(self, one, sender_of(message))) {
            shares_count_waiting_locked(one, message, -1);
            cubby_array_push_take(dropped, cubby_value_ref(message));
            cubby_array_remove(queue, i, 1);
        } else if (is_shared(self, one) && quotes_target(&self->target, message)) {
            cubby_value *bare = cubby_value_copy(message);
            cubby_object_remove(bare, "quoted");
            cubby_object_remove(bare, "reply_to");
            cubby_array_set_take(queue, i, bare);
        }
    }
}

/* Gives whether the chat is still at work. */
static bool quiet_locked(const host_halted *self, chat *one, cubby_value *dropped) {
    clear_queue_locked(self, one, dropped);
    bool is_own =
        one->runs_turn && is_target(self, one, cubby_as_string(one->shares[TASK_TURN].sender, ""));
    if (is_own && one->turn) {
        host_turn_cancel(one->turn);
        host_turn_abandon(one->turn);
        one->stopping = true;
        CUBBY_AUTO_VALUE cubby_value *unpulled = turn_unpulled(one->turn);
        for (size_t i = 0; i < cubby_count(unpulled); i++) {
            cubby_array_push_take(dropped, cubby_value_ref(cubby_at(unpulled, i)));
        }
    }
    bool sends = holds_sends_of(self, one) && one->running[TASK_SEND];
    for (size_t i = cubby_count(one->sender.unstored); !one->running[TASK_SEND] && i-- > 0;) {
        const char *asker = cubby_get_string(cubby_at(one->sender.unstored, i), "asker", "");
        cubby_array_remove(one->sender.unstored, i, is_target(self, one, asker));
    }
    return is_own || sends || (one->runs_turn && is_shared(self, one));
}

/* Each chat is held in turn, so that one that is left with no work goes from memory. */
static bool quiet_all(const host_halted *self, cubby_value *dropped) {
    chats *all = &self->host->chats;
    bool is_busy = false;
    CUBBY_LOCK(&all->lock);
    for (chat *one = TAILQ_FIRST(&all->list), *next; one; one = next) {
        next = TAILQ_NEXT(one, link);
        one->holders++;
        is_busy |= quiet_locked(self, one, dropped);
        chat_release_locked(one);
    }
    return is_busy;
}

static int await_quiet(const host_halted *self, cubby_wait wait, cubby_error *error) {
    for (;;) {
        CUBBY_AUTO_VALUE cubby_value *dropped = cubby_array();
        bool is_busy = quiet_all(self, dropped);
        if (cubby_count(dropped) > 0) {
            AUTO_TRANSACTION database *transaction = NULL;
            CUBBY_TRY(database_begin(self->host->database, DATABASE_UNSYNCED, &transaction, error));
            CUBBY_TRY(inbox_close(self->host->database, dropped, error));
            CUBBY_TRY(database_commit(&transaction, error));
        }
        if (!is_busy) {
            return 0;
        }
        CUBBY_TRY(cubby_wait_sleep(wait, LOOK_MS, "a chat's work to end", error));
    }
}

/* The second look also finds a job's report that was queued just before the halt began. */
int host_halt(host *host, const halt_target *target, cubby_wait wait, host_halted **halted,
              cubby_error *error) {
    AUTO_HALT host_halted *self = malloc(sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    *self = (host_halted){
        .host = host, .account = account_find(host, target->account), .target = *target};
    pthread_mutex_lock(&host->chats.lock);
    LIST_INSERT_HEAD(&host->chats.halts, self, link);
    pthread_mutex_unlock(&host->chats.lock);

    CUBBY_TRY(await_quiet(self, wait, error));
    job_choice choice = {target->account, target->chat, .sender = target->sender};
    CUBBY_TRY(jobs_forget(&host->jobs, &choice, wait, error));
    pthread_mutex_lock(&host->chats.lock);
    self->holds_sends = true;
    pthread_mutex_unlock(&host->chats.lock);
    CUBBY_TRY(await_quiet(self, wait, error));
    *halted = CUBBY_MOVE(self);
    return 0;
}

void host_halt_end(host_halted **halted) {
    CUBBY_AUTO_FREE host_halted *self = CUBBY_MOVE(*halted);
    if (self) {
        CUBBY_LOCK(&self->host->chats.lock);
        LIST_REMOVE(self, link);
        chats_advance_locked(self->host);
    }
}

/* Stopping a chat's work: all of it, or one person's. */
#include "tools/host/internal.h"
#include "tools/host/store/inbox.h"

#include <string.h>

/* NULL is anybody. */
static bool is_from(const cubby_value *message, const char *sender) {
    return !sender || cubby_text_equals(cubby_get_text(message, "sender"), sender);
}

/* Nobody knows that a woken turn was waiting, so each gets a notice of its own. */
static void drop_woken(chat *self, cubby_value *dropped) {
    for (size_t i = 0; i < cubby_count(dropped);) {
        const cubby_value *message = cubby_at(dropped, i);
        if (!message_is_woken(message)) {
            i++;
            continue;
        }
        CUBBY_AUTO_VALUE cubby_value *done = CUBBY_ARRAY_OF(cubby_value_ref(message));
        CUBBY_AUTO_VALUE cubby_value *notice =
            wake_notice(self, message, "I was stopped before I got to that.");
        chat_finish(self, done, notice);
        cubby_array_remove(dropped, i, 1);
    }
}

/* Moves the sender's waiting messages to `dropped`. */
static stop_report stop_locked(chat *self, const char *sender, cubby_value *dropped) {
    CUBBY_AUTO_VALUE cubby_value *waiting = self->queues[TASK_TURN];
    self->queues[TASK_TURN] = cubby_array();
    for (size_t i = 0; i < cubby_count(waiting); i++) {
        const cubby_value *message = cubby_at(waiting, i);
        bool drops = is_from(message, sender);
        cubby_array_push_take(drops ? dropped : self->queues[TASK_TURN], cubby_value_ref(message));
        shares_count_waiting_locked(self, message, drops ? -1 : 0);
    }
    bool stops = self->turn && is_from(self->turn->message, sender);
    if (stops) {
        host_turn_cancel(self->turn);
        if (self->stopping) {
            host_turn_abandon(self->turn);
        }
        self->stopping = true;
    }
    chats_advance_locked(self->host);
    return (stop_report){stops, 0,
                         (self->turn && !stops) || cubby_count(self->queues[TASK_TURN]) > 0};
}

void host_chat_stop(host *host, const chat_name *name) {
    AUTO_CHAT chat *self = NULL;
    if (chat_hold(host, name, &self, NULL) < 0) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *dropped = cubby_array();
    pthread_mutex_lock(&host->chats.lock);
    stop_locked(self, NULL, dropped);
    pthread_mutex_unlock(&host->chats.lock);
    drop_woken(self, dropped);
    queue_drop(self, dropped);
}

static bool has_earlier_jobs(const chat *self, const char *sender, const char *run_id) {
    CUBBY_AUTO_VALUE cubby_value *running = host_jobs_list(
        self->host, &(job_choice){self->name.account, self->name.id, .sender = sender});
    bool has = false;
    for (size_t i = 0; i < cubby_count(running); i++) {
        has |= !cubby_text_equals(cubby_get_text(cubby_at(running, i), "run_id"), run_id);
    }
    return has;
}

stop_report host_chat_stop_for(host *host, const chat_name *name, const char *sender, bool any) {
    AUTO_CHAT chat *self = NULL;
    if (chat_hold(host, name, &self, NULL) < 0) {
        return (stop_report){0};
    }
    CUBBY_AUTO_VALUE cubby_value *dropped = cubby_array();
    pthread_mutex_lock(&host->chats.lock);
    CUBBY_AUTO_VALUE cubby_value *first =
        cubby_value_ref(self->turn ? self->turn->message : cubby_at(self->queues[TASK_TURN], 0));
    const char *whose = any ? cubby_get_string(first, "sender", NULL) : sender;
    char run_id[CUBBY_UUID_SIZE] = "";
    if (self->turn) {
        memcpy(run_id, self->turn->id, sizeof run_id);
    }
    bool is_second = self->stopping;
    stop_report report = stop_locked(self, whose, dropped);

    /* Messages that were to steer the turn are counted here, and not in a second notice. */
    CUBBY_AUTO_VALUE cubby_value *unpulled = report.stopped ? turn_unpulled(self->turn) : NULL;
    pthread_mutex_unlock(&host->chats.lock);
    size_t all = cubby_count(dropped);
    drop_woken(self, dropped);
    report.dropped = cubby_count(dropped) + cubby_count(unpulled);
    report.stopped |= all > cubby_count(dropped);
    job_choice own = {self->name.account, .launcher = self->launcher, .sender = sender};
    /* Hours of work must not go with a stop that was meant for one answer. */
    if (!(report.stopped || all > 0) || is_second) {
        report.stopped |= host_jobs_stop(host, &own) > 0;
    }
    report.jobs_go_on = has_earlier_jobs(self, sender, run_id);
    chat_finish(self, dropped, NULL);
    chat_finish(self, unpulled, NULL);
    return report;
}

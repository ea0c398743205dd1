/* A chat's queues: who steers and who waits, and the turn or command that each message gets. */
#include "tools/host/chat/gather.h"
#include "tools/host/internal.h"
#include "tools/host/store/inbox.h"
#include "tools/host/store/outbox.h"
#include "tools/host/turn/voice.h"

#include <cubby/log.h>

#define MAX_WAITING_IN_CHAT 100 /* But for a local one, which has its account to itself. */

static bool have_one_sender(const cubby_value *one, const cubby_value *other) {
    return cubby_value_equals(cubby_get(one, "sender"), cubby_get(other, "sender"));
}

static bool gathers(const chat *self, task_kind kind) {
    return kind == TASK_TURN && !chat_is_local(self);
}

/* Files that follow a turn's message at once belong to it. Later ones wait for their own question.
 * So does a voice note, since a plugin would not wait for its text.
 */
static bool may_join(const chat *self, const cubby_value *message) {
    return cubby_count(cubby_get(message, "attachments")) == 0 ||
           (gathers(self, TASK_TURN) && !message_is_woken(self->turn->message) &&
            !voice_is_in(self->host, message) &&
            gather_follows(self->turn->message, message, self->host->options.gather_ms));
}

/* Only /stop passes its sender's earlier messages. */
static bool steers_locked(const chat *self, const cubby_value *message) {
    if (!self->turn || self->stopping || cubby_get_bool(message, "is_command", false) ||
        message_is_woken(message) || !may_join(self, message) ||
        !have_one_sender(message, self->turn->message) || !turn_takes_steering(self->turn)) {
        return false;
    }
    bool is_first = true;
    for (size_t i = 0; is_first && i < cubby_count(self->queues[TASK_TURN]); i++) {
        const cubby_value *waiting = cubby_at(self->queues[TASK_TURN], i);
        is_first = message_is_woken(waiting) || !have_one_sender(message, waiting);
    }
    return is_first || cubby_text_equals(cubby_get_text(message, "text"), "/stop");
}

bool queue_has_room(chat *self, task_kind kind, const cubby_value *message) {
    CUBBY_LOCK(&self->host->chats.lock);
    bool fits = chat_is_local(self) || cubby_count(self->queues[kind]) < MAX_WAITING_IN_CHAT;
    return steers_locked(self, message) || (fits && shares_have_room_locked(self, message));
}

/* In the order in which they came, which matters for those that a run never pulled. */
static void insert_locked(chat *self, task_kind kind, const cubby_value *message) {
    cubby_value *queue = self->queues[kind];
    int64_t seq = cubby_get_int(message, "seq", INT64_MAX);
    size_t at = cubby_count(queue);
    while (at > 0 && cubby_get_int(cubby_at(queue, at - 1), "seq", 0) > seq) {
        at--;
    }
    cubby_array_insert_take(queue, at, cubby_value_ref(message));
    shares_count_waiting_locked(self, message, 1);
}

static void weigh(chat *self, cubby_value *message) {
    cubby_object_set_take(message, "load", cubby_int(background_load(self, message)));
}

void queue_add(chat *self, task_kind kind, cubby_value *message) {
    weigh(self, message);
    CUBBY_LOCK(&self->host->chats.lock);
    if (!steers_locked(self, message) || turn_steer(self->turn, message, NULL) < 0) {
        insert_locked(self, kind, message);
        chats_advance_locked(self->host);
    }
}

/* Their wait begins anew, since what belongs to them may be among what the platform has kept. */
void queue_restore(chat *self, const cubby_value *messages) {
    CUBBY_AUTO_VALUE cubby_value *restored = cubby_array();
    for (size_t i = 0; i < cubby_count(messages); i++) {
        cubby_value *message = cubby_value_copy(cubby_at(messages, i));
        cubby_object_set_take(message, "came_ms", cubby_int(cubby_now_ms()));
        weigh(self, message);
        cubby_array_push_take(restored, message);
    }
    CUBBY_LOCK(&self->host->chats.lock);
    for (size_t i = 0; i < cubby_count(restored); i++) {
        insert_locked(self, TASK_TURN, cubby_at(restored, i));
    }
    chats_advance_locked(self->host);
}

static int64_t share_due(const void *self, const cubby_value *first, int64_t load) {
    return halt_holds_turn_locked(self, first)
               ? CUBBY_NEVER
               : shares_due_locked(self, true, first, (turn_load)load);
}

static int64_t next_turn_due(const chat *self, int64_t now_ms, size_t *first) {
    return gather_due(self->queues[TASK_TURN], self->host->options.gather_ms, now_ms,
                      (gather_gate){share_due, self}, first);
}

int64_t queue_due_locked(const chat *self, task_kind kind, int64_t now_ms) {
    const cubby_value *first = cubby_at(self->queues[kind], 0);
    return !first                ? CUBBY_NEVER
           : gathers(self, kind) ? next_turn_due(self, now_ms, &(size_t){0})
           : kind == TASK_TURN   ? share_due(self, first, LOAD_WORDS)
                                 : shares_due_locked(self, false, first, LOAD_WORDS);
}

static cubby_value *take_next(chat *self, task_kind kind, int64_t now_ms) {
    cubby_value *queue = self->queues[kind];
    if (gathers(self, kind)) {
        size_t first = 0;
        next_turn_due(self, now_ms, &first);
        return gather_take(queue, first, self->host->options.gather_ms);
    }
    cubby_value *message = cubby_value_ref(cubby_at(queue, 0));
    cubby_array_remove(queue, 0, 1);
    return message;
}

/* The turn is made here, so that its sender's very next message finds it. */
void queue_take_locked(chat *self, task_kind kind, int64_t now_ms) {
    size_t before = cubby_count(self->queues[kind]);
    const cubby_value *message = self->taken[kind] = take_next(self, kind, now_ms);
    shares_count_waiting_locked(self, message,
                                -(int64_t)(before - cubby_count(self->queues[kind])));
    if (!cubby_get_bool(message, "is_command", false) &&
        turn_new(self, message, &self->turn, NULL) == 0) {
        self->turn->is_queued = true;
        self->runs_turn = true;
    }
}

/* Synced: a turn that a power cut ends is not silently run again. No local message ever is. */
int chat_begin_start(chat *self, const cubby_value *messages, database **transaction,
                     cubby_error *error) {
    database *tables = self->host->database;
    CUBBY_TRY(database_begin(tables, chat_is_local(self) ? DATABASE_UNSYNCED : DATABASE_SYNCED,
                             transaction, error));
    return inbox_start(tables, messages, error);
}

/* Not synced: after a power cut the messages are still open, and get a notice or a turn. */
int chat_store_finish(chat *self, const cubby_value *messages, const cubby_value *replies,
                      cubby_error *error) {
    database *tables = self->host->database;
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(database_begin(tables, DATABASE_UNSYNCED, &transaction, error));
    CUBBY_TRY(inbox_close(tables, messages, error));
    CUBBY_TRY(outbox_add(tables, self->address, replies, error));
    return database_commit(&transaction, error);
}

void chat_finish(chat *self, const cubby_value *messages, const cubby_value *replies) {
    cubby_error error;
    bool stored = cubby_count(messages) + cubby_count(replies) == 0 ||
                  chat_store_finish(self, messages, replies, &error) == 0;
    if (!stored) {
        cubby_log(CUBBY_LOG_INFO, "a reply in %s is not stored: %s", self->launcher, error.message);
    }
    if (cubby_count(replies) > 0) {
        sender_send(self, stored ? NULL : replies);
    }
}

static void finish_with(chat *self, const cubby_value *message, reply_kind kind, cubby_text text) {
    CUBBY_AUTO_VALUE cubby_value *done = gather_members(message);
    CUBBY_AUTO_VALUE cubby_value *replies = replies_of(self, kind, NULL, message, text);
    chat_finish(self, done, replies);
}

/* A local user has dropped only their own messages, and knows it. */
void queue_drop(chat *self, const cubby_value *messages) {
    size_t count = cubby_count(messages);
    CUBBY_AUTO_VALUE cubby_value *words =
        count == 0 || chat_is_local(self)
            ? NULL
            : cubby_string_printf("Stopped. %zu waiting message%s will get no answer.", count,
                                  count == 1 ? "" : "s");
    CUBBY_AUTO_VALUE cubby_value *notice =
        replies_of(self, REPLY_NOTICE, NULL, NULL, cubby_as_text(words));
    chat_finish(self, messages, notice);
}

static int start_command(chat *self, const cubby_value *message, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *messages = CUBBY_ARRAY_OF(cubby_value_ref(message));
    AUTO_TRANSACTION database *transaction = NULL;
    CUBBY_TRY(chat_begin_start(self, messages, &transaction, error));
    return database_commit(&transaction, error);
}

/* A local command runs on a full disk too. */
static void run_command(chat *self, const cubby_value *message) {
    const host_options *options = &self->host->options;
    host_message view = message_view(self, message);
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    cubby_error error;
    int code = start_command(self, message, &error);
    if (code == 0 || chat_is_local(self)) {
        code = options->policy.run_command(options->user, self->host, &view, &reply, &error);
    }
    finish_with(self, message, code < 0 || !chat_is_local(self) ? REPLY_NOTICE : REPLY_ANSWER,
                code < 0 ? cubby_text_of(error.message) : cubby_as_text(reply));
}

/* A file that has just failed is not tried again at once. */
static void deliver_after(host_turn *turn) {
    const cubby_value *failure = NULL;
    for (size_t i = 0; !failure && i < cubby_count(turn->deliveries); i++) {
        failure = cubby_get(cubby_at(turn->deliveries, i), "error");
    }
    cubby_error error;
    if (failure) {
        cubby_fail(&error, CUBBY_SYSTEM, "cannot deliver a file: %s", cubby_as_text(failure).data);
    }
    if (failure || chat_deliver_waiting(turn->chat, turn, false, &error) < 0) {
        host_observe_take(turn->host, turn, "undelivered",
                          CUBBY_OBJECT_OF({"error", cubby_string(error.message)}));
    }
}

/* Steering that came too late for the run gets the next turn. If the user stopped this one it is
 * dropped, and this gives it. */
static cubby_value *leave_turn(chat *self, bool *was_stopped) {
    CUBBY_LOCK(&self->host->chats.lock);
    *was_stopped = self->stopping;
    CUBBY_AUTO_VALUE cubby_value *unpulled = turn_unpulled(CUBBY_MOVE(self->turn));
    if (self->stopping) {
        self->stopping = false;
        return CUBBY_MOVE(unpulled);
    }
    for (size_t i = 0; i < cubby_count(unpulled); i++) {
        insert_locked(self, TASK_TURN, cubby_at(unpulled, i));
    }
    return NULL;
}

/* The agent's account of a failure does not say what a turn was for that nobody has just asked for.
 */
static void explain_failed_wake(host_turn *turn) {
    bool has_failed =
        turn->failure || cubby_text_starts_with(cubby_as_text(turn->finish_reason), "runner.");
    if (has_failed && message_is_woken(turn->message) && cubby_count(turn->unanswered) == 0 &&
        !cubby_cancel_is_set(turn->stopping)) {
        CUBBY_AUTO_VALUE cubby_value *notice =
            wake_notice(turn->chat, turn->message, "That is what I could not finish.");
        chat_finish(turn->chat, NULL, notice);
    }
}

static void run_turn(chat *self, host_turn *turn) {
    const host_options *options = &self->host->options;
    turn_settings settings = {0};
    if (options->policy.prepare) {
        host_message view = message_view(self, turn->message);
        options->policy.prepare(options->user, &view, &settings);
    }
    turn_configure(turn, &settings);
    sender_show_typing(self, turn_check_sender(turn, NULL) == 0);
    turn_run(turn);
    sender_show_typing(self, false);
    if (chat_is_local(self)) {
        deliver_after(turn);
    } else {
        explain_failed_wake(turn);
    }
    bool was_stopped = false;
    CUBBY_AUTO_VALUE cubby_value *dropped = leave_turn(self, &was_stopped);
    queue_drop(self, dropped);
    jobs_end_turn(turn, was_stopped);
    turn_free(turn);
}

void queue_run(chat *self, task_kind kind) {
    pthread_mutex_lock(&self->host->chats.lock);
    CUBBY_AUTO_VALUE cubby_value *message = CUBBY_MOVE(self->taken[kind]);
    host_turn *turn = self->turn;
    pthread_mutex_unlock(&self->host->chats.lock);
    if (cubby_get_bool(message, "is_command", false)) {
        run_command(self, message);
    } else if (turn) {
        run_turn(self, turn);
    } else {
        finish_with(self, message, REPLY_NOTICE,
                    cubby_text_of("There is no memory left for this message."));
    }
}

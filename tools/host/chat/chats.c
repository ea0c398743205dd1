/* The chats that have work, and the threads that do it. */
#include "system/thread.h"
#include "tools/host/internal.h"

#include <cubby/log.h>
#include <string.h>

#define MAX_ID_BYTES 1024
#define THREAD_RETRY_MS 200
#define SEND_GRACE_MS 5000

/* More wait their turn. Turns are counted for all accounts together: the plugin's connection takes
 * 120 calls, and if models held them all, no run could pull its /stop. The rest are for each
 * account, so that one platform's trouble holds no other up. A send takes a thread and a
 * connection, about 200 KiB, and no platform works faster for being asked more at once. */
static const size_t max_running[TASK_KINDS] = {
    [TASK_TURN] = 100, [TASK_COMMAND] = 16, [TASK_SEND] = 64};

typedef struct task {
    chat *chat;
    task_kind kind;
} task;

bool chat_is_local(const chat *self) {
    return !self->name.account;
}

static size_t running_locked(const chat *self, task_kind kind) {
    return kind == TASK_TURN ? self->host->chats.turns : self->account->running[kind];
}

static bool is_busy_locked(const chat *self) {
    return self->running[TASK_TURN] || self->running[TASK_COMMAND] ||
           cubby_count(self->queues[TASK_TURN]) + cubby_count(self->queues[TASK_COMMAND]) > 0;
}

static void chat_free(chat *self) {
    cubby_value *owned[] = {self->address, self->queues[TASK_TURN], self->queues[TASK_COMMAND]};
    for (size_t i = 0; i < CUBBY_COUNT(owned); i++) {
        cubby_value_free(owned[i]);
    }
    sender_clear(&self->sender);
    free(self);
}

int id_check(const char *thing, const char *id, cubby_error *error) {
    cubby_text text = cubby_text_of(id);
    if (id && (text.size == 0 || text.size > MAX_ID_BYTES || !cubby_text_is_utf8(text))) {
        return cubby_fail(error, CUBBY_INVALID, "a %s's id takes 1 to %d bytes of UTF-8", thing,
                          MAX_ID_BYTES);
    }
    return 0;
}

int chat_hold(host *host, const chat_name *name, chat **held, cubby_error *error) {
    account *owner = account_find(host, name->account);
    if (!owner) {
        return cubby_fail(error, CUBBY_INVALID, "there is no account %s", name->account);
    }
    CUBBY_TRY(id_check("chat", name->id ?: "", error));
    CUBBY_TRY(id_check("thread", name->thread, error));
    chat_name first = *name;
    first.id = moves_first_id(owner, name->id);
    CUBBY_AUTO_VALUE cubby_value *address = address_of(&first, host->holder);
    if (cubby_value_failed(address)) {
        return cubby_fail_memory(error);
    }
    const char *launcher = cubby_get_string(address, "launcher", "");
    CUBBY_LOCK(&host->chats.lock);
    chat *found = TAILQ_FIRST(&host->chats.list);
    while (found && strcmp(found->launcher, launcher) != 0) {
        found = TAILQ_NEXT(found, link);
    }
    if (!found) {
        if (!(found = malloc(sizeof *found))) {
            return cubby_fail_memory(error);
        }
        *found = (chat){.host = host,
                        .account = owner,
                        .address = cubby_value_ref(address),
                        .name = address_chat(address),
                        .launcher = launcher,
                        .sender = {.due_ms = CUBBY_NEVER,
                                   .unstored = cubby_array(),
                                   .lock = PTHREAD_MUTEX_INITIALIZER},
                        .question = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER},
                        .queues = {cubby_array(), cubby_array()}};
        found->name.later_id = moves_later_id(owner, first.id);
        TAILQ_INSERT_TAIL(&host->chats.list, found, link);
    }
    found->holders++;
    *held = found;
    return 0;
}

void chat_release_locked(chat *self) {
    if (--self->holders == 0 && !is_busy_locked(self) && self->sender.due_ms == CUBBY_NEVER) {
        TAILQ_REMOVE(&self->host->chats.list, self, link);
        chat_free(self);
    }
}

void chat_release(chat **held) {
    if (*held) {
        CUBBY_LOCK(&(*held)->host->chats.lock);
        chat_release_locked(CUBBY_MOVE(*held));
    }
}

static void end_thread_locked(chats *self) {
    if (--self->threads == 0) {
        pthread_cond_broadcast(&self->changed);
    }
}

static bool start_thread_locked(chats *self, const char *name, void *(*run)(void *),
                                void *argument) {
    pthread_t thread;
    if (!thread_start(&thread, name, run, argument)) {
        cubby_log(CUBBY_LOG_WARNING, "a chat must wait: cannot start a thread: %s",
                  strerror(errno));
        return false;
    }
    pthread_detach(thread);
    self->threads++;
    return true;
}

/* The chat goes to the back, so that a busy one keeps no other waiting. True if it is now idle. */
static bool end_task(chat *self, task_kind kind) {
    chats *all = &self->host->chats;
    CUBBY_LOCK(&all->lock);
    self->running[kind] = false;
    self->account->running[kind]--;
    all->turns -= kind == TASK_TURN;
    self->runs_turn &= kind != TASK_TURN;
    if (kind != TASK_SEND) {
        shares_give_back_locked(self, kind == TASK_TURN);
    }
    TAILQ_REMOVE(&all->list, self, link);
    TAILQ_INSERT_TAIL(&all->list, self, link);
    chats_advance_locked(self->host);
    return kind != TASK_SEND && !is_busy_locked(self);
}

static void *run_task(void *user) {
    chat *self = ((task *)user)->chat;
    task_kind kind = ((task *)user)->kind;
    host *host = self->host;
    free(user);
    if (kind == TASK_SEND) {
        sender_run(self);
    } else {
        queue_run(self, kind);
    }
    if (end_task(self, kind)) {
        host_observe_take(host, NULL, "idle", cubby_object());
    }
    CUBBY_LOCK(&host->chats.lock);
    chat_release_locked(self);
    end_thread_locked(&host->chats);
    return NULL;
}

/* The thread waits for the chats' lock before it looks at what the task has taken. */
static bool start_task(chat *self, task_kind kind, int64_t now) {
    task *made = malloc(sizeof *made);
    if (!made) {
        return false;
    }
    *made = (task){self, kind};
    if (!start_thread_locked(&self->host->chats, "chat", run_task, made)) {
        free(made);
        return false;
    }
    self->holders++;
    self->running[kind] = true;
    if (kind != TASK_SEND) {
        queue_take_locked(self, kind, now);
        shares_take_locked(self, kind == TASK_TURN, self->taken[kind]);
    }
    self->account->running[kind]++;
    self->host->chats.turns += kind == TASK_TURN;
    return true;
}

/* Gives when the next task that waits only for its time is due. */
static int64_t start_due_tasks(chats *all) {
    int64_t now = cubby_now_ms(), next = CUBBY_NEVER;
    for (chat *self = TAILQ_FIRST(&all->list); self && !all->closing;
         self = TAILQ_NEXT(self, link)) {
        for (task_kind kind = 0; kind < TASK_KINDS; kind++) {
            if (self->running[kind] || running_locked(self, kind) >= max_running[kind] ||
                (kind == TASK_SEND && halt_holds_sends_locked(self))) {
                continue;
            }
            int64_t due =
                kind == TASK_SEND ? self->sender.due_ms : queue_due_locked(self, kind, now);
            if (due <= now) {
                due = start_task(self, kind, now) ? CUBBY_NEVER : now + THREAD_RETRY_MS;
            }
            next = due < next ? due : next;
        }
    }
    return next;
}

/* One thread for all that waits for its time. It starts when something first does. */
static void *run_clock(void *user) {
    chats *all = user;
    CUBBY_LOCK(&all->lock);
    while (!all->closing) {
        all->clock_ms = start_due_tasks(all);
        cubby_wait_cond((cubby_wait){all->clock_ms}, &all->changed, &all->lock, "the clock", NULL);
    }
    end_thread_locked(all);
    return NULL;
}

void chats_advance_locked(host *host) {
    chats *all = &host->chats;
    int64_t next = start_due_tasks(all);
    if (next != CUBBY_NEVER && !all->has_clock) {
        all->has_clock = start_thread_locked(all, "chat-clock", run_clock, all);
    }
    if (next < all->clock_ms || all->shares.picture_waiters > 0) {
        pthread_cond_broadcast(&all->changed);
    }
}

void chats_init(chats *self) {
    *self = (chats){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&self->list);
}

/* A send that is cut may have arrived, and some platforms would get it again at the next start. */
static void await_sends(chats *all) {
    cubby_wait wait = cubby_wait_for(SEND_GRACE_MS);
    CUBBY_LOCK(&all->lock);
    pthread_cond_broadcast(&all->changed);
    while (all->threads > 0 &&
           cubby_wait_cond(wait, &all->changed, &all->lock, "a send", NULL) == 0) {
    }
}

void chats_close(host *host) {
    chats *all = &host->chats;
    pthread_mutex_lock(&all->lock);
    all->closing = true;
    pthread_mutex_unlock(&all->lock);
    if (host->closing && host->sends_cut) {
        cubby_cancel_set(host->closing);
        await_sends(all);
        cubby_cancel_set(host->sends_cut);
    }
    CUBBY_LOCK(&all->lock);
    while (all->threads > 0) {
        pthread_cond_wait(&all->changed, &all->lock);
    }
    for (chat *self = TAILQ_FIRST(&all->list), *next; self; self = next) {
        next = TAILQ_NEXT(self, link);
        chat_free(self);
    }
    for (size_t i = 0; i < all->account_count; i++) {
        account_clear(&all->accounts[i]);
    }
    free(all->accounts);
}

chat_status host_chat_status(host *host, const chat_name *name) {
    chat_status status = {0};
    AUTO_CHAT chat *self = NULL;
    if (chat_hold(host, name, &self, NULL) == 0) {
        pthread_mutex_lock(&self->question.lock);
        if (self->question.open) {
            memcpy(status.question, self->question.key, sizeof status.question);
        }
        pthread_mutex_unlock(&self->question.lock);
        CUBBY_LOCK(&host->chats.lock);
        status.busy = is_busy_locked(self);
    }
    return status;
}

/* Threads start when jobs are due, and end when none is left. */
#include "tools/bot/network/backlog.h"

#include "system/thread.h"
#include "tools/bot/network/events.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

enum {
    MAX_THREADS = 8,
    MAX_RETRYING = 4, /* So that jobs that hang each time leave threads for new ones. */
    MAX_TRIES = 10,
    CROWD = 1000,
};

typedef struct entry {
    TAILQ_ENTRY(entry) link;
    int64_t due_ms, tries;
    bool is_running;
    char key[];
} entry;

typedef struct slot {
    backlog *owner;
    pthread_t thread;
    bool is_started, has_ended;
} slot;

struct backlog {
    const platform_listener *listener;
    backlog_worker worker;
    cubby_wait wait;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    cubby_value *place;
    cubby_value *jobs;     /* By key. Each has an entry once it has been stored. */
    cubby_value *failures; /* {key: count}. A new connection does not start the count again. */
    bool is_stored;
    TAILQ_HEAD(, entry) entries;
    size_t entry_count, retrying;
    slot slots[MAX_THREADS];
};

int backlog_open(const platform_listener *listener, backlog_worker worker, cubby_wait wait,
                 backlog **opened, cubby_value **place, cubby_error *error) {
    backlog *self = *opened = calloc(1, sizeof *self);
    if (!self || !(self->wait.cancel = cubby_cancel_new(wait.cancel))) {
        return cubby_fail_memory(error);
    }
    CUBBY_AUTO_VALUE cubby_value *stored = NULL;
    cubby_json_parse(cubby_text_of(listener->cursor), &stored, NULL);
    const cubby_value *last = cubby_get(stored, "place");
    self->listener = listener;
    self->worker = worker;
    self->wait.deadline_ms = wait.deadline_ms;
    self->jobs = event_with_take(cubby_object(), cubby_value_ref(cubby_get(stored, "jobs")));
    self->failures =
        event_with_take(cubby_object(), cubby_value_ref(cubby_get(stored, "failures")));
    TAILQ_INIT(&self->entries);
    *place = last ? cubby_value_ref(last) : NULL;
    return 0;
}

static int store_locked(backlog *self, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *cursor = CUBBY_OBJECT_OF(
        {"place", cubby_value_ref(self->place)}, {"jobs", cubby_value_ref(self->jobs)},
        {"failures", cubby_value_ref(self->failures)});
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(cursor);
    int code = cubby_value_failed(json)
                   ? cubby_fail_memory(error)
                   : host_set_cursor(self->listener->host, self->listener->account,
                                     cubby_as_text(json).data, error);
    self->is_stored = code == 0;
    return code;
}

void backlog_close(backlog **opened) {
    backlog *self = CUBBY_MOVE(*opened);
    if (self && self->wait.cancel) {
        cubby_cancel_set(self->wait.cancel);
        for (slot *one = self->slots; one < self->slots + MAX_THREADS; one++) {
            if (one->is_started) {
                pthread_join(one->thread, NULL);
            }
        }
        if (self->place && !self->is_stored) {
            store_locked(self, NULL);
        }
        for (entry *one = TAILQ_FIRST(&self->entries), *next; one; one = next) {
            next = TAILQ_NEXT(one, link);
            free(one);
        }
        cubby_cancel_free(self->wait.cancel);
        cubby_value_free(self->place);
        cubby_value_free(self->jobs);
        cubby_value_free(self->failures);
    }
    free(self);
}

static int64_t count_failure(backlog *self, const char *key) {
    CUBBY_LOCK(&self->lock);
    int64_t count = cubby_get_int(self->failures, key, 0) + 1;
    cubby_object_set_take(self->failures, key, cubby_int(count));
    self->is_stored = false;
    return count;
}

/* Gives whether the job is over. */
static bool try_job(backlog *self, entry *one, const cubby_value *job) {
    const backlog_worker *worker = &self->worker;
    backlog_try attempt = {one->key, job, self->wait};
    cubby_error cause, error;
    int code = worker->run(worker->user, &attempt, &cause);
    if (code == 0 || cubby_cancel_is_set(self->wait.cancel)) {
        return code == 0;
    }
    int64_t failures = code == CUBBY_BUSY ? 0 : count_failure(self, one->key);
    if (!worker->give_up || ((failure_is_final(code) || failures >= MAX_TRIES) &&
                             worker->give_up(worker->user, &attempt, &cause, &error) == 0)) {
        return true;
    }
    cubby_log(one->tries == 0 && code != CUBBY_BUSY ? CUBBY_LOG_WARNING : CUBBY_LOG_INFO,
              "%s is behind in %s, and will try again: %s", self->listener->account, one->key,
              cause.message);
    one->tries++;
    one->due_ms = cubby_now_ms() + MAX(attempt.retry_after_ms, retry_delay_ms(one->tries));
    return false;
}

static cubby_value *starting_at_take(cubby_value *job, const cubby_value *from) {
    if (from) {
        cubby_object_set_take(job, "from", cubby_value_ref(from));
    }
    return job;
}

/* A job that is done twice does no harm, so the cursor is written only after the last. */
static void end_job_locked(backlog *self, entry *one, const cubby_value *job) {
    const cubby_value *latest = cubby_get(self->jobs, one->key);
    self->is_stored = false;
    cubby_object_remove(self->failures, one->key);
    TAILQ_REMOVE(&self->entries, one, link);
    if (latest != job) {
        cubby_object_set_take(self->jobs, one->key,
                              starting_at_take(cubby_value_copy(latest), cubby_get(job, "to")));
        one->tries = 0;
        TAILQ_INSERT_TAIL(&self->entries, one, link);
        return;
    }
    cubby_object_remove(self->jobs, one->key);
    free(one);
    if (--self->entry_count == 0 && cubby_count(self->jobs) == 0) {
        store_locked(self, NULL);
    }
}

/* The one that is due first. NULL if the other threads have all that may run. */
static entry *next_locked(backlog *self) {
    entry *one, *next = NULL;
    TAILQ_FOREACH(one, &self->entries, link) {
        if (!one->is_running && (one->tries == 0 || self->retrying < MAX_RETRYING) &&
            (!next || one->due_ms < next->due_ms)) {
            next = one;
        }
    }
    return next;
}

static void run_locked(backlog *self, entry *one) {
    CUBBY_AUTO_VALUE cubby_value *job = cubby_value_ref(cubby_get(self->jobs, one->key));
    bool is_retry = one->tries > 0;
    one->is_running = true;
    self->retrying += is_retry;
    pthread_mutex_unlock(&self->lock);
    bool is_over = try_job(self, one, job);
    pthread_mutex_lock(&self->lock);
    one->is_running = false;
    self->retrying -= is_retry;
    if (is_over) {
        end_job_locked(self, one, job);
    }
}

static void *work(void *user) {
    slot *own = user;
    backlog *self = own->owner;
    CUBBY_LOCK(&self->lock);
    for (entry *one; cubby_wait_check(self->wait, "", NULL) == 0 && (one = next_locked(self));) {
        int64_t left_ms = one->due_ms - cubby_now_ms();
        if (left_ms > 0) {
            cubby_wait_cond(cubby_wait_within(self->wait, left_ms), &self->changed, &self->lock, "",
                            NULL);
        } else {
            run_locked(self, one);
        }
    }
    own->has_ended = true;
    return NULL;
}

/* One for each entry, as far as they go. */
static int start_threads_locked(backlog *self, cubby_error *error) {
    size_t living = 0;
    for (slot *one = self->slots; one < self->slots + MAX_THREADS; one++) {
        if (one->has_ended) {
            pthread_join(one->thread, NULL);
            *one = (slot){0};
        }
        living += one->is_started;
    }
    for (slot *one = self->slots; living < MIN(self->entry_count, MAX_THREADS); one++) {
        if (!one->is_started) {
            one->owner = self;
            if (!(one->is_started = thread_start(&one->thread, "backlog", work, one))) {
                return cubby_fail_errno(error, "cannot start a thread");
            }
            living++;
        }
    }
    pthread_cond_broadcast(&self->changed);
    return 0;
}

/* An object keeps its keys in order, so those that have no entry yet are its last. */
int backlog_store_take(backlog *self, cubby_value *place, cubby_error *error) {
    CUBBY_LOCK(&self->lock);
    CUBBY_AUTO_VALUE cubby_value *before = self->place;
    self->place = place;
    CUBBY_TRY(self->is_stored && cubby_value_equals(before, place) ? 0 : store_locked(self, error));
    size_t known = self->entry_count;
    for (; self->entry_count < cubby_count(self->jobs); self->entry_count++) {
        cubby_text key = cubby_key_at(self->jobs, self->entry_count);
        entry *one = calloc(1, sizeof *one + key.size + 1);
        if (!one) {
            return cubby_fail_memory(error);
        }
        memcpy(one->key, key.data, key.size);
        TAILQ_INSERT_TAIL(&self->entries, one, link);
    }
    return self->entry_count > known ? start_threads_locked(self, error) : 0;
}

void backlog_add_take(backlog *self, const char *key, cubby_value *job) {
    CUBBY_LOCK(&self->lock);
    cubby_object_set_take(self->jobs, key,
                          starting_at_take(job, cubby_get(cubby_get(self->jobs, key), "from")));
    self->is_stored = false;
}

bool backlog_has(backlog *self, const char *key) {
    CUBBY_LOCK(&self->lock);
    return cubby_get(self->jobs, key) != NULL;
}

bool backlog_is_crowded(backlog *self) {
    CUBBY_LOCK(&self->lock);
    return cubby_count(self->jobs) >= CROWD;
}

void backlog_forget(backlog *self) {
    cubby_value_free(self->jobs);
    cubby_value_free(self->failures);
    self->jobs = cubby_object();
    self->failures = cubby_object();
}

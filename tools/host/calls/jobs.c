/* A job is one action of a box, made on a thread of its own. */
#include "tools/host/calls/jobs.h"

#include <cubby/log.h>
#include <string.h>

#define MAX_JOBS 1024
#define MAX_ENDED_JOBS 64
#define MAX_NAME_BYTES 64
#define MAX_WAIT_SEC 170
#define STOP_WAIT_MS 2000

typedef struct job {
    LIST_ENTRY(job) link;
    jobs *owner;
    client *boxes;
    cubby_value *action, *box_id, *run_id;
    pthread_t thread;
    cubby_cancel *cancel;

    /* Under the owner's lock. */
    pthread_cond_t ended;
    cubby_value *observation; /* Once it has ended. */
    size_t followers;
    bool kept; /* Somebody was told that it runs, and may come back for its result. */
} job;

static void *job_thread(void *user) {
    job *self = user;
    cubby_value *observation =
        client_act(self->boxes, cubby_as_string(self->box_id, ""), self->action, NULL,
                   (cubby_wait){CUBBY_NEVER, self->cancel});
    CUBBY_LOCK(&self->owner->lock);
    self->observation = observation;
    pthread_cond_broadcast(&self->ended);
    return NULL;
}

static void job_free(job *self) {
    cubby_value_free(self->action);
    cubby_value_free(self->box_id);
    cubby_value_free(self->run_id);
    cubby_value_free(self->observation);
    cubby_cancel_free(self->cancel);
    free(self);
}

static void job_remove(job *self) {
    LIST_REMOVE(self, link);
    pthread_join(self->thread, NULL);
    job_free(self);
}

/* Forgets the oldest results that nobody has come for. Gives the number of jobs that stay. */
static size_t tidy_locked(jobs *self) {
    size_t count = 0, ended = 0;
    for (job *each = LIST_FIRST(&self->list), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->observation && each->followers == 0 && ++ended > MAX_ENDED_JOBS) {
            job_remove(each);
        } else {
            count++;
        }
    }
    return count;
}

/* The job's limit stands in for a `timeout_sec` that is missing or longer. */
static cubby_value *action_of(const job_order *order) {
    cubby_value *action = cubby_value_copy(order->action);
    cubby_object_set_take(action, "id", cubby_value_ref(cubby_get(order->job, "name")));
    const cubby_value *arguments = cubby_get(action, "arguments");
    const cubby_value *asked = cubby_get(arguments, "timeout_sec");
    int64_t limit = cubby_get_int(order->job, "limit_sec", 0);
    if (limit > 0 && cubby_value_is(arguments, CUBBY_OBJECT) &&
        (cubby_value_is(asked, CUBBY_NULL) || cubby_as_int(asked, 0) > limit)) {
        cubby_value *limited = cubby_value_copy(arguments);
        cubby_object_set_take(limited, "timeout_sec", cubby_int(limit));
        cubby_object_set_take(action, "arguments", limited);
    }
    return action;
}

static int start_locked(jobs *self, const job_order *order, cubby_error *error) {
    if (tidy_locked(self) >= MAX_JOBS) {
        return cubby_fail(error, CUBBY_BUSY, "%d commands are running already", MAX_JOBS);
    }
    job *made = malloc(sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    *made = (job){.owner = self,
                  .boxes = order->boxes,
                  .action = action_of(order),
                  .box_id = cubby_string(order->box_id),
                  .run_id = cubby_string(order->run_id),
                  .cancel = cubby_cancel_new(NULL),
                  .ended = PTHREAD_COND_INITIALIZER};
    errno = made->cancel ? pthread_create(&made->thread, NULL, job_thread, made) : ENOMEM;
    if (errno != 0) {
        int code = cubby_fail_errno(error, "cannot start the command");
        job_free(made);
        return code;
    }
    LIST_INSERT_HEAD(&self->list, made, link);
    return 0;
}

/* `found` stays NULL if the box has no job of that name. */
static int join(jobs *self, const job_order *order, cubby_wait wait, job **found,
                cubby_error *error) {
    const cubby_value *name = cubby_get(order->job, "name");
    if (cubby_as_text(name).size == 0 || cubby_as_text(name).size > MAX_NAME_BYTES) {
        return cubby_fail(error, CUBBY_INVALID, "a job's name has 1 to %d bytes", MAX_NAME_BYTES);
    }
    CUBBY_LOCK(&self->lock);
    CUBBY_TRY(cubby_wait_check(wait, "the command", error));
    CUBBY_TRY(order->action ? start_locked(self, order, error) : 0);
    job *each = LIST_FIRST(&self->list);
    while (each && !(cubby_value_equals(cubby_get(each->action, "id"), name) &&
                     cubby_text_equals(cubby_as_text(each->box_id), order->box_id))) {
        each = LIST_NEXT(each, link);
    }
    if (each) {
        each->followers++;
        each->kept |= !order->action;
    }
    *found = each;
    return 0;
}

static cubby_value *await_observation(job *self, cubby_wait wait) {
    pthread_mutex_t *lock = &self->owner->lock;
    CUBBY_LOCK(lock);
    while (!self->observation && cubby_wait_cond(wait, &self->ended, lock, "the job", NULL) == 0) {
    }
    return self->observation ? cubby_value_ref(self->observation) : NULL;
}

static void leave(job *self, bool has_result) {
    CUBBY_LOCK(&self->owner->lock);
    if (--self->followers == 0 && has_result && !self->kept) {
        job_remove(self);
    }
}

static cubby_value *result_so_far(const job *self, bool stop, cubby_wait wait) {
    CUBBY_AUTO_VALUE cubby_value *progress = NULL;
    CUBBY_AUTO_VALUE cubby_value *data =
        CUBBY_OBJECT_OF({"box", cubby_value_ref(self->box_id)},
                        {"id", cubby_value_ref(cubby_get(self->action, "id"))});
    client_call(self->boxes, "progress", data, cubby_wait_within(wait, 500), &progress, NULL);
    return CUBBY_OBJECT_OF({"ok", cubby_bool(!stop)},
                           {"status", cubby_string(stop ? "stopped" : "running")},
                           {"content", cubby_string_text(cubby_get_text(progress, "output"))});
}

int jobs_serve(jobs *self, const job_order *order, cubby_wait wait, cubby_value **result,
               cubby_error *error) {
    job *found = NULL;
    CUBBY_TRY(join(self, order, wait, &found, error));
    if (!found) {
        *result = CUBBY_OBJECT_OF({"ok", cubby_bool(false)}, {"status", cubby_string("lost")});
        return 0;
    }
    bool stop = cubby_get_bool(order->job, "stop", false);
    int64_t seconds = cubby_get_int(order->job, "wait_sec", 0);
    seconds = stop || seconds < 0 ? 0 : seconds < MAX_WAIT_SEC ? seconds : MAX_WAIT_SEC;
    CUBBY_AUTO_VALUE cubby_value *observation =
        await_observation(found, cubby_wait_within(wait, seconds * 1000));
    int code = observation_check(observation, error);
    if (!observation) {
        *result = result_so_far(found, stop, wait);
    } else if (code == 0) {
        *result = cubby_value_ref(cubby_get(observation, "result"));
    } else if (code == CUBBY_CANCELLED && cubby_cancel_is_set(found->cancel)) {
        /* A failure would leave a later run thinking that it still runs. */
        *result = result_so_far(found, true, wait);
        code = 0;
    }
    if (!observation && stop) {
        cubby_cancel_set(found->cancel);
        cubby_value_free(await_observation(found, cubby_wait_within(wait, STOP_WAIT_MS)));
    }
    leave(found, observation != NULL);
    return code;
}

bool jobs_cancel(jobs *self, const char *run_id) {
    CUBBY_LOCK(&self->lock);
    bool any = false;
    for (job *each = LIST_FIRST(&self->list); each; each = LIST_NEXT(each, link)) {
        if (cubby_text_equals(cubby_as_text(each->run_id), run_id)) {
            any |= !each->observation && !cubby_cancel_is_set(each->cancel);
            cubby_cancel_set(each->cancel);
        }
    }
    return any;
}

void jobs_clear(jobs *self) {
    for (job *each = LIST_FIRST(&self->list); each; each = LIST_NEXT(each, link)) {
        CUBBY_AUTO_VALUE cubby_value *observation = await_observation(each, cubby_wait_for(0));
        if (!observation && !cubby_cancel_is_set(each->cancel)) {
            cubby_log(CUBBY_LOG_WARNING, "a command was still running, and ends with this program");
        }
        cubby_cancel_set(each->cancel);
    }
    for (job *each = LIST_FIRST(&self->list), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        job_remove(each);
    }
}

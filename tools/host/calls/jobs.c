/* A job is one action of a box, made on a thread of its own. */
#include "tools/host/calls/job.h"
#include "tools/host/store/talk.h"
#include "tools/host/turn/log.h"
#include "tools/host/wake.h"

#include <cubby/log.h>
#include <string.h>

#define MAX_JOBS 1024
#define MAX_ENDED_JOBS 64
#define MAX_NAME_BYTES 64
#define MAX_LABEL_BYTES 80
#define MAX_COMMAND_BYTES 1000
#define MAX_WAIT_SEC 170
#define STOP_WAIT_MS 2000
#define FORGET_LOOK_MS 20

static bool fact_is(const job *self, const char *fact, const char *wanted) {
    return !wanted || cubby_text_equals(cubby_get_text(self->facts, fact), wanted);
}

bool job_is_chosen(const job *self, const job_choice *choice) {
    return fact_is(self, "account", choice->account ?: "") && fact_is(self, "chat", choice->chat) &&
           fact_is(self, "launcher", choice->launcher) && fact_is(self, "sender", choice->sender) &&
           fact_is(self, "run_id", choice->run_id) &&
           (!choice->number || cubby_get_int(self->facts, "number", 0) == choice->number);
}

job_choice job_choice_of_chat(const host_turn *turn) {
    return (job_choice){turn->chat->name.account, turn->chat->name.id};
}

bool job_is_running_locked(const job *self) {
    return !self->observation && !cubby_cancel_is_set(self->cancel);
}

void job_set_locked(job *self, const char *fact, cubby_value *value) {
    CUBBY_AUTO_VALUE cubby_value *before = self->facts;
    self->facts = cubby_value_copy(before);
    cubby_object_set_take(self->facts, fact, value);
    job_row_update_locked(self);
}

void job_stop_locked(job *self) {
    job_row_remove_locked(self);
    self->has_place = false;
    if (self->cancel) {
        cubby_cancel_set(self->cancel);
    }
}

static void *job_thread(void *user) {
    job *self = user;
    cubby_value *observation =
        client_act(self->boxes, cubby_as_string(self->box_id, ""), self->action, NULL,
                   (cubby_wait){CUBBY_NEVER, self->cancel});
    CUBBY_LOCK(&self->owner->lock);
    self->observation = observation;
    if (self->is_owed && !self->owner->closing && !cubby_get(self->facts, "ending")) {
        job_set_locked(self, "ending", job_ending(self));
    }
    /* Under the lock, since the database may go once `closing` is set. */
    if (self->owner->host && !self->owner->closing &&
        (self->is_owed || cubby_cancel_is_set(self->cancel))) {
        log_job_ended(self->owner->host, self->facts, cubby_get(self->action, "id"), observation);
    }
    pthread_cond_broadcast(&self->ended);
    pthread_cond_broadcast(&self->owner->changed);
    return NULL;
}

static void job_free(job *self) {
    cubby_value_free(self->action);
    cubby_value_free(self->box_id);
    cubby_value_free(self->secrets);
    cubby_value_free(self->facts);
    cubby_value_free(self->observation);
    cubby_cancel_free(self->cancel);
    free(self);
}

static void job_remove(job *self) {
    LIST_REMOVE(self, link);
    if (self->action) {
        pthread_join(self->thread, NULL);
    }
    job_free(self);
}

static bool is_over_locked(const job *self) {
    return self->observation && self->followers == 0 && !self->is_owed && !self->is_being_reported;
}

/* Forgets the oldest results that nobody has come for. Gives the number of jobs that stay. */
static size_t tidy_locked(jobs *self) {
    size_t count = 0, ended = 0;
    for (job *each = LIST_FIRST(&self->list), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (is_over_locked(each) && !each->held_by && ++ended > MAX_ENDED_JOBS) {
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
    if (jobs_are_reported(order->turn)) {
        int64_t most = order->turn->host->jobs.limits->time_ms / 1000;
        limit = limit > 0 && limit < most ? limit : most;
    }
    if (limit > 0 && cubby_value_is(arguments, CUBBY_OBJECT) &&
        (cubby_value_is(asked, CUBBY_NULL) || cubby_as_int(asked, 0) > limit)) {
        cubby_value *limited = cubby_value_copy(arguments);
        cubby_object_set_take(limited, "timeout_sec", cubby_int(limit));
        cubby_object_set_take(action, "arguments", limited);
    }
    return action;
}

/* The plugin's number if that is free in the chat, so that its model and /jobs use the same. */
static int64_t number_locked(const jobs *self, const job_order *order) {
    job_choice same = job_choice_of_chat(order->turn);
    int64_t asked = cubby_get_int(order->job, "number", 1);
    for (same.number = asked > 0 && asked < INT32_MAX ? asked : 1;; same.number++) {
        bool is_taken = false;
        EACH_JOB (each, self) {
            is_taken |= job_is_running_locked(each) && job_is_chosen(each, &same);
        }
        if (!is_taken) {
            return same.number;
        }
    }
}

static cubby_value *facts_locked(const jobs *self, const job_order *order) {
    const host_turn *turn = order->turn;
    const cubby_value *arguments = cubby_get(order->action, "arguments");
    CUBBY_AUTO_VALUE cubby_value *command =
        scope_mask(scope_box_of(turn).variables,
                   cubby_as_text(cubby_get(arguments, "command") ?: cubby_get(arguments, "code")));
    char id[CUBBY_UUID_SIZE];
    cubby_random_uuid(id);
    return address_with_take(
        turn->chat->address,
        CUBBY_OBJECT_OF(
            {"id", cubby_string(id)}, {"run_id", cubby_string(turn->id)},
            {"sender", cubby_string(turn->sender)},
            {"sender_name", cubby_value_ref(cubby_get(turn->message, "sender_name"))},
            {"reply_to", cubby_value_ref(cubby_get(turn->message, "id"))},
            {"message_seq", cubby_value_ref(cubby_get(turn->message, "seq"))},
            {"depth", cubby_int(host_turn_wake_depth(turn))},
            {"number", cubby_int(number_locked(self, order))},
            {"label", talk_cut(cubby_text_of(cubby_get_string(order->job, "label", "a command")),
                               MAX_LABEL_BYTES)},
            {"command", talk_cut(cubby_as_text(command), MAX_COMMAND_BYTES)},
            {"began_at_ms", cubby_int(cubby_epoch_ms())}));
}

static int start_locked(jobs *self, const job_order *order, cubby_error *error) {
    bool is_reported = jobs_are_reported(order->turn);
    bool needs_place = is_reported && cubby_get_bool(order->job, "background", false);
    CUBBY_TRY(needs_place ? jobs_check_room_locked(order->turn, error) : 0);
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
                  .secrets = cubby_value_ref(scope_box_of(order->turn).variables),
                  .facts = facts_locked(self, order),
                  .held_by = is_reported ? order->turn : NULL,
                  .has_place = needs_place,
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

/* `found` stays NULL if the chat has no job of that name in the box, which others may share. */
static int join(jobs *self, const job_order *order, cubby_wait wait, job **found,
                cubby_error *error) {
    const cubby_value *name = cubby_get(order->job, "name");
    if (cubby_as_text(name).size == 0 || cubby_as_text(name).size > MAX_NAME_BYTES) {
        return cubby_fail(error, CUBBY_INVALID, "a job's name has 1 to %d bytes", MAX_NAME_BYTES);
    }
    CUBBY_LOCK(&self->lock);
    CUBBY_TRY(cubby_wait_check(wait, "the command", error));
    CUBBY_TRY(order->action ? start_locked(self, order, error) : 0);
    job_choice own = job_choice_of_chat(order->turn);
    job *each = LIST_FIRST(&self->list);
    while (each &&
           !(job_is_chosen(each, &own) && cubby_value_equals(cubby_get(each->action, "id"), name) &&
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

/* An answer to another member, or in another thread, does not reach who is waiting for the job. */
static void leave(job *self, const job_order *order, bool has_result) {
    CUBBY_LOCK(&self->owner->lock);
    bool is_askers = fact_is(self, "launcher", order->turn->chat->launcher) &&
                     fact_is(self, "sender", order->turn->sender);
    if (has_result && is_askers) {
        job_set_locked(self, "is_collected",
                       cubby_bool(!cubby_get_bool(order->job, "peek", false)));
    }
    self->followers--;
    if (has_result && !self->kept && is_over_locked(self)) {
        job_remove(self);
    } else {
        pthread_cond_broadcast(&self->owner->changed);
    }
}

static bool promise(job *self, const host_turn *turn) {
    CUBBY_LOCK(&self->owner->lock);
    return job_promise_locked(self, turn);
}

/* A job that has ended meanwhile is not reported either. */
static void stop_job(job *self) {
    CUBBY_LOCK(&self->owner->lock);
    job_stop_locked(self);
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
    if (stop) {
        stop_job(found);
        cubby_value_free(await_observation(found, cubby_wait_within(wait, STOP_WAIT_MS)));
    } else if (!observation && jobs_are_reported(order->turn)) {
        cubby_object_set_take(*result, "reported", cubby_bool(promise(found, order->turn)));
    }
    leave(found, order, observation != NULL);
    return code;
}

void jobs_cancel(jobs *self, const char *run_id) {
    CUBBY_LOCK(&self->lock);
    EACH_JOB (each, self) {
        if (fact_is(each, "run_id", run_id) && !each->is_owed) {
            job_stop_locked(each);
        }
    }
}

cubby_value *host_jobs_list(host *host, const job_choice *choice) {
    cubby_value *list = cubby_array();
    CUBBY_LOCK(&host->jobs.lock);
    EACH_JOB (each, &host->jobs) {
        if (each->is_owed && job_is_running_locked(each) && job_is_chosen(each, choice)) {
            cubby_array_insert_take(list, 0, cubby_value_ref(each->facts));
        }
    }
    return list;
}

size_t host_jobs_stop(host *host, const job_choice *choice) {
    size_t count = 0;
    CUBBY_LOCK(&host->jobs.lock);
    EACH_JOB (each, &host->jobs) {
        if (job_is_running_locked(each) && job_is_chosen(each, choice)) {
            job_stop_locked(each);
            count++;
        }
    }
    return count;
}

bool host_jobs_are_owed(host *host, const job_choice *choice) {
    bool any = false;
    CUBBY_LOCK(&host->jobs.lock);
    EACH_JOB (each, &host->jobs) {
        any |= (each->is_owed || each->is_being_reported) && job_is_chosen(each, choice);
    }
    return any;
}

/* Gives whether some are left. */
static bool forget_some(jobs *self, const job_choice *choice) {
    bool any = false;
    CUBBY_LOCK(&self->lock);
    for (job *each = LIST_FIRST(&self->list), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (job_is_chosen(each, choice)) {
            job_stop_locked(each);
            if (is_over_locked(each)) {
                job_remove(each);
            } else {
                any = true;
            }
        }
    }
    return any;
}

int jobs_forget(jobs *self, const job_choice *choice, cubby_wait wait, cubby_error *error) {
    while (forget_some(self, choice)) {
        CUBBY_TRY(cubby_wait_sleep(wait, FORGET_LOOK_MS, "a command's end", error));
    }
    return 0;
}

void jobs_clear(jobs *self) {
    pthread_mutex_lock(&self->lock);
    EACH_JOB (each, self) {
        if (job_is_running_locked(each)) {
            cubby_log(CUBBY_LOG_WARNING, "a command was still running, and ends with this program");
            cubby_cancel_set(each->cancel);
        }
    }
    pthread_mutex_unlock(&self->lock);
    for (job *each = LIST_FIRST(&self->list), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        job_remove(each);
    }
}

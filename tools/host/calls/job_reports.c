/* Which jobs may outlive their turn, and the turn that each one's end gets. One thread watches
 * them, for as long as there are any. */
#include "system/thread.h"
#include "tools/host/calls/job.h"
#include "tools/host/wake.h"

#include <cubby/log.h>

#define WATCH_MS 1000

static const char CHAIN_ENDS[] =
    " I do not go on by myself after so many jobs in a row. Write to me if I should.";

typedef struct jobs_extension {
    job_limits limits;
    host *host; /* While it is started. */
} jobs_extension;

bool jobs_are_reported(const host_turn *turn) {
    return turn->host->jobs.limits && turn->is_queued;
}

static int64_t count_places_locked(const jobs *self, const job_choice *choice) {
    int64_t count = 0;
    EACH_JOB (each, self) {
        bool is_open = each->is_owed || !each->observation;
        count += each->has_place && is_open &&
                 !cubby_get_bool(each->facts, "is_collected", false) &&
                 (!choice || job_is_chosen(each, choice));
    }
    return count;
}

/* A job keeps its box warm, so half of the warm boxes are left for other work. A terminal has the
 * machine to itself. */
static int64_t total_of(const host_turn *turn) {
    int64_t given = turn->host->jobs.limits->total;
    return given >= 0                  ? given
           : chat_is_local(turn->chat) ? INT64_MAX
                                       : turn->host->engine.max_warm_boxes / 2;
}

static bool may_leave_jobs(const host_turn *turn) {
    const job_limits *limits = turn->host->jobs.limits;
    return limits->per_chat > 0 && limits->per_person > 0 && total_of(turn) > 0 &&
           scope_allows_tool(turn, "jobs", "jobs");
}

int jobs_check_room_locked(const host_turn *turn, cubby_error *error) {
    const jobs *self = &turn->host->jobs;
    job_choice in_chat = job_choice_of_chat(turn);
    job_choice of_sender = {turn->chat->name.account, .sender = turn->sender};
    if (!may_leave_jobs(turn)) {
        return cubby_fail(error, CUBBY_LIMIT, "no command may run in the background here");
    }
    const struct {
        const char *whose;
        const job_choice *choice;
        int64_t most;
    } bounds[] = {{"this chat", &in_chat, self->limits->per_chat},
                  {"this person", &of_sender, self->limits->per_person},
                  {"the bot", NULL, total_of(turn)}};
    for (size_t i = 0; i < CUBBY_COUNT(bounds); i++) {
        if (count_places_locked(self, bounds[i].choice) >= bounds[i].most) {
            return cubby_fail(
                error, CUBBY_LIMIT,
                "it was not run, because %s has as many background jobs as it may "
                "(%lld). Run it without `background`, & and nohup, or after one has ended",
                bounds[i].whose, (long long)bounds[i].most);
        }
    }
    return 0;
}

/* Of a woken turn's jobs only one carries the chain on. If each did, their number would grow at
 * every step. */
static void keep_chain_single_locked(job *self) {
    int64_t depth = cubby_get_int(self->facts, "depth", 0),
            last = self->owner->limits->in_a_row - 1;
    job_choice siblings = {cubby_get_string(self->facts, "account", NULL),
                           .run_id = cubby_get_string(self->facts, "run_id", "")};
    bool is_first = true;
    EACH_JOB (each, self->owner) {
        is_first &= !each->is_owed || cubby_get_bool(each->facts, "is_collected", false) ||
                    !job_is_chosen(each, &siblings);
    }
    if (!is_first && depth > 0 && depth < last) {
        job_set_locked(self, "depth", cubby_int(last));
    }
}

/* On a full disk it is still reported, unless the host ends first. */
static void owe_locked(job *self) {
    keep_chain_single_locked(self);
    if (self->observation && !cubby_get(self->facts, "ending")) {
        job_set_locked(self, "ending", job_ending(self));
    }
    cubby_error error;
    if (job_row_add_locked(self, &error) < 0) {
        cubby_log(CUBBY_LOG_WARNING, "a job is not stored: %s", error.message);
        job_set_locked(self, "is_unstored", cubby_bool(true));
    }
    self->is_owed = true;
    jobs_watch_locked(self->owner);
}

bool job_promise_locked(job *self, const host_turn *turn) {
    if (!self->is_owed && self->held_by == turn && !cubby_cancel_is_set(self->cancel)) {
        self->has_place = self->has_place || jobs_check_room_locked(turn, NULL) == 0;
        if (self->has_place) {
            owe_locked(self);
        }
    }
    return self->is_owed && self->has_place;
}

static int tell(host *host, const cubby_value *facts, bool has_place, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *report = job_report(facts);
    host_wakeup wakeup = {.kind = WAKE_JOB,
                          .chat = address_chat(facts),
                          .sender = cubby_get_string(facts, "sender", ""),
                          .sender_name = cubby_get_string(facts, "sender_name", NULL),
                          .id = cubby_get_string(facts, "id", ""),
                          .reply_to = cubby_get_string(facts, "reply_to", NULL),
                          .reason = cubby_get_text(report, "reason"),
                          .text = cubby_get_text(report, "text"),
                          .summary = cubby_get_string(report, "summary", ""),
                          .depth = cubby_get_int(facts, "depth", 0)};
    if (has_place && wakeup.depth < host->jobs.limits->in_a_row) {
        return host_wake(host, &wakeup, error);
    }
    CUBBY_AUTO_VALUE cubby_value *words =
        cubby_string_printf("%s%s", wakeup.summary, has_place ? CHAIN_ENDS : "");
    return host_tell(host, &wakeup.chat, wakeup.sender, cubby_as_string(words, ""), error);
}

/* Its sender has been let out, or another process has forgotten its chat. */
static bool is_unwanted(host *host, const cubby_value *facts) {
    const host_options *options = &host->options;
    chat_name name = address_chat(facts);
    AUTO_CHAT chat *held = NULL;
    return job_row_is_gone(host, facts) ||
           (options->policy.may_talk && chat_hold(host, &name, &held, NULL) == 0 &&
            !options->policy.may_talk(options->user, &held->name,
                                      cubby_get_string(facts, "sender", "")));
}

static bool is_due_locked(const job *self) {
    return self->observation && self->followers == 0 && !self->held_by;
}

/* Lets go of the lock meanwhile. The job stays in the list. The row goes only after the turn is
 * stored, which the job's id keeps from happening twice. */
static void see_to_locked(job *self) {
    jobs *owner = self->owner;
    CUBBY_AUTO_VALUE cubby_value *facts = cubby_value_ref(self->facts);
    bool is_due = is_due_locked(self);
    bool has_place = self->has_place;
    self->is_being_reported = true;
    pthread_mutex_unlock(&owner->lock);

    cubby_error error;
    bool is_done = is_unwanted(owner->host, facts);
    if (!is_done && is_due) {
        int code = cubby_get_bool(facts, "is_collected", false)
                       ? 0
                       : tell(owner->host, facts, has_place, &error);
        is_done = code == 0 || code == CUBBY_DENIED;
        if (!is_done) {
            cubby_log(CUBBY_LOG_DEBUG, "a job's report must wait: %s", error.message);
        }
    }
    pthread_mutex_lock(&owner->lock);
    self->is_being_reported = false;
    if (is_done && is_due) {
        job_row_remove_locked(self);
    } else if (is_done) {
        job_stop_locked(self);
    }
}

/* Gives whether any job is still owed. With `only_due`, those that run are not looked at. */
static bool see_to_all_locked(jobs *self, bool only_due) {
    EACH_JOB (each, self) {
        if (each->is_owed && !each->is_being_reported && !self->closing &&
            (!only_due || is_due_locked(each))) {
            see_to_locked(each);
        }
    }
    bool any = false;
    EACH_JOB (each, self) {
        any |= each->is_owed;
    }
    return any;
}

static void *watch(void *user) {
    jobs *self = user;
    CUBBY_LOCK(&self->lock);
    for (int64_t next_ms = 0; !self->closing;) {
        bool is_time = cubby_now_ms() >= next_ms;
        next_ms = is_time ? cubby_now_ms() + WATCH_MS : next_ms;
        if (see_to_all_locked(self, !is_time)) {
            cubby_wait_cond((cubby_wait){next_ms}, &self->changed, &self->lock, "a job", NULL);
            continue;
        }
        pthread_mutex_unlock(&self->lock);
        host_observe_take(self->host, NULL, "idle", cubby_object());
        pthread_mutex_lock(&self->lock);
        if (!see_to_all_locked(self, true)) {
            break;
        }
    }
    self->has_watcher = false;
    pthread_cond_broadcast(&self->changed);
    return NULL;
}

void jobs_watch_locked(jobs *self) {
    pthread_t thread;
    if (self->has_watcher || self->closing) {
        return;
    }
    self->has_watcher = thread_start(&thread, "jobs", watch, self);
    if (self->has_watcher) {
        pthread_detach(thread);
    } else {
        cubby_log(CUBBY_LOG_WARNING, "a job's report must wait: cannot start a thread");
    }
}

cubby_value *jobs_describe(const host_turn *turn) {
    jobs *self = &turn->host->jobs;
    if (!jobs_are_reported(turn)) {
        return NULL;
    }
    job_choice in_chat = job_choice_of_chat(turn), here = in_chat;
    here.launcher = turn->chat->launcher;
    cubby_value *running = cubby_array();
    bool may_leave = may_leave_jobs(turn);
    CUBBY_LOCK(&self->lock);
    EACH_JOB (each, self) {
        if (job_is_running_locked(each) && job_is_chosen(each, &in_chat)) {
            cubby_array_push_take(running, cubby_value_ref(cubby_get(each->action, "id")));
            each->held_by = job_is_chosen(each, &here) ? turn : each->held_by;
        }
    }
    return CUBBY_OBJECT_OF({"limit_sec", cubby_int(self->limits->time_ms / 1000)},
                           {"background", cubby_bool(may_leave)}, {"running", running});
}

/* A job that the turn began is now stopped, done with, or one to report. */
static void leave_behind_locked(job *self, const host_turn *turn, bool was_stopped) {
    if (was_stopped) {
        job_stop_locked(self);
    } else if (!cubby_cancel_is_set(self->cancel) &&
               !cubby_get_bool(self->facts, "is_collected", false) &&
               !job_promise_locked(self, turn)) {
        if (!self->observation) {
            job_set_locked(self, "ending", job_ending_by_limit());
            cubby_cancel_set(self->cancel);
        }
        owe_locked(self);
    }
}

/* What is due is reported here, so that it comes before the chat's next message. */
void jobs_end_turn(host_turn *turn, bool was_stopped) {
    jobs *self = &turn->host->jobs;
    job_choice own = {turn->chat->name.account, .run_id = turn->id};
    bool had_any = false;
    CUBBY_LOCK(&self->lock);
    EACH_JOB (each, self) {
        if (each->held_by == turn) {
            if (job_is_chosen(each, &own) && (was_stopped || !self->closing)) {
                leave_behind_locked(each, turn, was_stopped);
            }
            each->held_by = NULL;
            had_any = true;
        }
    }
    if (had_any) {
        see_to_all_locked(self, true);
    }
}

static int start(void *user, host *host, cubby_error *error) {
    jobs_extension *self = user;
    self->host = host->jobs.host = host;
    host->jobs.limits = &self->limits;
    return jobs_resume(host, error);
}

/* A network's rows stay for the next start. A terminal's user is told now, by jobs_clear(). */
static void stop(void *user) {
    host *host = CUBBY_MOVE(((jobs_extension *)user)->host);
    if (!host) {
        return;
    }
    jobs *self = &host->jobs;
    CUBBY_LOCK(&self->lock);
    self->closing = true;
    pthread_cond_broadcast(&self->changed);
    while (self->has_watcher) {
        pthread_cond_wait(&self->changed, &self->lock);
    }
    EACH_JOB (each, self) {
        if (job_is_running_locked(each) && job_is_chosen(each, &(job_choice){0})) {
            job_row_remove_locked(each);
        }
    }
}

static const host_extension_type extension_type = {.start = start, .stop = stop, .close = free};

bool host_jobs_add(host_extensions *extensions, job_limits limits) {
    jobs_extension *made = malloc(sizeof *made);
    if (made) {
        *made = (jobs_extension){limits};
        host_extensions_add(extensions, (host_extension){&extension_type, made});
    }
    return made != NULL;
}

bool host_has_jobs(const host *host) {
    return host->jobs.limits != NULL;
}

/* A job is what a command has left running. Nobody waits for it, so when its box stops, the next
 * command is told. The box's spec holds a mark while it has one, in case the service is killed. */
#include "box/engine/internal.h"
#include "box/init/census.h"

#include <stdio.h>

#define MARK "had_job"

static pthread_mutex_t marking = PTHREAD_MUTEX_INITIALIZER;

static bool is_resting_session(const process *process) {
    return process->status.end == PROCESS_RUNNING && process->background && process->starts_jobs &&
           process->sandbox == process->box->main;
}

bool box_has_job_locked(const box *box) {
    const process *each;
    LIST_FOREACH(each, &box->processes, link) {
        if (!each->doomed && (each->status.end != PROCESS_RUNNING ||
                              (is_resting_session(each) && each->has_children))) {
            return true;
        }
    }
    return false;
}

static bool is_marked(const box *box) {
    return cubby_get_bool(box->spec, MARK, false);
}

static bool mark_is_stale(const box *box) {
    return box->phase == BOX_WARM && !box_is_doomed_locked(box) &&
           is_marked(box) != box_has_job_locked(box);
}

void box_jobs_look_locked(box *box) {
    process *each;
    LIST_FOREACH(each, &box->processes, link) {
        if (is_resting_session(each)) {
            char path[64];
            snprintf(path, sizeof path, "%d/task/%d/children", each->status.pid, each->status.pid);
            each->has_children = kernel_file_number(each->sandbox->proc_fd, path, "") > 0;
        }
    }
    if (mark_is_stale(box)) {
        worker_wake(&box->engine->janitor, cubby_now_ms() + WATCH_INTERVAL_MS);
    }
}

/* Failing costs only a notice. */
static void mark_set(box *box, bool marked) {
    CUBBY_AUTO_VALUE cubby_value *change =
        CUBBY_OBJECT_OF({MARK, marked ? cubby_bool(true) : cubby_null()});
    box_update(box, change, NULL);
}

void jobs_mark(engine *engine) {
    pthread_mutex_lock(&engine->lock);
    AUTO_BOX_LIST box_list stale = box_list_warm_locked(engine, mark_is_stale);
    pthread_mutex_unlock(&engine->lock);
    for (size_t i = 0; i < stale.count; i++) {
        CUBBY_LOCK(&marking);
        pthread_mutex_lock(&engine->lock);
        bool is_stale = mark_is_stale(stale.boxes[i]), was_marked = is_marked(stale.boxes[i]);
        pthread_mutex_unlock(&engine->lock);
        if (is_stale) {
            mark_set(stale.boxes[i], !was_marked);
        }
    }
}

void box_jobs_tell_locked(box *box, const char *reason) {
    char news[NOTICE_SIZE];
    snprintf(news, sizeof news,
             "what earlier commands left running in the background was ended, and /tmp was "
             "emptied, because %.300s",
             reason);
    box_news_add_locked(box, news);
}

void box_jobs_settle(box *box) {
    CUBBY_LOCK(&marking);
    {
        CUBBY_LOCK(&box->engine->lock);
        if (!is_marked(box)) {
            return;
        }
        if (box->phase == BOX_STARTING) {
            box_jobs_tell_locked(box, "the service ended without warning");
        }
    }
    mark_set(box, false);
}

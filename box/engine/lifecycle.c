/* Warming and stopping. A box goes stopped, starting, warm, stopping. The thread that sets one of
 * the two passing phases does that work without the lock, and the others wait for it.
 *
 * A stop has two steps. Dooming kills the sandboxes and never blocks, so any thread may do it; a
 * box also dooms itself by dying. Settling waits for them to go and tidies up. */
#include "box/engine/internal.h"

#include <cubby/log.h>
#include <stdio.h>

#define LAST_MEASURE_MS 250

box_list box_list_warm_locked(engine *engine, bool (*wanted)(const box *box)) {
    box_list list = {.boxes = calloc((size_t)engine->warm_count + 1, sizeof(box *))};
    box *each;
    LIST_FOREACH(each, &engine->warm, warm_link) {
        if (list.boxes && (!wanted || wanted(each))) {
            list.boxes[list.count++] = box_ref_locked(each);
        }
    }
    return list;
}

void box_list_clear(box_list *list) {
    while (list->count > 0) {
        box_release(list->boxes[--list->count]);
    }
    free(CUBBY_MOVE(list->boxes));
}

bool box_is_doomed_locked(const box *box) {
    return box->phase == BOX_STOPPING || (box->phase == BOX_WARM && box->main->ending[0]);
}

bool box_is_idle_locked(const box *box) {
    return box->phase == BOX_WARM && box->busy == 0 && box->holds == 0;
}

void box_touch_locked(box *box) {
    box->used_at_ms = cubby_epoch_ms();
    box->idle_since_ms = cubby_now_ms();
    box->last_use = ++box->engine->uses;
    writers_note_use_locked(box);
    turns_wake_locked(box->engine);
}

void box_doom_locked(box *box, const char *reason) {
    sandbox *each;
    LIST_FOREACH(each, &box->sandboxes, link) {
        sandbox_kill_locked(each, reason);
    }
}

static int change_await_locked(engine *engine, cubby_wait wait, const char *what,
                               cubby_error *error) {
    return cubby_wait_cond(wait, &engine->changed, &engine->lock, what, error);
}

/* Ends the phases that began with a start, and drops the reference that they held. */
static void box_cool(box *box) {
    engine *engine = box->engine;
    cgroup_remove(&engine->prerequisites.cgroups, box->id);
    pthread_mutex_lock(&engine->lock);
    box->stopped_at_ms = cubby_epoch_ms();
    pthread_mutex_unlock(&engine->lock);
    cubby_error error;
    /* If a power cut undoes this, the next start finds that the box has stopped. */
    if (box_save(box, DATABASE_UNSYNCED, &error) < 0 && error.code != CUBBY_NOT_FOUND) {
        cubby_log(CUBBY_LOG_ERROR, "box %s: %s", box->id, error.message);
    }
    pthread_mutex_lock(&engine->lock);
    AUTO_SANDBOX sandbox *main = CUBBY_MOVE(box->main);
    box->phase = BOX_STOPPED;
    cubby_value_clear(&box->started_folders);
    box->limits = spec_limits(box->spec, &engine->settings);
    LIST_REMOVE(box, warm_link);
    engine->warm_count--;
    turns_wake_locked(engine);
    janitor_expect(engine, box->limits.retention_ms);
    pthread_cond_broadcast(&engine->changed);
    pthread_mutex_unlock(&engine->lock);
    box_release(box);
}

/* Returns 1 if it falls to this thread to tidy up. */
static int settle_begin(box *box, cubby_wait wait, cubby_error *error) {
    CUBBY_LOCK(&box->engine->lock);
    while (box_is_doomed_locked(box)) {
        if (box->phase == BOX_WARM && LIST_EMPTY(&box->sandboxes) && box->process_count == 0 &&
            box->holds == 0) {
            box->phase = BOX_STOPPING;
            return 1;
        }
        CUBBY_TRY(change_await_locked(box->engine, wait, "stopping the box", error));
    }
    return 0;
}

int box_settle(box *box, cubby_wait wait, cubby_error *error) {
    int turn = settle_begin(box, wait, error);
    if (turn <= 0) {
        return turn;
    }
    box_cpu_ms(box);
    box_jobs_settle(box);
    box_tmp_discard(box);
    box_measure(box, cubby_wait_for(LAST_MEASURE_MS));
    engine_audit_take(box, "box_stopped",
                      CUBBY_OBJECT_OF({"reason", cubby_string(box->main->ending)}));
    box_cool(box);
    return 0;
}

int box_stop_because(box *box, const char *reason, cubby_wait wait, cubby_error *error) {
    engine *engine = box->engine;
    box_cpu_ms(box);
    {
        CUBBY_LOCK(&engine->lock);
        while (box->phase == BOX_STARTING) {
            CUBBY_TRY(change_await_locked(engine, wait, "stopping the box", error));
        }
        box_doom_locked(box, reason);
    }
    return box_settle(box, wait, error);
}

int box_stop(box *box, cubby_wait wait, cubby_error *error) {
    return box_stop_because(box, "the box was stopped", wait, error);
}

static bool has_image(box *box) {
    CUBBY_LOCK(&box->engine->lock);
    return cubby_get_string(box->spec, "image", NULL) != NULL;
}

/* If so, its start must outlast a power cut, or its time would count from an earlier stop. */
static bool may_expire(box *box) {
    CUBBY_LOCK(&box->engine->lock);
    return box->limits.retention_ms > 0;
}

static int sandbox_make(box *box, cubby_wait wait, sandbox **made, cubby_error *error) {
    engine *engine = box->engine;
    CUBBY_TRY(prerequisites_prepare(engine, error));
    box_jobs_settle(box);
    box_tmp_discard(box);
    CUBBY_TRY(cgroup_make(&engine->prerequisites.cgroups, box->id, &box->limits, error));
    CUBBY_TRY(box_save(box, may_expire(box) ? DATABASE_SYNCED : DATABASE_UNSYNCED, error));
    box->without_layer = false;
    int code = sandbox_start(box, NULL, 0, wait, made, error);
    CUBBY_AUTO_VALUE cubby_value *upper = cubby_string_printf("%s/" LAYER_UPPER, box->id);
    if (code != CUBBY_UNAVAILABLE || !has_image(box) ||
        !folder_is_empty(engine->boxes_fd, cubby_as_text(upper).data)) {
        return code;
    }
    /* A box with nothing in its layer can do without one, and says so. */
    {
        CUBBY_LOCK(&engine->lock);
        box->without_layer = true;
        while (!LIST_EMPTY(&box->sandboxes)) {
            pthread_cond_wait(&engine->changed, &engine->lock);
        }
        box_error_set_locked(box, "the image is read-only: a writable layer needs bubblewrap 0.11, "
                                  "and a state folder that overlayfs can write to");
    }
    return sandbox_start(box, NULL, 0, wait, made, error);
}

/* Takes a box from starting to warm and held, or back to stopped. */
static int box_warm(box *box, cubby_wait wait, cubby_error *error) {
    engine *engine = box->engine;
    cubby_error failure = {0};
    sandbox *made = NULL;
    int code = sandbox_make(box, wait, &made, &failure);
    {
        CUBBY_LOCK(&engine->lock);
        if (code == 0) {
            box->main = made;
            box->phase = BOX_WARM;
            box->holds++;
            box_touch_locked(box);
            engine->proven = true;
            engine->counters.box_starts += !box->unlisted;
            janitor_expect(engine, box->limits.idle_stop_ms);
            worker_wake(&engine->janitor, cubby_now_ms() + MONITOR_LIFE_MS);
            pthread_cond_broadcast(&engine->changed);
            return 0;
        }
        engine->counters.failed_starts++;
        box_error_set_locked(box, failure.message);
        while (!LIST_EMPTY(&box->sandboxes)) {
            pthread_cond_wait(&engine->changed, &engine->lock);
        }
    }
    box_cool(box);
    return cubby_fail(error, code, "%s", failure.message);
}

static void start_begin_locked(box *box) {
    engine *engine = box->engine;
    box->phase = BOX_STARTING;
    box->starts++;
    box->started_folders = cubby_value_ref(box->folders);
    box->stopped_at_ms = 0;
    box->events = (cgroup_events){0};
    box->throttled_ms = 0;
    box->cpu.in_cgroup_ms = 0;
    box->size = sizing_of(&box->limits, &engine->settings);
    box->disk.measured_at_ms = 0;
    LIST_INSERT_HEAD(&engine->warm, box, warm_link);
    engine->warm_count++;
    box_ref_locked(box);
}

typedef enum hold_step {
    HOLD_TAKEN,
    HOLD_START,
    HOLD_SETTLE, /* `in_the_way` first. */
} hold_step;

static int hold_try_locked(turn *turn, cubby_wait wait, box **in_the_way, cubby_error *error) {
    box *box = turn->box;
    while (!*in_the_way) {
        if (box->phase != BOX_STOPPED) {
            turn_leave_locked(turn);
        }
        if (box->phase == BOX_STARTING) {
            CUBBY_TRY(change_await_locked(box->engine, wait, "starting the box", error));
        } else if (box->deleted) {
            return box_gone(error);
        } else if (box_is_doomed_locked(box)) {
            *in_the_way = box_ref_locked(box);
        } else if (box->phase == BOX_WARM) {
            box->holds++;
            return HOLD_TAKEN;
        } else {
            int taken = turn_take_locked(turn, in_the_way, error);
            CUBBY_TRY(taken);
            if (taken) {
                start_begin_locked(box);
                return HOLD_START;
            }
        }
    }
    return HOLD_SETTLE;
}

static int hold_try(turn *turn, cubby_wait wait, cubby_error *error) {
    pthread_mutex_t *lock = &turn->box->engine->lock;
    pthread_mutex_lock(lock);
    writers_note_use_locked(turn->box);
    box *in_the_way = NULL;
    int step;
    while ((step = hold_try_locked(turn, wait, &in_the_way, error)) == HOLD_SETTLE) {
        pthread_mutex_unlock(lock);
        step = box_settle(in_the_way, wait, error);
        box_clear(&in_the_way);
        pthread_mutex_lock(lock);
        if (step < 0) {
            break;
        }
    }
    turn_leave_locked(turn);
    pthread_mutex_unlock(lock);
    return step;
}

int box_hold(box *box, cubby_wait wait, cubby_error *error) {
    turn turn = {.box = box,
                 .wait = cubby_wait_within(wait, BOX_TURN_WAIT_MS),
                 .since_ms = cubby_now_ms(),
                 .woken = PTHREAD_COND_INITIALIZER};
    int step = hold_try(&turn, cubby_wait_within(wait, BOX_TURN_WAIT_MS + PATIENCE_MS), error);
    pthread_cond_destroy(&turn.woken);
    return step == HOLD_START ? box_warm(box, cubby_wait_within(wait, PATIENCE_MS), error) : step;
}

void box_unhold(box *box) {
    CUBBY_LOCK(&box->engine->lock);
    box->holds--;
    box_touch_locked(box);
    if (box_is_doomed_locked(box)) {
        pthread_cond_broadcast(&box->engine->changed);
    }
}

int box_start(box *box, cubby_wait wait, cubby_error *error) {
    CUBBY_TRY(box_hold(box, wait, error));
    box_unhold(box);
    return 0;
}

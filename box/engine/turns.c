/* The cap on warm boxes. Callers that find no place wait in the order in which they came, and only
 * the first of them makes room. */
#include "box/engine/internal.h"

#include <sys/param.h>

#define MAX_WAITERS 1024
#define JOB_GRACE_MS 15000  /* From its box's last use. */
#define PLACE_GRACE_MS 2000 /* For a box in use to become one that has nothing to lose. */
#define EVICTED "the box was idle, and was stopped to make room for another (--max-warm-boxes)"

void turns_wake_locked(engine *engine) {
    if (!TAILQ_EMPTY(&engine->turns)) {
        pthread_cond_signal(&TAILQ_FIRST(&engine->turns)->woken);
    }
}

void turn_leave_locked(turn *turn) {
    engine *engine = turn->box->engine;
    if (!turn->is_queued) {
        return;
    }
    turn->is_queued = false;
    TAILQ_REMOVE(&engine->turns, turn, link);
    engine->waiting_count--;
    turns_wake_locked(engine);
    struct turn *each;
    TAILQ_FOREACH(each, &engine->turns, link) {
        if (each->box == turn->box) {
            pthread_cond_signal(&each->woken); /* It can share this one's start. */
        }
    }
}

/* What stopping it would end: nothing, a lasting program at rest, or a job. */
static int loss_of(const box *box) {
    int loss = box_has_job_locked(box) ? 2 : 0;
    const process *each;
    LIST_FOREACH(each, &box->processes, link) {
        loss = MAX(loss, !each->doomed);
    }
    return loss;
}

static bool goes_before(const box *left, const box *right) {
    int difference = loss_of(left) - loss_of(right);
    return difference != 0 ? difference < 0 : left->last_use < right->last_use;
}

/* Gives the box that is to go, or else when to look again. A box with processes is spared for a
 * while, but never for so long that the caller is refused instead. */
static box *room_make_locked(const turn *turn, int64_t *due_ms) {
    engine *engine = turn->box->engine;
    box *each, *chosen = NULL;
    bool any_in_use = false;
    LIST_FOREACH(each, &engine->warm, warm_link) {
        if (box_is_doomed_locked(each)) {
            return each;
        }
        if (!box_is_idle_locked(each)) {
            any_in_use = true;
        } else if (!chosen || goes_before(each, chosen)) {
            chosen = each;
        }
    }
    if (!chosen) {
        return NULL;
    }
    int loss = loss_of(chosen);
    int64_t spared_ms = loss > 0 && any_in_use ? turn->since_ms + PLACE_GRACE_MS : 0;
    if (loss > 1) {
        spared_ms = MAX(spared_ms, MIN(chosen->idle_since_ms, turn->since_ms) + JOB_GRACE_MS);
    }
    *due_ms = MIN(spared_ms, turn->since_ms + (turn->wait.deadline_ms - turn->since_ms) / 2);
    if (*due_ms > cubby_now_ms()) {
        return NULL;
    }
    engine->counters.evictions++;
    box_doom_locked(chosen, EVICTED);
    return chosen;
}

static int refusal(const turn *turn, cubby_error *error) {
    const engine *engine = turn->box->engine;
    return cubby_fail(error, CUBBY_BUSY,
                      "all %lld warm boxes are busy (--max-warm-boxes), and nothing was run after "
                      "a wait of %lld s among %lld callers; try again later",
                      (long long)engine->settings.max_warm_boxes,
                      (long long)(cubby_now_ms() - turn->since_ms) / 1000,
                      (long long)engine->waiting_count);
}

int turn_take_locked(turn *turn, box **in_the_way, cubby_error *error) {
    engine *engine = turn->box->engine;
    bool is_first = TAILQ_EMPTY(&engine->turns) || TAILQ_FIRST(&engine->turns) == turn;
    bool is_reserved = turn->box->busy > 0; /* Nothing else makes a stopped box busy. */
    if (is_reserved || (is_first && engine->warm_count < engine->settings.max_warm_boxes)) {
        return 1;
    }
    if (!turn->is_queued) {
        if (engine->waiting_count >= MAX_WAITERS) {
            return refusal(turn, error);
        }
        turn->is_queued = true;
        TAILQ_INSERT_TAIL(&engine->turns, turn, link);
        engine->waiting_count++;
    }
    int code = cubby_wait_check(turn->wait, "waiting for a place among the warm boxes", error);
    if (code < 0) {
        return code == CUBBY_TIMED_OUT ? refusal(turn, error) : code;
    }
    int64_t due_ms = CUBBY_NEVER;
    box *going = is_first ? room_make_locked(turn, &due_ms) : NULL;
    if (going) {
        *in_the_way = box_ref_locked(going);
        return 0;
    }
    cubby_wait nap = {MIN(due_ms, turn->wait.deadline_ms), turn->wait.cancel};
    cubby_wait_cond(nap, &turn->woken, &engine->lock, "", NULL);
    return 0;
}

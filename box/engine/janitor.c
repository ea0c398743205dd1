/* Lifetimes: stops idle boxes, deletes those past their retention, and empties the trash. */
#include "box/engine/internal.h"
#include "box/engine/shelf.h"
#include "box/engine/snapshot.h"

#include <cubby/log.h>
#include <sys/param.h>

#define LONGEST_SLEEP_MS ((int64_t)3600 * 1000) /* The wall clock may be set meanwhile. */
#define RETRY_MS 1000

static int64_t real_ms(const engine *engine, int64_t lifetime_ms) {
    return lifetime_ms / engine->settings.clock_speed;
}

void janitor_expect(engine *engine, int64_t lifetime_ms) {
    if (lifetime_ms > 0) {
        worker_wake(&engine->janitor, cubby_now_ms() + real_ms(engine, lifetime_ms));
    }
}

bool box_is_expired_locked(const box *box) {
    return box->phase == BOX_STOPPED && box->limits.retention_ms > 0 &&
           cubby_epoch_ms() >= box->stopped_at_ms + real_ms(box->engine, box->limits.retention_ms);
}

/* Use only puts a deadline off, so nothing needs to wake the janitor for it. */
static int64_t idle_boxes_doom_locked(engine *engine) {
    int64_t now_ms = cubby_now_ms(), next_ms = CUBBY_NEVER;
    box *each;
    LIST_FOREACH(each, &engine->warm, warm_link) {
        if (each->limits.idle_stop_ms == 0 || box_is_doomed_locked(each)) {
            continue;
        }
        int64_t allowed_ms = real_ms(engine, each->limits.idle_stop_ms);
        int64_t due_ms = box_is_idle_locked(each) ? each->idle_since_ms + allowed_ms
                                                  : now_ms + MAX(allowed_ms, WATCH_INTERVAL_MS);
        if (due_ms <= now_ms) {
            box_doom_locked(each, "the box was idle, and was stopped (--idle-stop)");
        } else {
            next_ms = MIN(next_ms, due_ms);
        }
    }
    return next_ms;
}

static int64_t idle_boxes_stop(engine *engine, cubby_wait wait) {
    pthread_mutex_lock(&engine->lock);
    int64_t next_ms = idle_boxes_doom_locked(engine);
    AUTO_BOX_LIST box_list doomed = box_list_warm_locked(engine, box_is_doomed_locked);
    pthread_mutex_unlock(&engine->lock);
    for (size_t i = 0; i < doomed.count; i++) {
        if (box_settle(doomed.boxes[i], cubby_wait_within(wait, RETRY_MS), NULL) < 0) {
            next_ms = MIN(next_ms, cubby_now_ms() + RETRY_MS);
        }
    }
    return next_ms;
}

static bool expired_box_remove(engine *engine, const char *id, cubby_wait wait) {
    AUTO_BOX box *box = NULL;
    cubby_error error;
    if (box_open_id(engine, id, &box, &error) == 0 && box_remove(box, true, wait, &error) == 0) {
        return true;
    }
    if (error.code != CUBBY_BUSY && error.code != CUBBY_NOT_FOUND) {
        cubby_log(CUBBY_LOG_WARNING, "cannot delete the expired box %s: %s", id, error.message);
    }
    return false;
}

static int64_t expired_boxes_remove(engine *engine, cubby_wait wait) {
    const engine_settings *settings = &engine->settings;
    CUBBY_AUTO_VALUE cubby_value *records = NULL;
    store_select_expiring(engine->store, settings->retention_ms, settings->clock_speed, &records,
                          NULL);
    int64_t delay_ms = LONGEST_SLEEP_MS;
    for (size_t i = 0; i < cubby_count(records) && !cubby_cancel_is_set(wait.cancel); i++) {
        const cubby_value *record = cubby_at(records, i);
        int64_t retention_ms = spec_limits(cubby_get(record, "spec"), settings).retention_ms;
        int64_t left_ms = cubby_get_int(record, "stopped_at_ms", 0) +
                          real_ms(engine, retention_ms) - cubby_epoch_ms();
        if (left_ms <= 0) {
            bool removed = expired_box_remove(engine, cubby_get_text(record, "id").data, wait);
            left_ms = removed ? 0 : RETRY_MS;
        }
        delay_ms = MIN(delay_ms, left_ms);
    }
    return cubby_now_ms() + delay_ms;
}

int64_t janitor_step(engine *engine) {
    cubby_wait wait = {CUBBY_NEVER, engine->closing};
    int64_t next_stop_ms = idle_boxes_stop(engine, wait);
    int64_t next_monitor_ms = monitors_step(engine);
    int64_t next_expiry_ms = expired_boxes_remove(engine, wait);
    trash_empty(engine, wait);
    shelf_tidy(engine->state_fd, SNAPSHOT_SHELF, wait);
    return MIN(MIN(next_stop_ms, next_monitor_ms), next_expiry_ms);
}

/* The round of chores: stops idle boxes, lets old ones expire, and empties the trash. */
#include "box/engine/collection.h"
#include "box/engine/internal.h"
#include "box/engine/snapshot.h"

#include <sys/param.h>

#define RETRY_MS 1000

void janitor_expect(engine *engine, int64_t lifetime_ms) {
    if (lifetime_ms > 0) {
        worker_wake(&engine->janitor, cubby_now_ms() + lifetime_ms);
    }
}

/* Use only puts a deadline off, so nothing needs to wake the janitor for it. */
static int64_t idle_boxes_doom_locked(engine *engine) {
    int64_t now_ms = cubby_now_ms(), next_ms = CUBBY_NEVER;
    box *each;
    LIST_FOREACH(each, &engine->warm, warm_link) {
        if (each->limits.idle_stop_ms == 0 || box_is_doomed_locked(each)) {
            continue;
        }
        int64_t allowed_ms = each->limits.idle_stop_ms;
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

int64_t janitor_step(engine *engine) {
    cubby_wait wait = {CUBBY_NEVER, engine->closing};
    int64_t next_stop_ms = idle_boxes_stop(engine, wait);
    jobs_mark(engine);
    figures_save(engine);
    int64_t next_monitor_ms = monitors_step(engine);
    int64_t next_expiry_ms = retention_step(engine);
    trash_empty(engine, wait);
    collection_tidy(engine->state_fd, SNAPSHOT_COLLECTION, wait);
    return MIN(MIN(next_stop_ms, next_monitor_ms), next_expiry_ms);
}

/* The disk limits, which are soft. Walking a box's files is slow, so it is done seldom, unless the
 * disk's free space has dropped by enough for that box to be over its limit.
 *
 * A box that grows while over a limit has its processes killed. Until it is under again, new ones
 * may delete files but not write to them. */
#include "box/engine/internal.h"
#include "box/engine/unnamed.h"
#include "box/tree/tree.h"

#include <fcntl.h>
#include <sys/param.h>

#define MEASURE_INTERVAL_MS 2000
#define MEASURE_SHARE 20 /* A routine walk takes at most one part in this many of the time. */
#define ENTRY_BYTES 256  /* Charged for each name, so that empty files are not free. */
#define NOISE_BYTES ((int64_t)64 << 10)

static limit limit_passed_locked(const box *box, int64_t free_bytes) {
    if (box->size_bytes > box->limits.disk_bytes) {
        return LIMIT_DISK;
    }
    return free_bytes < box->engine->settings.min_free_disk_bytes ? LIMIT_FREE_DISK : LIMIT_NONE;
}

static int64_t size_read(box *box, cubby_wait wait, int *walked) {
    tree_size size = {0};
    CUBBY_AUTO_CLOSE int folder =
        openat(box->engine->boxes_fd, box->id, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    *walked = folder < 0 ? CUBBY_NOT_FOUND : tree_measure(folder, wait, &size, NULL);
    int64_t bytes = size.bytes + size.entries * ENTRY_BYTES;
    AUTO_SANDBOX_LIST sandbox_list list = sandbox_list_of(box);
    for (size_t i = 0; i < list.count; i++) {
        bytes += unnamed_files_measure(list.sandboxes[i]->proc_fd, folder).disk_bytes;
    }
    return bytes;
}

void box_measure(box *box, cubby_wait wait) {
    engine *engine = box->engine;
    uint64_t walk;
    {
        CUBBY_LOCK(&engine->lock);
        if (box->deleted || (box->phase == BOX_STOPPING && !box->disk.stale)) {
            return;
        }
        box->disk.stale = false;
        walk = ++box->disk.last_walk;
    }
    int64_t began_ms = cubby_now_ms(), free_bytes = engine_free_disk_bytes(engine);
    int walked;
    int64_t bytes = size_read(box, wait, &walked);

    CUBBY_LOCK(&engine->lock);
    bool cut_short = walked == CUBBY_CANCELLED || walked == CUBBY_TIMED_OUT;
    box->disk.stale |= cut_short;
    if (cut_short || walk < box->disk.known_walk) {
        return;
    }
    box->disk.known_walk = walk;
    /* A box can break every walk by moving or closing its folders. Until one is whole again, it
     * answers for all that the disk has lost. */
    if (walked == CUBBY_BUSY || walked == CUBBY_DENIED) {
        bytes = MAX(bytes, box->size_bytes + box->disk.free_bytes - free_bytes);
    }
    bool grew = bytes > box->size_bytes + NOISE_BYTES;
    box->size_bytes = walked == 0 ? bytes : MAX(bytes, box->size_bytes);
    box->disk.measured_at_ms = cubby_now_ms();
    box->disk.cost_ms = box->disk.measured_at_ms - began_ms;
    box->disk.free_bytes = free_bytes;
    limit passed = limit_passed_locked(box, free_bytes);
    if (passed && grew) {
        limit_describe(box, passed, box->last_error);
        process *each;
        LIST_FOREACH(each, &box->processes, link) {
            if (!each->no_room) {
                process_note_limit_locked(each, passed);
                process_doom_locked(each, PROCESS_EXITED);
            }
        }
    }
}

/* Whether all that the disk has lost since the last walk, were it this box's, is too much. */
static bool is_suspect_locked(const box *box, int64_t free_bytes) {
    int64_t lost_bytes = box->disk.free_bytes - free_bytes;
    return lost_bytes > NOISE_BYTES && (box->size_bytes + lost_bytes > box->limits.disk_bytes ||
                                        free_bytes < box->engine->settings.min_free_disk_bytes);
}

static bool may_have_changed(const box *box) {
    return box->phase == BOX_WARM && (box->disk.stale || box->process_count > 0);
}

static bool needs_walk_locked(const box *box, int64_t free_bytes) {
    bool being_walked = box->disk.known_walk < box->disk.last_walk;
    return box->size_bytes > box->limits.disk_bytes ||
           box->disk.known_walk < box->disk.needed_walk ||
           ((being_walked || may_have_changed(box)) && is_suspect_locked(box, free_bytes));
}

limit box_disk_check(box *box, cubby_wait wait) {
    engine *engine = box->engine;
    int64_t free_bytes = engine_free_disk_bytes(engine);
    {
        CUBBY_LOCK(&engine->lock);
        if (box->disk.free_bytes == 0) {
            box->disk.free_bytes = free_bytes;
        }
        if (!needs_walk_locked(box, free_bytes)) {
            return limit_passed_locked(box, free_bytes);
        }
    }
    box_measure(box, wait);
    CUBBY_LOCK(&engine->lock);
    return limit_passed_locked(box, free_bytes);
}

int box_check_room(box *box, cubby_wait wait, cubby_error *error) {
    limit passed = box_disk_check(box, wait);
    if (!passed) {
        return 0;
    }
    CUBBY_LOCK(&box->engine->lock);
    limit_describe(box, passed, box->last_error);
    return cubby_fail(error, CUBBY_LIMIT, "%s", box->last_error);
}

int64_t quota_step(engine *engine) {
    pthread_mutex_lock(&engine->lock);
    AUTO_BOX_LIST box_list changed = box_list_warm_locked(engine, may_have_changed);
    pthread_mutex_unlock(&engine->lock);
    int64_t next_ms = CUBBY_NEVER, free_bytes = engine_free_disk_bytes(engine);
    for (size_t i = 0; i < changed.count && !cubby_cancel_is_set(engine->closing); i++) {
        box *box = changed.boxes[i];
        pthread_mutex_lock(&engine->lock);
        int64_t rest_ms = is_suspect_locked(box, free_bytes)
                              ? box->disk.cost_ms
                              : MAX(MEASURE_INTERVAL_MS, box->disk.cost_ms * MEASURE_SHARE);
        int64_t due_ms = box->disk.measured_at_ms + rest_ms;
        pthread_mutex_unlock(&engine->lock);
        if (due_ms <= cubby_now_ms()) {
            box_measure(box, (cubby_wait){CUBBY_NEVER, engine->closing});
        } else {
            next_ms = MIN(next_ms, due_ms);
        }
    }
    return next_ms;
}

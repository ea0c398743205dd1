/* The disk limits, which are soft. Walking a box's files is slow, so it is done seldom, unless the
 * disk has lost enough room for that box to be short.
 *
 * A box is short when it is over a limit of its own, or is large while the disk is low. It then has
 * a ceiling: what it held before, and a margin. Growth past the ceiling kills its processes, and
 * new ones start under a write guard, with a share of what is left of the margin. */
#include "box/engine/internal.h"
#include "box/engine/unnamed.h"
#include "box/tree/tree.h"

#include <cubby/log.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#define MIB ((int64_t)1 << 20)
#define MEASURE_INTERVAL_MS 2000
#define MEASURE_SHARE 20 /* A routine walk takes at most one part in this many of the time. */
#define ENTRY_BYTES 256  /* Charged for each name, so that empty files are not free. */
#define BLOCK_BYTES 4096

/* With less than this much above the floor, a fast writer could pass it between two usual looks. */
static const disk_amount near_floor = {{1024 * MIB, 65536}};
#define QUICK_LOOK_MS 10
#define QUICK_WALK_MS 25
#define LOOKS_AHEAD 4
#define KILL_EFFECT_MS 200 /* The disk may go on losing room this long after a kill. */

/* What the disk loses to logs and records. */
static const disk_amount noise = {{64 << 10, 16}};

disk_reading engine_disk_read(const engine *engine) {
    return disk_read(engine->boxes_fd, engine->settings.min_free_disk_bytes);
}

static disk_reading disk_read_and_log(engine *engine) {
    disk_reading disk = engine_disk_read(engine);
    if (atomic_exchange(&engine->logged_disk_level, disk.level) != disk.level) {
        char text[DISK_TEXT_SIZE];
        disk_describe(&disk, text);
        cubby_log(disk.level ? CUBBY_LOG_WARNING : CUBBY_LOG_INFO, "%s", text);
    }
    return disk;
}

/* The limit that the box would be short by, if it held `held`. */
static limit shortage_locked(const box *box, const disk_amount *held, const disk_reading *disk) {
    if (held->of[DISK_BYTES] > box->limits.disk_bytes) {
        return LIMIT_DISK;
    }
    if (held->of[DISK_ENTRIES] > box->engine->settings.max_files) {
        return LIMIT_FILES;
    }
    bool pays = disk->level == DISK_FULL;
    for (disk_measure i = 0; i < DISK_MEASURES; i++) {
        pays |= disk->free.of[i] < disk->low.of[i] && held->of[i] > disk->small.of[i];
    }
    return pays ? LIMIT_FREE_DISK : LIMIT_NONE;
}

/* What one box may take of the room that is left before the disk is full. */
static int64_t disk_share(const disk_reading *disk, disk_measure measure) {
    return MAX(disk->free.of[measure] - disk->full.of[measure], 0) / 4;
}

/* With `disk`, the margin is cut down to the share; a write guard does that for itself. */
static void ceiling_set_locked(box *box, const disk_reading *disk) {
    int64_t bytes = MIN(MAX(box->limits.disk_bytes / 64, 4 * MIB), 32 * MIB);
    disk_amount margin = {{bytes, bytes / BLOCK_BYTES}};
    for (disk_measure i = 0; i < DISK_MEASURES; i++) {
        box->disk.ceiling.of[i] =
            box->disk.held.of[i] + (disk ? MIN(margin.of[i], disk_share(disk, i)) : margin.of[i]);
    }
}

static bool has_ceiling(const box *box) {
    return box->disk.ceiling.of[DISK_BYTES] > 0;
}

static void writers_kill_locked(box *box, limit limit, const char *finding) {
    limit_describe(box, limit, box->last_error);
    bool killed = false;
    process *each;
    LIST_FOREACH(each, &box->processes, link) {
        if (!each->doomed && (!each->room.short_by || each->room.writes > 0)) {
            process_note_limit_locked(each, limit);
            process_doom_locked(each, PROCESS_EXITED);
            killed = true;
        }
    }
    if (killed && limit == LIMIT_FREE_DISK) {
        box->engine->disk_killed_at_ms = cubby_now_ms();
        cubby_log(CUBBY_LOG_WARNING,
                  "box %s, with %lld MiB in %lld files, %s, and its commands were killed", box->id,
                  (long long)(box->disk.held.of[DISK_BYTES] / MIB),
                  (long long)box->disk.held.of[DISK_ENTRIES], finding);
    }
}

static void held_update_locked(box *box, const disk_amount *held, const disk_reading *disk) {
    limit short_by = shortage_locked(box, held, disk);
    if (!short_by) {
        box->disk.ceiling = (disk_amount){0};
    } else if (!has_ceiling(box)) {
        ceiling_set_locked(box, disk);
    }
    bool outgrew = false;
    for (disk_measure i = 0; short_by && i < DISK_MEASURES; i++) {
        int64_t ceiling = disk->level == DISK_FULL ? box->disk.held.of[i] + noise.of[i] : INT64_MAX;
        outgrew |= held->of[i] > MAX(MIN(ceiling, box->disk.ceiling.of[i]), box->disk.held.of[i]);
    }
    box->disk.held = *held;
    figures_changed_locked(box);
    if (outgrew) {
        writers_kill_locked(box, short_by, "grew while the disk was low");
    }
}

static disk_amount held_read(box *box, cubby_wait wait, int *walked) {
    tree_size size = {0};
    CUBBY_AUTO_CLOSE int folder =
        openat(box->engine->boxes_fd, box->id, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    *walked = folder < 0 ? CUBBY_NOT_FOUND : tree_measure(folder, wait, &size, NULL);
    int64_t bytes = size.bytes + size.entries * ENTRY_BYTES;
    AUTO_SANDBOX_LIST sandbox_list list = sandbox_list_of(box);
    for (size_t i = 0; i < list.count; i++) {
        bytes += unnamed_files_measure(list.sandboxes[i]->proc_fd, folder).disk_bytes;
    }
    return (disk_amount){{bytes, size.entries}};
}

/* What the box would hold if all that the disk has lost since its last walk were its own. */
static disk_amount held_at_most_locked(const box *box, const disk_reading *disk) {
    disk_amount most = box->disk.held;
    for (disk_measure i = 0; i < DISK_MEASURES; i++) {
        int64_t lost = box->disk.free.of[i] - disk->free.of[i];
        most.of[i] += lost > noise.of[i] ? lost : 0;
    }
    return most;
}

bool box_measure(box *box, cubby_wait wait) {
    engine *engine = box->engine;
    uint64_t walk;
    {
        CUBBY_LOCK(&engine->lock);
        if (box->deleted || (box->phase == BOX_STOPPING && !box->disk.stale)) {
            return true;
        }
        box->disk.stale = false;
        walk = ++box->disk.last_walk;
    }
    int64_t began_ms = cubby_now_ms();
    disk_reading before = engine_disk_read(engine);
    int walked;
    disk_amount held = held_read(box, wait, &walked);
    disk_reading after = disk_read_and_log(engine);

    CUBBY_LOCK(&engine->lock);
    bool cut_short = walked == CUBBY_CANCELLED || walked == CUBBY_TIMED_OUT;
    box->disk.stale |= cut_short;
    if (cut_short || walk < box->disk.known_walk) {
        return !cut_short;
    }
    box->disk.known_walk = walk;
    /* A box can break every walk by moving or closing its folders. Until one is whole again, it
     * answers for all that the disk has lost. */
    disk_amount least = walked == CUBBY_BUSY || walked == CUBBY_DENIED
                            ? held_at_most_locked(box, &before)
                            : box->disk.held;
    for (disk_measure i = 0; walked < 0 && i < DISK_MEASURES; i++) {
        held.of[i] = MAX(held.of[i], least.of[i]);
    }
    box->disk.measured_at_ms = cubby_now_ms();
    box->disk.cost_ms = box->disk.measured_at_ms - began_ms;
    box->disk.free = before.free;
    held_update_locked(box, &held, &after);
    return true;
}

static bool is_suspect_locked(const box *box, const disk_reading *disk) {
    disk_amount most = held_at_most_locked(box, disk);
    return memcmp(&most, &box->disk.held, sizeof most) != 0 && shortage_locked(box, &most, disk);
}

static bool may_have_changed(const box *box) {
    return box->phase == BOX_WARM && (box->disk.stale || box->process_count > 0);
}

static bool needs_walk_locked(const box *box, const disk_reading *disk) {
    bool being_walked = box->disk.known_walk < box->disk.last_walk;
    return shortage_locked(box, &box->disk.held, disk) ||
           box->disk.known_walk < box->disk.needed_walk ||
           ((being_walked || may_have_changed(box)) && is_suspect_locked(box, disk));
}

static bool has_unguarded_process_locked(const box *box) {
    const process *each;
    LIST_FOREACH(each, &box->processes, link) {
        if (!each->room.short_by && !each->doomed) {
            return true;
        }
    }
    return false;
}

/* A process gets half of what is left, so that one that wastes its share leaves some. */
static disk_room room_locked(box *box, const disk_reading *disk) {
    limit short_by = shortage_locked(box, &box->disk.held, disk);
    if (!short_by) {
        box->disk.ceiling = (disk_amount){0};
        box->disk.margin_is_due = true;
        return (disk_room){LIMIT_NONE, box->limits.disk_bytes, -1};
    }
    /* However far the box had got when it was stopped, the margin starts there, but only once. */
    if (!has_ceiling(box) || (box->disk.margin_is_due && !has_unguarded_process_locked(box))) {
        ceiling_set_locked(box, NULL);
        box->disk.margin_is_due = has_unguarded_process_locked(box);
    }
    disk_amount share;
    for (disk_measure i = 0; i < DISK_MEASURES; i++) {
        int64_t left = MIN(box->disk.ceiling.of[i] - box->disk.held.of[i], disk_share(disk, i));
        share.of[i] = MAX(left, 0) / 2;
    }
    int64_t bytes = MIN(share.of[DISK_BYTES], box->limits.disk_bytes);
    int64_t writes = MIN(share.of[DISK_ENTRIES], bytes / BLOCK_BYTES);
    return (disk_room){short_by, writes > 0 ? bytes : 0, writes};
}

disk_room box_disk_check(box *box, cubby_wait wait) {
    engine *engine = box->engine;
    disk_reading disk = disk_read_and_log(engine);
    {
        CUBBY_LOCK(&engine->lock);
        if (box->disk.free.of[DISK_BYTES] == 0) {
            box->disk.free = disk.free;
        }
        if (!needs_walk_locked(box, &disk)) {
            return room_locked(box, &disk);
        }
    }
    box_measure(box, wait);
    CUBBY_LOCK(&engine->lock);
    return room_locked(box, &disk);
}

int box_check_room(box *box, cubby_wait wait, cubby_error *error) {
    limit short_by = box_disk_check(box, wait).short_by;
    if (!short_by) {
        return 0;
    }
    CUBBY_LOCK(&box->engine->lock);
    limit_describe(box, short_by, box->last_error);
    return cubby_fail(error, CUBBY_LIMIT, "%s", box->last_error);
}

bool process_lacks_room_needlessly(process *process, box *box, cubby_wait wait) {
    return process->room.short_by && !box_disk_check(box, wait).short_by;
}

static bool is_at_work(box *box) {
    AUTO_SANDBOX_LIST sandbox_list list = sandbox_list_of(box);
    bool found = false;
    for (size_t i = 0; i < list.count; i++) {
        AUTO_CENSUS census all = {0};
        census_take(list.sandboxes[i]->proc_fd, &all);
        for (const census_entry *each = all.entries; each < all.entries + all.count; each++) {
            found |= census_is_command(each) && (each->state == 'R' || each->state == 'D');
        }
    }
    return found;
}

/* One slow walk holds up all the others. So while a low disk is losing room, the watchdog walks
 * too, briefly. If the disk is about to be full and no box has been found to blame, one that is too
 * large for such a walk, and is at work, is taken to be. */
void quota_look(engine *engine, const box_list *active) {
    worker_wake(&engine->quota, 0);
    disk_reading disk = disk_read_and_log(engine);
    bool losing = false, about_to_fill = false;
    for (disk_measure i = 0; i < DISK_MEASURES; i++) {
        int64_t left = disk.free.of[i], lost = engine->last_free.of[i] - left;
        bool is_lost = lost > 16 * noise.of[i] && left < disk.low.of[i];
        losing |= is_lost;
        about_to_fill |= is_lost && left - LOOKS_AHEAD * lost < disk.full.of[i];
    }
    engine->last_free = disk.free;
    CUBBY_AUTO_FREE bool *unmeasured = losing ? calloc(active->count, sizeof *unmeasured) : NULL;
    for (size_t i = 0; unmeasured && i < active->count; i++) {
        unmeasured[i] = !box_measure(active->boxes[i], cubby_wait_for(QUICK_WALK_MS));
    }
    for (size_t i = 0; unmeasured && about_to_fill && i < active->count; i++) {
        box *box = active->boxes[i];
        if (unmeasured[i] && is_at_work(box)) {
            CUBBY_LOCK(&engine->lock);
            if (box->disk.held.of[DISK_ENTRIES] > disk.small.of[DISK_ENTRIES] &&
                cubby_now_ms() - engine->disk_killed_at_ms > KILL_EFFECT_MS) {
                writers_kill_locked(box, LIMIT_FREE_DISK,
                                    "could not be measured before the disk would be full");
            }
        }
    }
}

int64_t quota_step(engine *engine) {
    pthread_mutex_lock(&engine->lock);
    AUTO_BOX_LIST box_list changed = box_list_warm_locked(engine, may_have_changed);
    pthread_mutex_unlock(&engine->lock);
    disk_reading disk = disk_read_and_log(engine);
    bool is_near = false;
    for (disk_measure i = 0; i < DISK_MEASURES; i++) {
        is_near |= disk.free.of[i] < disk.floor.of[i] + near_floor.of[i];
    }
    int64_t next_ms = CUBBY_NEVER;
    for (size_t i = 0; i < changed.count && !cubby_cancel_is_set(engine->closing); i++) {
        box *box = changed.boxes[i];
        pthread_mutex_lock(&engine->lock);
        bool suspect = is_suspect_locked(box, &disk);
        bool urgent = suspect || (is_near && box->busy > 0);
        int64_t rest_ms = suspect ? box->disk.cost_ms
                                  : MAX(MEASURE_INTERVAL_MS, box->disk.cost_ms * MEASURE_SHARE);
        int64_t due_ms = box->disk.measured_at_ms + rest_ms;
        pthread_mutex_unlock(&engine->lock);
        if (due_ms <= cubby_now_ms()) {
            box_measure(box, (cubby_wait){CUBBY_NEVER, engine->closing});
        } else {
            next_ms = MIN(next_ms, due_ms);
        }
        next_ms = urgent ? MIN(next_ms, cubby_now_ms() + QUICK_LOOK_MS) : next_ms;
    }
    return next_ms;
}

/* A sync waits for every write that the disk has been handed, whoever's it is and whatever its
 * priority. So a box that writes much gives way: it is paused while another box is being used, but
 * for no more than half of its time. Nothing here needs root or a cgroup. */
#include "box/engine/internal.h"

#include <stdio.h>
#include <sys/param.h>

/* A box writes much while a disk of this speed would be 64 MiB behind it. */
#define SLOW_DISK_BYTES_PER_MS (16 << 10)
#define MUCH_MS 4000
#define MOST_BEHIND_MS 16000

#define USE_LASTS_MS 250 /* For the syncs that follow a use. */
#define LONGEST_PAUSE_MS 2000
#define IDLE_COUNT_GAP_MS 1000

static bool writes_much_locked(const box *box) {
    return box->writing.caught_up_ms - cubby_now_ms() > MUCH_MS;
}

void writers_note_use_locked(box *box) {
    engine *engine = box->engine;
    int64_t now_ms = cubby_now_ms();
    if (!writes_much_locked(box)) {
        if (now_ms >= engine->writers_wait_until_ms && now_ms < engine->has_writers_until_ms) {
            worker_wake(&engine->watchdog, 0);
        }
        engine->writers_wait_until_ms = box->writing.used_until_ms = now_ms + USE_LASTS_MS;
    }
}

/* The kernel counts a page when it becomes dirty, and adds a child's count to its reaper's. */
static int64_t written_bytes(const sandbox *sandbox, const census *all) {
    int64_t bytes = 0;
    for (size_t i = 0; i < all->count; i++) {
        char path[32];
        snprintf(path, sizeof path, "%d/io", all->entries[i].pid);
        bytes += kernel_file_number(sandbox->proc_fd, path, "write_bytes: ");
    }
    return bytes;
}

bool writers_count_is_due_locked(const box *box) {
    int64_t now_ms = cubby_now_ms();
    return box->busy > 0 || box->writing.caught_up_ms > now_ms ||
           now_ms - box->writing.counted_at_ms >= IDLE_COUNT_GAP_MS;
}

void writers_count(box *box, sandbox *sandbox, const census *all) {
    int64_t bytes = written_bytes(sandbox, all), now_ms = cubby_now_ms();
    engine *engine = box->engine;
    CUBBY_LOCK(&engine->lock);
    int64_t began_ms = MAX(sandbox->written_at_ms, sandbox->launched_at_ms);
    int64_t work_ms = MAX(bytes - sandbox->written_bytes, 0) / SLOW_DISK_BYTES_PER_MS;
    sandbox->written_bytes = bytes;
    sandbox->written_at_ms = box->writing.counted_at_ms = now_ms;
    box->writing.caught_up_ms =
        MIN(MAX(box->writing.caught_up_ms, began_ms) + work_ms, now_ms + MOST_BEHIND_MS);
    engine->has_writers_until_ms =
        MAX(engine->has_writers_until_ms, box->writing.caught_up_ms - MUCH_MS);
}

bool writers_decide_locked(box *box) {
    int64_t now_ms = cubby_now_ms(), passed_ms = now_ms - box->writing.decided_at_ms;
    box->writing.decided_at_ms = now_ms;
    box->writing.paused_ms =
        MAX(box->writing.paused_ms + (box->writing.gives_way ? passed_ms : -passed_ms), 0);
    bool another_is_used =
        box->engine->writers_wait_until_ms > MAX(now_ms, box->writing.used_until_ms);
    box->writing.gives_way = another_is_used && writes_much_locked(box) &&
                             box->writing.paused_ms < LONGEST_PAUSE_MS &&
                             now_ms >= box->cpu_lent_until_ms;
    return box->writing.gives_way;
}

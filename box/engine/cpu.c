/* Counts the CPU time that each box has ever used. Its cgroup has the exact figure, where that
 * keeps one. Otherwise it is the sum over each sandbox's processes, which includes all that they
 * have reaped. That sum goes with the sandbox, so it is read while the box lives. */
#include "box/engine/internal.h"

#include <sys/param.h>

#define LOOK_EVERY_MS 1000
#define SAVE_WITHIN_MS 2000
#define LEAST_TO_SAVE_MS 1000

/* A process that is reaped during a reading is missing from that one alone. One whose parent
 * ignores SIGCHLD is missing for good, so the second low reading is believed. */
static void reading_add_locked(box *box, cpu_counter *counter, int64_t read_ms) {
    box->cpu.used_ms += MAX(read_ms - counter->counted_ms, 0);
    counter->counted_ms = MAX(read_ms, counter->read_ms);
    counter->read_ms = read_ms;
}

static void sandboxes_count(box *box) {
    AUTO_SANDBOX_LIST sandbox_list list = sandbox_list_of(box);
    for (size_t i = 0; i < list.count; i++) {
        AUTO_CENSUS census all = {0};
        census_take(list.sandboxes[i]->proc_fd, &all);
        int64_t read_ms = census_cpu_ms(&all);
        CUBBY_LOCK(&box->engine->lock);
        if (!list.sandboxes[i]->ending[0] && all.count > 0) {
            reading_add_locked(box, &list.sandboxes[i]->cpu, read_ms);
        }
    }
}

int64_t box_cpu_ms(box *box) {
    engine *engine = box->engine;
    pthread_mutex_lock(&engine->lock);
    bool is_warm = box->phase == BOX_WARM || box->phase == BOX_STOPPING;
    int64_t start = box->starts;
    box->cpu.seen_use = box->last_use;
    box->cpu.seen_processes = box->process_count;
    box->cpu.next_look_ms = cubby_now_ms() + LOOK_EVERY_MS;
    pthread_mutex_unlock(&engine->lock);
    int64_t read_ms = is_warm ? cgroup_cpu_ms(&engine->prerequisites.cgroups, box->id) : 0;
    if (read_ms < 0) {
        sandboxes_count(box);
    }
    CUBBY_LOCK(&engine->lock);
    if (start == box->starts && read_ms > box->cpu.in_cgroup_ms) {
        box->cpu.used_ms += read_ms - box->cpu.in_cgroup_ms;
        box->cpu.in_cgroup_ms = read_ms;
    }
    figures_changed_locked(box);
    return box->cpu.used_ms;
}

/* A second sandbox ends with its process, so it is looked at in every round. */
static bool look_is_due(const box *box) {
    if (box->phase != BOX_WARM || box_is_doomed_locked(box)) {
        return false;
    }
    return box->last_use != box->cpu.seen_use || box->process_count != box->cpu.seen_processes ||
           LIST_FIRST(&box->sandboxes) != box->main ||
           (box->process_count > 0 && cubby_now_ms() >= box->cpu.next_look_ms);
}

static bool save_is_due(const box *box) {
    return box->phase == BOX_WARM && (box->cpu.used_ms - box->cpu.saved_ms >= LEAST_TO_SAVE_MS ||
                                      box->disk.held.of[DISK_BYTES] != box->disk.saved_bytes);
}

void figures_changed_locked(box *box) {
    if (save_is_due(box)) {
        janitor_expect(box->engine, SAVE_WITHIN_MS);
    }
}

void cpu_look(engine *engine) {
    pthread_mutex_lock(&engine->lock);
    AUTO_BOX_LIST box_list due = box_list_warm_locked(engine, look_is_due);
    pthread_mutex_unlock(&engine->lock);
    for (size_t i = 0; i < due.count; i++) {
        box_cpu_ms(due.boxes[i]);
    }
}

void figures_save(engine *engine) {
    pthread_mutex_lock(&engine->lock);
    AUTO_BOX_LIST box_list due = box_list_warm_locked(engine, save_is_due);
    pthread_mutex_unlock(&engine->lock);
    for (size_t i = 0; i < due.count; i++) {
        box_save(due.boxes[i], DATABASE_UNSYNCED, NULL);
    }
}

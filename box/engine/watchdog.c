/* Looks at each box that has a process, ten times a second. Where a limit is hard it only reads
 * what the kernel did; where it is soft, it does the limiting. */
#include "box/engine/internal.h"
#include "box/engine/unnamed.h"
#include "box/init/census.h"

#include <signal.h>
#include <stdio.h>
#include <sys/param.h>

#define MAX_CPU_DEBT_MS 2000
#define CPU_LOAN_MS 2000 /* More debt that a box may run up while it handles an interrupt. */
#define CPU_LOAN_TERM_MS 3000
#define MAX_LOOKS_SPARING_JOBS 10 /* A job could keep waking its shell. */

/* One box's memory, and the process to kill for it. */
typedef struct footprint {
    int64_t bytes;
    int64_t largest_bytes;
    sandbox *sandbox;
    pid_t largest;
} footprint;

static int64_t threads_in(const census *all) {
    int64_t threads = 0;
    for (size_t i = 0; i < all->count; i++) {
        threads += all->entries[i].threads;
    }
    return threads;
}

void box_limits_look(box *box, sandbox *sandbox) {
    engine *engine = box->engine;
    const cgroups *cgroups = &engine->toolkit.cgroups;
    cgroup_events events = cgroup_events_read(cgroups, box->id);
    AUTO_CENSUS census all = {0};
    if (sandbox && !cgroups_have(cgroups, CONTROLLER_PIDS)) {
        census_take(sandbox->proc_fd, &all);
    }
    CUBBY_LOCK(&engine->lock);
    if (events.memory_kills > box->events.memory_kills) {
        box->events.memory_kills = events.memory_kills;
        box_note_limit_locked(box, events.own_memory_limit ? LIMIT_MEMORY : LIMIT_TOTAL_MEMORY);
    }
    /* The process whose fork failed may have exited by now. */
    if (events.refused_forks > box->events.refused_forks ||
        threads_in(&all) >= box->limits.max_processes - 1) {
        box->events.refused_forks = MAX(events.refused_forks, box->events.refused_forks);
        box_note_limit_locked(box, LIMIT_PROCESSES);
    }
}

/* Resident sizes count shared pages once for each sharer. Reading exact ones is far slower. */
static void footprint_add(footprint *footprint, sandbox *sandbox, const census *all, bool exact) {
    int64_t in_files = unnamed_files_measure(sandbox->proc_fd, -1).memory_bytes, mapped = 0;
    for (size_t i = 0; i < all->count; i++) {
        const census_entry *entry = &all->entries[i];
        if (!census_is_command(entry)) {
            continue;
        }
        char path[48];
        snprintf(path, sizeof path, "%d/smaps_rollup", entry->pid);
        int64_t bytes = exact ? kernel_file_number(sandbox->proc_fd, path, "Pss:") * 1024 : 0;
        if (exact && in_files > 0) {
            mapped += kernel_file_number(sandbox->proc_fd, path, "Pss_Shmem:") * 1024;
        }
        bytes = bytes > 0 ? bytes : entry->resident_bytes;
        footprint->bytes += bytes;
        if (bytes > footprint->largest_bytes) {
            *footprint = (struct footprint){footprint->bytes, bytes, sandbox, entry->pid};
        }
    }
    footprint->bytes += MAX(in_files - mapped, 0);
}

static footprint footprint_exact(const sandbox_list *list) {
    footprint footprint = {0};
    for (size_t i = 0; i < list->count; i++) {
        AUTO_CENSUS census all = {0};
        census_take(list->sandboxes[i]->proc_fd, &all);
        footprint_add(&footprint, list->sandboxes[i], &all, true);
    }
    return footprint;
}

static void largest_kill(box *box, const footprint *footprint, limit limit) {
    if (footprint->sandbox) {
        CUBBY_LOCK(&box->engine->lock);
        box_note_limit_locked(box, limit);
        census_signal(footprint->sandbox->proc_fd, footprint->largest, SIGKILL);
    }
}

/* A shell would take its job's pause for Ctrl-Z. So the job waits for a later look, when the shell
 * is paused too, and it is resumed before the shell is. */
static bool is_watched_job(const census *all, const census_entry *entry) {
    const census_entry *parent = census_find(all, entry->parent);
    for (size_t depth = 0; parent && parent->group == entry->group && depth < all->count; depth++) {
        parent = census_find(all, parent->parent);
    }
    return entry->has_terminal && parent && parent->has_terminal && parent->state != 'T';
}

void box_lend_cpu(box *box) {
    CUBBY_LOCK(&box->engine->lock);
    box->cpu_lent_until_ms = cubby_now_ms() + CPU_LOAN_TERM_MS;
}

/* Pauses a sandbox's processes while they are over their share. None of a loan is forgiven. */
static void cpu_ration(sandbox *sandbox, const census *all, int64_t cpu_percent, bool lent) {
    int64_t cpu_ms = 0, now_ms = cubby_now_ms();
    for (size_t i = 0; i < all->count; i++) {
        cpu_ms += all->entries[i].cpu_ms;
    }
    int64_t allowed_ms = MIN(now_ms - sandbox->cpu_read_at_ms, MAX_CPU_DEBT_MS) * cpu_percent / 100;
    int64_t debt_ms = sandbox->cpu_debt_ms + MAX(cpu_ms - sandbox->cpu_ms, 0) - allowed_ms;
    int64_t most_ms = lent ? INT64_MAX : MAX(sandbox->cpu_debt_ms, MAX_CPU_DEBT_MS);
    sandbox->cpu_debt_ms = MIN(MAX(debt_ms, 0), most_ms);
    sandbox->cpu_ms = cpu_ms;
    sandbox->cpu_read_at_ms = now_ms;

    if (sandbox->cpu_debt_ms > (lent ? MAX_CPU_DEBT_MS + CPU_LOAN_MS : WATCH_INTERVAL_MS)) {
        bool sparing = sandbox->looks_in_debt++ < MAX_LOOKS_SPARING_JOBS;
        for (size_t i = 0; i < all->count; i++) {
            const census_entry *entry = &all->entries[i];
            if (census_is_command(entry) && entry->state != 'T' &&
                !(sparing && is_watched_job(all, entry)) &&
                cubby_buffer_append(&sandbox->paused, &entry->pid, sizeof entry->pid) == 0) {
                census_signal(sandbox->proc_fd, entry->pid, SIGSTOP);
            }
        }
        return;
    }
    const pid_t *paused = (const pid_t *)(void *)sandbox->paused.data;
    for (size_t i = sandbox->paused.size / sizeof *paused; i-- > 0;) {
        census_signal(sandbox->proc_fd, paused[i], SIGCONT);
    }
    cubby_buffer_clear(&sandbox->paused);
    sandbox->looks_in_debt = 0;
}

/* Returns about how much memory the box uses, never less than it does. */
static int64_t soft_limits_enforce(box *box) {
    engine *engine = box->engine;
    const cgroups *cgroups = &engine->toolkit.cgroups;
    pthread_mutex_lock(&engine->lock);
    box_limits limits = box->limits;
    bool lent = cubby_now_ms() < box->cpu_lent_until_ms;
    pthread_mutex_unlock(&engine->lock);
    AUTO_SANDBOX_LIST sandbox_list list = sandbox_list_of(box);
    footprint footprint = {0};
    for (size_t i = 0; i < list.count; i++) {
        AUTO_CENSUS census all = {0};
        census_take(list.sandboxes[i]->proc_fd, &all);
        footprint_add(&footprint, list.sandboxes[i], &all, false);
        if (!cgroups_have(cgroups, CONTROLLER_CPU)) {
            cpu_ration(list.sandboxes[i], &all, limits.cpu_percent, lent);
        }
        if (!cgroups_have(cgroups, CONTROLLER_PIDS) && threads_in(&all) >= limits.max_processes) {
            CUBBY_LOCK(&engine->lock);
            box_note_limit_locked(box, LIMIT_PROCESSES);
        }
    }
    if (cgroups_have(cgroups, CONTROLLER_MEMORY)) {
        return 0;
    }
    if (footprint.bytes > limits.memory_bytes) {
        footprint = footprint_exact(&list);
    }
    if (footprint.bytes <= limits.memory_bytes) {
        return footprint.bytes;
    }
    largest_kill(box, &footprint, LIMIT_MEMORY);
    return footprint.bytes - footprint.largest_bytes;
}

/* The box that uses most pays. */
static void soft_budget_enforce(const engine *engine, const box_list *active) {
    int64_t total_bytes = 0, worst_bytes = 0;
    box *worst = NULL;
    for (size_t i = 0; i < active->count; i++) {
        AUTO_SANDBOX_LIST sandbox_list list = sandbox_list_of(active->boxes[i]);
        int64_t bytes = footprint_exact(&list).bytes;
        total_bytes += bytes;
        if (bytes > worst_bytes) {
            worst_bytes = bytes;
            worst = active->boxes[i];
        }
    }
    if (worst && total_bytes > engine->settings.total_memory_bytes) {
        AUTO_SANDBOX_LIST sandbox_list list = sandbox_list_of(worst);
        footprint footprint = footprint_exact(&list);
        largest_kill(worst, &footprint, LIMIT_TOTAL_MEMORY);
    }
}

static bool has_process(const box *box) {
    return box->process_count > 0;
}

void watchdog_wake_locked(engine *engine) {
    if (!engine->watching) {
        engine->watching = true;
        worker_wake(&engine->watchdog, cubby_now_ms() + WATCH_INTERVAL_MS);
    }
}

int64_t watchdog_step(engine *engine) {
    pthread_mutex_lock(&engine->lock);
    AUTO_BOX_LIST box_list active = box_list_warm_locked(engine, has_process);
    engine->watching = active.count > 0;
    pthread_mutex_unlock(&engine->lock);
    worker_wake(&engine->quota, 0);

    const cgroups *cgroups = &engine->toolkit.cgroups;
    bool all_hard = true;
    for (controller i = 0; i < CONTROLLER_COUNT; i++) {
        all_hard &= cgroups_have(cgroups, i);
    }
    int64_t total_bytes = 0;
    for (size_t i = 0; i < active.count; i++) {
        box_limits_look(active.boxes[i], NULL);
        total_bytes += all_hard ? 0 : soft_limits_enforce(active.boxes[i]);
    }
    if (total_bytes > engine->settings.total_memory_bytes) {
        soft_budget_enforce(engine, &active);
    }
    return active.count > 0 ? cubby_now_ms() + WATCH_INTERVAL_MS : CUBBY_NEVER;
}

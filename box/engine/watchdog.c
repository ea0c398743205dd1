/* Looks at each box that has a process, ten times a second. Where a limit is hard it only reads
 * what the kernel did; where it is soft, it does the limiting. It also pauses writers. */
#include "box/engine/internal.h"
#include "box/init/census.h"

#include <signal.h>
#include <sys/param.h>

#define MAX_CPU_DEBT_MS 2000
#define CPU_LOAN_MS 2000 /* More debt that a box may run up while it handles an interrupt. */
#define CPU_LOAN_TERM_MS 3000
#define MAX_LOOKS_SPARING_JOBS 10 /* A job could keep waking its shell. */

static int64_t threads_in(const census *all) {
    int64_t threads = 0;
    for (size_t i = 0; i < all->count; i++) {
        threads += all->entries[i].threads;
    }
    return threads;
}

/* The kernel kills the largest process, which at a box's own limit has at least its share of the
 * half that /dev/shm leaves. So a command whose processes all stayed below that lost none. */
static void kernel_kills_note(box *box, const cgroup_events *events, int64_t kills) {
    AUTO_SANDBOX_LIST sandbox_list list = sandbox_list_of(box);
    int64_t sharers = kills;
    for (size_t i = 0; i < list.count; i++) {
        AUTO_CENSUS census all = {0};
        census_take(list.sandboxes[i]->proc_fd, &all);
        sharers += (int64_t)all.count;
    }
    CUBBY_LOCK(&box->engine->lock);
    if (events->memory_kills <= box->events.memory_kills) {
        return;
    }
    box->events.memory_kills = events->memory_kills;
    box_note_kill_locked(box, events->own_memory_limit ? LIMIT_MEMORY : LIMIT_TOTAL_MEMORY);
    bool can_tell = events->own_memory_limit && box->process_count > 1;
    int64_t victim_kib = can_tell ? (box->limits.memory_bytes >> 10) / 2 / sharers : 0;
    process *each;
    LIST_FOREACH(each, &box->processes, link) {
        each->victim_kib = MIN(each->victim_kib, victim_kib);
    }
}

void box_limits_look(box *box, sandbox *sandbox) {
    engine *engine = box->engine;
    const cgroups *cgroups = &engine->prerequisites.cgroups;
    cgroup_events events = cgroup_events_read(cgroups, box->id);
    AUTO_CENSUS census all = {0};
    if (sandbox && !cgroups_have(cgroups, CONTROLLER_PIDS)) {
        census_take(sandbox->proc_fd, &all);
    }
    pthread_mutex_lock(&engine->lock);
    /* The process whose fork failed may have exited by now. */
    if (events.refused_forks > box->events.refused_forks ||
        threads_in(&all) >= box->limits.max_processes - 1) {
        box->events.refused_forks = MAX(events.refused_forks, box->events.refused_forks);
        box_note_limit_locked(box, LIMIT_PROCESSES);
    }
    int64_t kills = events.memory_kills - box->events.memory_kills;
    pthread_mutex_unlock(&engine->lock);
    if (kills > 0) {
        kernel_kills_note(box, &events, kills);
    }
}

static void slowness_note(box *box) {
    CUBBY_LOCK(&box->engine->lock);
    process *each;
    LIST_FOREACH(each, &box->processes, link) {
        each->slowed_looks++;
    }
}

/* One busy thread is throttled a little at a limit of one core, and is no slower for it. */
static void throttling_look(box *box) {
    int64_t throttled_ms = cgroup_throttled_ms(&box->engine->prerequisites.cgroups, box->id);
    pthread_mutex_lock(&box->engine->lock);
    bool slowed = throttled_ms - box->throttled_ms > WATCH_INTERVAL_MS / 4;
    box->throttled_ms = throttled_ms;
    pthread_mutex_unlock(&box->engine->lock);
    if (slowed) {
        slowness_note(box);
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

void box_lend_cpu_locked(box *box) {
    box->cpu_lent_until_ms = cubby_now_ms() + CPU_LOAN_TERM_MS;
}

void box_lend_cpu(box *box) {
    CUBBY_LOCK(&box->engine->lock);
    box_lend_cpu_locked(box);
}

/* Whether a sandbox's processes are over their share. None of a loan is forgiven. */
static bool cpu_is_overdrawn(sandbox *sandbox, const census *all, int64_t cpu_percent, bool lent) {
    int64_t cpu_ms = census_cpu_ms(all), now_ms = cubby_now_ms();
    int64_t allowed_ms = MIN(now_ms - sandbox->cpu_read_at_ms, MAX_CPU_DEBT_MS) * cpu_percent / 100;
    int64_t debt_ms = sandbox->cpu_debt_ms + MAX(cpu_ms - sandbox->cpu_ms, 0) - allowed_ms;
    int64_t most_ms = lent ? INT64_MAX : MAX(sandbox->cpu_debt_ms, MAX_CPU_DEBT_MS);
    sandbox->cpu_debt_ms = MIN(MAX(debt_ms, 0), most_ms);
    sandbox->cpu_ms = cpu_ms;
    sandbox->cpu_read_at_ms = now_ms;
    return sandbox->cpu_debt_ms > (lent ? MAX_CPU_DEBT_MS + CPU_LOAN_MS : WATCH_INTERVAL_MS);
}

static void pause_set(sandbox *sandbox, const census *all, bool is_paused) {
    if (is_paused) {
        bool sparing = sandbox->looks_paused++ < MAX_LOOKS_SPARING_JOBS;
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
    sandbox->looks_paused = 0;
}

/* Enforces the soft limits, and has a writer give way. Returns about how much memory the box uses
 * under a soft limit, never less than it does. */
static int64_t processes_look(box *box) {
    engine *engine = box->engine;
    const cgroups *cgroups = &engine->prerequisites.cgroups;
    pthread_mutex_lock(&engine->lock);
    box_limits limits = box->limits;
    bool lent = cubby_now_ms() < box->cpu_lent_until_ms, gives_way = writers_decide_locked(box);
    process *each;
    LIST_FOREACH(each, &box->processes, link) {
        each->paused_looks += gives_way;
    }
    pthread_mutex_unlock(&engine->lock);
    AUTO_SANDBOX_LIST sandbox_list list = sandbox_list_of(box);
    int64_t bytes = 0;
    for (size_t i = 0; i < list.count; i++) {
        AUTO_CENSUS census all = {0};
        census_take(list.sandboxes[i]->proc_fd, &all);
        if (!cgroups_have(cgroups, CONTROLLER_MEMORY)) {
            bytes += memory_estimate(list.sandboxes[i], &all);
        }
        bool overdrawn = !cgroups_have(cgroups, CONTROLLER_CPU) &&
                         cpu_is_overdrawn(list.sandboxes[i], &all, limits.cpu_percent, lent);
        pause_set(list.sandboxes[i], &all, overdrawn || gives_way);
        writers_count(box, list.sandboxes[i], &all);
        if (overdrawn && list.sandboxes[i]->paused.size > 0) {
            slowness_note(box);
        }
        if (!cgroups_have(cgroups, CONTROLLER_PIDS) && threads_in(&all) >= limits.max_processes) {
            CUBBY_LOCK(&engine->lock);
            box_note_limit_locked(box, LIMIT_PROCESSES);
        }
    }
    return bytes > limits.memory_bytes ? memory_enforce(&box, 1, limits.memory_bytes, LIMIT_MEMORY)
                                       : bytes;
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

/* Between two rounds. The second look is for a shell's jobs, which the first one spares. */
static void writers_pause(const box_list *active) {
    for (int look = 0; look < 2; look++) {
        for (size_t i = 0; i < active->count; i++) {
            box *box = active->boxes[i];
            pthread_mutex_lock(&box->engine->lock);
            bool gives_way = writers_decide_locked(box);
            pthread_mutex_unlock(&box->engine->lock);
            AUTO_SANDBOX_LIST sandbox_list list =
                gives_way ? sandbox_list_of(box) : (sandbox_list){0};
            for (size_t k = 0; k < list.count; k++) {
                AUTO_CENSUS census all = {0};
                census_take(list.sandboxes[k]->proc_fd, &all);
                pause_set(list.sandboxes[k], &all, true);
            }
        }
    }
}

int64_t watchdog_step(engine *engine) {
    pthread_mutex_lock(&engine->lock);
    AUTO_BOX_LIST box_list active = box_list_warm_locked(engine, has_process);
    bool is_early = active.count > 0 && cubby_now_ms() < engine->next_watch_ms;
    engine->watching = active.count > 0;
    pthread_mutex_unlock(&engine->lock);
    if (is_early) {
        writers_pause(&active);
        return engine->next_watch_ms;
    }
    quota_look(engine, &active);
    cpu_look(engine);

    const cgroups *cgroups = &engine->prerequisites.cgroups;
    bool all_hard = true;
    for (controller i = 0; i < CONTROLLER_COUNT; i++) {
        all_hard &= cgroups_have(cgroups, i);
    }
    int64_t total_bytes = 0;
    for (size_t i = 0; i < active.count; i++) {
        box_limits_look(active.boxes[i], NULL);
        pthread_mutex_lock(&engine->lock);
        box_jobs_look_locked(active.boxes[i]);
        bool is_busy = active.boxes[i]->busy > 0;
        bool needs_look = !all_hard || writers_count_is_due_locked(active.boxes[i]);
        pthread_mutex_unlock(&engine->lock);
        if (is_busy && cgroups_have(cgroups, CONTROLLER_CPU)) {
            throttling_look(active.boxes[i]);
        }
        total_bytes += needs_look ? processes_look(active.boxes[i]) : 0;
    }
    if (total_bytes > engine->settings.total_memory_bytes) {
        memory_enforce(active.boxes, active.count, engine->settings.total_memory_bytes,
                       LIMIT_TOTAL_MEMORY);
    }
    engine->next_watch_ms = cubby_now_ms() + WATCH_INTERVAL_MS;
    return active.count > 0 ? engine->next_watch_ms : CUBBY_NEVER;
}

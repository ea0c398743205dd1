/* What people are told when a limit is hit. */
#include "box/engine/internal.h"

#include <stdio.h>

void limit_describe(const box *box, limit limit, char notice[NOTICE_SIZE]) {
    const engine_settings *settings = &box->engine->settings;
    const struct {
        const char *before;
        int64_t number;
        const char *after;
    } notices[] = {
        [LIMIT_MEMORY] = {"the box reached its memory limit of", box->limits.memory_bytes >> 20,
                          "MiB (--box-memory), and a process was killed"},
        [LIMIT_TOTAL_MEMORY] = {"all boxes together reached their memory limit of",
                                settings->total_memory_bytes >> 20,
                                "MiB (--total-memory), and a process was killed"},
        [LIMIT_PROCESSES] = {"the box reached its limit of", box->limits.max_processes,
                             "processes and threads (--box-processes)"},
        [LIMIT_DISK] = {"the box reached its disk limit of", box->limits.disk_bytes >> 20,
                        "MiB (--box-disk); delete files in /workspace, /tmp or ~ to make room"},
        [LIMIT_FREE_DISK] = {"the machine's free disk space is below the limit of",
                             settings->min_free_disk_bytes >> 20,
                             "MiB (--min-free-disk), so boxes may not write"},
    };
    snprintf(notice, NOTICE_SIZE, "%s %lld %s", notices[limit].before,
             (long long)notices[limit].number, notices[limit].after);
}

void box_error_set_locked(box *box, const char *message) {
    cubby_text text = cubby_text_head_bytes(cubby_text_of(message), NOTICE_SIZE - 1);
    snprintf(box->last_error, sizeof box->last_error, "%.*s", (int)text.size, text.data);
}

void process_note_limit_locked(process *process, limit limit) {
    static const char *const names[] = {
        [LIMIT_MEMORY] = "memory", [LIMIT_TOTAL_MEMORY] = "memory", [LIMIT_PROCESSES] = "processes",
        [LIMIT_DISK] = "disk",     [LIMIT_FREE_DISK] = "disk",
    };
    if (process->status.end == PROCESS_RUNNING && !process->status.limit) {
        process->status.limit = names[limit];
        limit_describe(process->box, limit, process->status.notice);
        box_error_set_locked(process->box, process->status.notice);
        process->engine->counters.limit_hits++;
    }
}

void process_note_denial_locked(process *process) {
    if (!process->status.limit &&
        sandbox_denials_locked(process->sandbox, NULL) > process->denials) {
        sandbox_denials_locked(process->sandbox, process->status.notice);
    }
}

void box_note_limit_locked(box *box, limit limit) {
    limit_describe(box, limit, box->last_error);
    process *each;
    LIST_FOREACH(each, &box->processes, link) {
        process_note_limit_locked(each, limit);
    }
}

/* Soft memory limits: what boxes use, and whom to kill when that is too much. The largest processes
 * go first, as with the kernel, and as many at one look as it takes. */
#include "box/engine/internal.h"
#include "box/engine/unnamed.h"
#include "box/init/census.h"

#include <signal.h>
#include <stdio.h>
#include <sys/param.h>

#define MAX_VICTIMS_BYTES ((size_t)64 << 20)

typedef struct victim {
    int64_t bytes;
    sandbox *sandbox;
    pid_t pid, keeper;
} victim;

typedef struct footprint {
    box *box;
    sandbox_list sandboxes;
    int64_t bytes;
    cubby_buffer victims; /* Those still alive, with the largest last. */
} footprint;

static void footprint_clear(footprint *footprint) {
    sandbox_list_clear(&footprint->sandboxes);
    cubby_buffer_clear(&footprint->victims);
}

static pid_t keeper_of(const census *all, const census_entry *entry) {
    for (size_t depth = 0; entry && entry->parent != 1 && depth < all->count; depth++) {
        entry = census_find(all, entry->parent);
    }
    return entry ? entry->pid : 0;
}

static void footprint_add(footprint *footprint, sandbox *sandbox) {
    AUTO_CENSUS census all = {0};
    census_take(sandbox->proc_fd, &all);
    int64_t in_files = unnamed_files_measure(sandbox->proc_fd, -1).memory_bytes, mapped = 0;
    for (size_t i = 0; i < all.count; i++) {
        const census_entry *entry = &all.entries[i];
        if (!census_is_command(entry)) {
            continue;
        }
        char path[48], text[2048];
        snprintf(path, sizeof path, "%d/smaps_rollup", entry->pid);
        /* A process can close this file to us. One that is ending holds nothing. */
        bool is_closed =
            !kernel_file_read(sandbox->proc_fd, path, text, sizeof text) && errno != ESRCH;
        victim each = {is_closed ? entry->resident_bytes : kernel_text_number(text, "Pss:") * 1024,
                       sandbox, entry->pid, keeper_of(&all, entry)};
        mapped += kernel_text_number(text, "Pss_Shmem:") * 1024;
        footprint->bytes += each.bytes;
        if (each.bytes > 0) {
            cubby_buffer_append(&footprint->victims, &each, sizeof each);
        }
    }
    footprint->bytes += MAX(in_files - mapped, 0);
}

static int by_size(const void *first, const void *second) {
    const victim *left = first, *right = second;
    return (left->bytes > right->bytes) - (left->bytes < right->bytes);
}

static footprint footprint_read(box *box) {
    footprint read = {box, sandbox_list_of(box), 0, cubby_buffer_init(MAX_VICTIMS_BYTES)};
    for (size_t i = 0; i < read.sandboxes.count; i++) {
        footprint_add(&read, read.sandboxes.sandboxes[i]);
    }
    if (read.victims.size > 0) {
        qsort(read.victims.data, read.victims.size / sizeof(victim), sizeof(victim), by_size);
    }
    return read;
}

/* Returns the bytes that this frees. */
static int64_t largest_kill(footprint *footprint, limit limit) {
    footprint->victims.size -= sizeof(victim);
    const victim *largest = (victim *)(void *)(footprint->victims.data + footprint->victims.size);
    footprint->bytes -= largest->bytes;
    CUBBY_LOCK(&footprint->box->engine->lock);
    box_note_kill_locked(footprint->box, limit);
    process *each;
    LIST_FOREACH(each, &footprint->box->processes, link) {
        each->status.lost_process |= each->status.end == PROCESS_RUNNING &&
                                     each->sandbox == largest->sandbox &&
                                     each->keeper_pid == largest->keeper;
    }
    census_signal(largest->sandbox->proc_fd, largest->pid, SIGKILL);
    return largest->bytes;
}

int64_t memory_enforce(box *const *boxes, size_t count, int64_t most_bytes, limit limit) {
    CUBBY_AUTO_FREE footprint *all = calloc(count, sizeof *all);
    int64_t total_bytes = 0;
    for (size_t i = 0; all && i < count; i++) {
        all[i] = footprint_read(boxes[i]);
        total_bytes += all[i].bytes;
    }
    while (total_bytes > most_bytes) {
        footprint *worst = NULL;
        for (size_t i = 0; i < count; i++) {
            if (all[i].victims.size > 0 && (!worst || all[i].bytes > worst->bytes)) {
                worst = &all[i];
            }
        }
        if (!worst) {
            break;
        }
        total_bytes -= largest_kill(worst, limit);
        /* Memory files go with their holders, which the next look will show. */
        total_bytes -= worst->victims.size == 0 ? worst->bytes : 0;
    }
    for (size_t i = 0; all && i < count; i++) {
        footprint_clear(&all[i]);
    }
    return total_bytes;
}

int64_t memory_estimate(const sandbox *sandbox, const census *all) {
    int64_t bytes = unnamed_files_measure(sandbox->proc_fd, -1).memory_bytes;
    for (size_t i = 0; i < all->count; i++) {
        bytes += census_is_command(&all->entries[i]) ? all->entries[i].resident_bytes : 0;
    }
    return bytes;
}

/* The engine's defaults, chosen for a 2 GB machine that runs the bot too. */
#include "box/engine/settings.h"

#include "box/engine/spec.h"

#include <unistd.h>

#define MIB ((int64_t)1 << 20)
#define MINUTE_MS ((int64_t)60 * 1000)

engine_settings engine_settings_default(void) {
    int64_t machine_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return (engine_settings){
        .memory_bytes = 1024 * MIB,
        .max_processes = 512,
        .cpu_percent = 100,
        .disk_bytes = 2048 * MIB,
        .max_files = 150000,
        .idle_stop_ms = 10 * MINUTE_MS,
        .retention_ms = RETENTION_UNSET,
        .max_boxes = 10000,
        .max_warm_boxes = 64,
        .total_memory_bytes = machine_bytes * 6 / 10 / MIB * MIB,
        .min_free_disk_bytes = 512 * MIB,
        .max_file_bytes = 256 * MIB,
    };
}

int engine_settings_check(const engine_settings *settings, cubby_error *error) {
    const int64_t huge = (int64_t)1 << 53;
    const struct {
        const char *name;
        int64_t value, least, most;
    } ranges[] = {
        {"--box-memory", settings->memory_bytes, MIN_MEMORY_BYTES, huge},
        {"--box-processes", settings->max_processes, MIN_PROCESSES, 1000000},
        {"--box-cpu", settings->cpu_percent, 1, 1000000},
        {"--box-disk", settings->disk_bytes, MIN_DISK_BYTES, huge},
        {"--box-files", settings->max_files, 100, huge},
        {"--idle-stop", settings->idle_stop_ms, 0, huge},
        {"--retention", settings->retention_ms, RETENTION_UNSET, huge},
        {"--max-boxes", settings->max_boxes, 1, huge},
        {"--max-warm-boxes", settings->max_warm_boxes, 1, huge},
        {"--total-memory", settings->total_memory_bytes, MIN_MEMORY_BYTES, huge},
        {"--min-free-disk", settings->min_free_disk_bytes, 0, huge},
        {"--max-file-size", settings->max_file_bytes, 1024, huge},
    };
    CUBBY_AUTO_BUFFER cubby_buffer mistakes = cubby_buffer_init(sizeof error->message);
    if (!settings->state_dir || !settings->state_dir[0]) {
        cubby_buffer_append_string(&mistakes, "; --state must name a folder");
    }
    for (size_t i = 0; i < CUBBY_COUNT(ranges); i++) {
        bool low = ranges[i].value < ranges[i].least;
        if (low || ranges[i].value > ranges[i].most) {
            cubby_buffer_printf(&mistakes, "; %s must be at %s %lld", ranges[i].name,
                                low ? "least" : "most",
                                (long long)(low ? ranges[i].least : ranges[i].most));
        }
    }
    return mistakes.size ? cubby_fail(error, CUBBY_INVALID, "%s", mistakes.data + 2) : 0;
}

/* The engine's defaults, chosen for a 2 GB machine that runs the bot too. */
#include "box/engine/settings.h"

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
        .idle_stop_ms = 10 * MINUTE_MS,
        .retention_ms = MINUTE_MS * 60 * 24 * 30,
        .max_boxes = 10000,
        .max_warm_boxes = 64,
        .total_memory_bytes = machine_bytes * 6 / 10 / MIB * MIB,
        .min_free_disk_bytes = 512 * MIB,
        .clock_speed = 1,
    };
}

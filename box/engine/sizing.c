/* A box's size, in each of the forms that programs read. */
#include "box/engine/sizing.h"

#include <sys/param.h>
#include <sys/sysinfo.h>

#define RUNTIME_MIB 64 /* A runtime's code and stacks, beside a tenth for its collector. */
#define SORTS_IN_A_PIPE 4

box_size sizing_of(const box_limits *limits, const engine_settings *settings) {
    int64_t machine_bytes = get_phys_pages() * sysconf(_SC_PAGESIZE);
    return (box_size){MIN(MIN(limits->memory_bytes, settings->total_memory_bytes), machine_bytes),
                      MIN(limits->cpu_percent, (int64_t)get_nprocs() * 100)};
}

static long long cpus_of(box_size size) {
    return (size.cpu_percent + 99) / 100;
}

/* Left to themselves, Java and Node take only a quarter or a half of what they are told of. */
cubby_value *sizing_variables(box_size size) {
    long long mib = size.memory_bytes >> 20, cpus = cpus_of(size);
    long long heap_mib = MAX(mib - mib / 10 - RUNTIME_MIB, mib / 2);
    return CUBBY_OBJECT_OF(
        /* Not -Xmx, which a larger -Xms would contradict. */
        {"JAVA_TOOL_OPTIONS", cubby_string_printf("-XX:MaxRAM=%lldm -XX:MaxRAMPercentage=%lld.0 "
                                                  "-XX:ActiveProcessorCount=%lld",
                                                  mib, heap_mib * 100 / mib, cpus)},
        {"NODE_OPTIONS", cubby_string_printf("--max-old-space-size=%lld", heap_mib)},
        {"GOMEMLIMIT", cubby_string_printf("%lldMiB", heap_mib)},
        {"GOMAXPROCS", cubby_string_printf("%lld", cpus)},
        {"OMP_NUM_THREADS", cubby_string_printf("%lld", cpus)});
}

cubby_value *sizing_files(box_size size) {
    long long kib = size.memory_bytes >> 10;
    return CUBBY_OBJECT_OF(
        {"/proc/meminfo",
         cubby_string_printf("MemTotal: %14lld kB\nMemFree: %15lld kB\nMemAvailable: %10lld kB\n"
                             "Buffers: 0 kB\nCached: 0 kB\nActive: 0 kB\nInactive: 0 kB\n"
                             "SwapTotal: 0 kB\nSwapFree: 0 kB\nShmem: 0 kB\n",
                             kib, kib, kib)},
        {"/sys/fs/cgroup/memory.max", cubby_string_printf("%lld\n", kib << 10)},
        {"/sys/fs/cgroup/cpu.max",
         cubby_string_printf("%lld 100000\n", (long long)size.cpu_percent * 1000)},
        {"/sys/devices/system/cpu/online", cubby_string_printf("0-%lld\n", cpus_of(size) - 1)});
}

/* Each sort takes nearly all of it, and puts the rest of its input in /tmp. */
int64_t sizing_resident_bytes(box_size size) {
    return size.memory_bytes / SORTS_IN_A_PIPE;
}

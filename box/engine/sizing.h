/* Tells programs how large their box is. The kernel's sysinfo() and sched_getaffinity() describe
 * the machine, so a program that sizes itself by them is killed for work that would have fitted.
 *
 *   /proc/meminfo                    Node, psutil, free
 *   /sys/fs/cgroup/{memory,cpu}.max  programs that know of containers, such as DuckDB and joblib
 *   /sys/devices/system/cpu/online   sysconf(), and so Python's pools
 *   RLIMIT_RSS                       GNU sort and GCC. The kernel does not enforce it
 *   variables                        Java, Node, Go, OpenMP, OpenBLAS and nproc
 *
 * Any thread. */
#ifndef BOX_ENGINE_SIZING_H
#define BOX_ENGINE_SIZING_H

#include "box/engine/spec.h"

/* What one box can really have: the machine and the budget of all boxes bound it too. */
typedef struct box_size {
    int64_t memory_bytes, cpu_percent;
} box_size;
box_size sizing_of(const box_limits *limits, const engine_settings *settings);

/* {NAME: text} */
cubby_value *sizing_variables(box_size size);

/* {path: text} */
cubby_value *sizing_files(box_size size);

int64_t sizing_resident_bytes(box_size size);

#endif

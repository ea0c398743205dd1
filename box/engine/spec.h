/* A box's spec, as engine.h describes it, and the environment that it gives. Any thread. */
#ifndef BOX_ENGINE_SPEC_H
#define BOX_ENGINE_SPEC_H

#include "box/engine/process.h"

/* The least with which a box can run a command. */
#define MIN_MEMORY_BYTES ((int64_t)16 << 20)
#define MIN_PROCESSES 16
#define MIN_DISK_BYTES ((int64_t)1 << 20)

typedef struct box_limits {
    int64_t memory_bytes, max_processes, cpu_percent, disk_bytes;
    int64_t idle_stop_ms, retention_ms;
} box_limits;

/* Gives `base` with `changes` applied, or CUBBY_INVALID naming the key. Either may be NULL. */
int spec_merge(const cubby_value *base, const cubby_value *changes, cubby_value **merged,
               cubby_error *error);

box_limits spec_limits(const cubby_value *spec, const engine_settings *settings);
cubby_value *box_limits_value(const box_limits *limits);

/* Gives an array of NAME=text: the defaults, then `given`, the spec's and the process's. */
int spec_environment(const cubby_value *spec, const cubby_value *given, const process_spec *process,
                     cubby_value **variables, cubby_error *error);

/* The image that `spec` names must exist, and be the one that `before` names, if it names one. */
int spec_image_check(int state_fd, const cubby_value *before, const cubby_value *spec,
                     cubby_error *error);

#endif

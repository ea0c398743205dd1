/* Runs scenarios side by side, each in a process and a folder of its own, so that a plugin's crash
 * or hang fails one scenario. Call it before any thread is started. */
#ifndef TOOLS_HARNESS_SUITE_H
#define TOOLS_HARNESS_SUITE_H

#include "tools/harness/stage.h"

#define SUITE_MAX_JOBS 256

typedef struct suite_options {
    const char *plugin;
    box_flags_reader *read_box_flags;
    bool msgpack, json; /* Each scenario runs once in each that is set. */
    int64_t jobs;
    int64_t timeout_ms;
    bool verbose;
} suite_options;

/* Adds `path`, or if it is a folder each *.json in and under it, in order of name. */
int suite_find(const char *path, cubby_value *paths, cubby_error *error);

/* Prints a line for each run and the totals. Returns whether all passed. */
bool suite_run(const suite_options *options, const cubby_value *paths);

#endif

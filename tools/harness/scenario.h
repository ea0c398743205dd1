/* A scenario file, as docs/testing.md describes it. */
#ifndef TOOLS_HARNESS_SCENARIO_H
#define TOOLS_HARNESS_SCENARIO_H

#include <cubby/value.h>

#define SCENARIO_MAX_TOGETHER 64

/* Reads it and checks all of it, so that a mistake in the last step shows before the first runs. */
int scenario_read(const char *path, cubby_value **scenario, cubby_error *error);

#endif

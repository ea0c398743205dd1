/* Cubby's agent on seeded episodes, side by side, with one model or several. */
#ifndef TOOLS_HARNESS_ENV_EVAL_H
#define TOOLS_HARNESS_ENV_EVAL_H

#include "tools/harness/env/trial_engine.h"
#include "tools/host/host.h"

typedef struct eval_plan {
    episode_request first; /* Without a task, the episodes go through all of them in turn. */
    size_t episodes, jobs; /* Each model plays the same episodes. */
    const host_model *models;
    size_t model_count;
    int64_t timeout_ms;      /* For an episode; 0 is none. */
    const char *record_path; /* A new file, which gets a line of JSON for each step. */
} eval_plan;

/* Prints the table of scores. Fails if an episode could not be played out; a low score does not. */
int env_eval(trial_engine *boxes, const eval_plan *plan, cubby_error *error);

#endif

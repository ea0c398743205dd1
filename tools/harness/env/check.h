/* Proof that an environment is sound, task by task and seed by seed. */
#ifndef TOOLS_HARNESS_ENV_CHECK_H
#define TOOLS_HARNESS_ENV_CHECK_H

#include "tools/harness/env/trial_engine.h"

/* Tries `seeds` seeds from the request's, on its task or on all, and prints a line for each. */
int env_check(trial_engine *boxes, const episode_request *first, size_t seeds, size_t jobs,
              cubby_error *error);

#endif

/* Where `cubby env` holds its episodes: an engine of its own in a temporary folder, so that it can
 * run beside a service. */
#ifndef TOOLS_HARNESS_ENV_TRIAL_ENGINE_H
#define TOOLS_HARNESS_ENV_TRIAL_ENGINE_H

#include "box/episode/episode.h"

typedef struct trial_engine {
    episode_pool pool;
    char *folder;    /* Removed at the end, with all that is in it. */
    cubby_wait wait; /* Ends at SIGINT, SIGTERM or SIGHUP. */

    /* Private. */
    cubby_value *state_dir;
} trial_engine;

/* `environments` is borrowed. */
int trial_engine_open(trial_engine *self, engine_settings settings,
                      const environment_set *environments, cubby_error *error);
#define AUTO_TRIAL_ENGINE CUBBY_CLEANUP(trial_engine_clear)
void trial_engine_clear(trial_engine *self);

/* Calls `job` for each index below `count`, on up to `threads` threads, until its own wait
 * ends. Shows the progress on stderr. */
typedef void trial_engine_job(void *user, size_t index);
void trial_engine_run(trial_engine *self, size_t count, size_t threads, trial_engine_job *job,
                      void *user);

#endif

/* Where `cubby env` holds its episodes: an engine of its own in a temporary folder, so that it can
 * run beside a service. */
#ifndef TOOLS_HARNESS_ENV_TRIAL_ENGINE_H
#define TOOLS_HARNESS_ENV_TRIAL_ENGINE_H

#include "box/episode/episode.h"

typedef struct venue {
    arena arena;
    char *folder;    /* Removed at the end, with all that is in it. */
    cubby_wait wait; /* Ends at SIGINT, SIGTERM or SIGHUP. */

    /* Private. */
    cubby_value *state_dir;
    pthread_t watcher;
    bool watching;
    pthread_mutex_t mutex;
    cubby_cancel *diverted;
} venue;

/* Call it before starting threads. `environments` is borrowed. */
int venue_open(venue *self, engine_settings settings, const environment_set *environments,
               cubby_error *error);
#define AUTO_VENUE CUBBY_CLEANUP(venue_clear)
void venue_clear(venue *self);

/* From now on SIGINT sets `cancel`, which is borrowed, and not the venue's. NULL undoes that. */
void venue_divert_interrupt(venue *self, cubby_cancel *cancel);

/* Calls `job` for each index below `count`, on up to `threads` threads, until the venue's wait
 * ends. Shows the progress on stderr. */
typedef void venue_job(void *user, size_t index);
void venue_run(venue *self, size_t count, size_t threads, venue_job *job, void *user);

#endif

/* What episodes share: the engine, the environments, and a few turns at starting services, so that
 * a grader's deadlines hold however many episodes wait. Any thread; calls with a wait block. */
#ifndef BOX_EPISODE_POOL_H
#define BOX_EPISODE_POOL_H

#include "box/engine/engine.h"
#include "box/episode/environment.h"

#include <stdatomic.h>
#include <sys/queue.h>

#define MAX_WORK_BYTES ((int64_t)256 << 20) /* Of the agent's work, or an environment's folder. */

typedef struct episode_pool {
    engine *engine; /* These three are borrowed. */
    const environment_set *environments;
    const char *door; /* Of its boxes' keys. */
    atomic_llong gradings, failed_gradings;

    /* Private. */
    pthread_mutex_t mutex;
    TAILQ_HEAD(, episode_pool_waiter) waiting;
    long free_turns;
} episode_pool;

void episode_pool_init(episode_pool *self, engine *engine, const environment_set *environments,
                       const char *door);

/* Blocks for a turn, in order of arrival. */
int episode_pool_enter(episode_pool *self, cubby_wait wait, episode_pool **entered,
                       cubby_error *error);
#define AUTO_EPISODE_POOL_TURN CUBBY_CLEANUP(episode_pool_leave)
void episode_pool_leave(episode_pool **entered);

/* A new box with no network, in which no environment's folder can be seen. */
typedef struct episode_pool_box {
    box *box;
    int files_fd; /* Its workspace, which it also has at the environment's `folder`. */
} episode_pool_box;
#define EPISODE_POOL_BOX_INIT \
    { NULL, -1 }

int episode_pool_box_open(episode_pool *self, const environment *environment, const char *role,
                          episode_pool_box *opened, cubby_error *error);

/* Deletes it. */
#define AUTO_EPISODE_POOL_BOX CUBBY_CLEANUP(episode_pool_box_clear)
void episode_pool_box_clear(episode_pool_box *self);

/* Copies what is in one folder into another, as the boxes' user. */
int episode_pool_clone(const episode_pool *self, int from_fd, int to_fd, cubby_wait wait,
                       cubby_error *error);

#endif

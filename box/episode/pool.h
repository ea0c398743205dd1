/* What episodes share: the engine, the environments, and a few turns at starting services, so that
 * a grader's deadlines hold however many episodes wait. Any thread; calls with a wait block. */
#ifndef BOX_EPISODE_POOL_H
#define BOX_EPISODE_POOL_H

#include "box/engine/engine.h"
#include "box/episode/environment.h"

#include <stdatomic.h>
#include <sys/queue.h>

#define MAX_WORK_BYTES ((int64_t)256 << 20) /* Of the agent's work, or an environment's folder. */

typedef struct arena {
    engine *engine; /* These three are borrowed. */
    const environment_set *environments;
    const char *door; /* Of its boxes' keys. */
    atomic_llong gradings, failed_gradings;

    /* Private. */
    pthread_mutex_t mutex;
    TAILQ_HEAD(, arena_waiter) waiting;
    long free_turns;
} arena;

void arena_init(arena *self, engine *engine, const environment_set *environments, const char *door);

/* Blocks for a turn, in order of arrival. */
int arena_enter(arena *self, cubby_wait wait, arena **entered, cubby_error *error);
#define AUTO_ARENA_TURN CUBBY_CLEANUP(arena_leave)
void arena_leave(arena **entered);

/* A new box with no network, in which no environment's folder can be seen. */
typedef struct arena_box {
    box *box;
    int files_fd; /* Its workspace, which it also has at the environment's `folder`. */
} arena_box;
#define ARENA_BOX_INIT \
    { NULL, -1 }

int arena_box_open(arena *self, const environment *environment, const char *role, arena_box *opened,
                   cubby_error *error);

/* Deletes it. */
#define AUTO_ARENA_BOX CUBBY_CLEANUP(arena_box_clear)
void arena_box_clear(arena_box *self);

/* Copies what is in one folder into another, as the boxes' user. */
int arena_copy(const arena *self, int from_fd, int to_fd, cubby_wait wait, cubby_error *error);

#endif

/* A thread for chores that may block. It starts when it is first woken, and sleeps between steps.
 */
#ifndef BOX_ENGINE_WORKER_H
#define BOX_ENGINE_WORKER_H

#include "box/engine/engine.h"

/* Does what is due, and returns when to be called next on the monotonic clock, or CUBBY_NEVER. */
typedef int64_t worker_step(engine *engine);

typedef struct worker {
    const char *name;
    worker_step *step;
    engine *engine;
    pthread_mutex_t lock;
    pthread_cond_t woken;
    pthread_t thread;
    int64_t due_ms;
    bool started, closing;
} worker;

void worker_init(worker *worker, const char *name, worker_step *step, engine *engine);

/* Asks for a step no later than `due_ms`. Does not block, and may be called under any lock. */
void worker_wake(worker *worker, int64_t due_ms);

/* Waits for the step in hand. Later wake-ups do nothing. */
void worker_close(worker *worker);

#endif

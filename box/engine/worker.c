/* The chore threads' sleeping and waking. */
#include "box/engine/worker.h"
#include "system/thread.h"

#include <cubby/log.h>

static void *worker_run(void *argument) {
    worker *worker = argument;
    CUBBY_LOCK(&worker->lock);
    while (!worker->closing) {
        if (cubby_now_ms() < worker->due_ms) {
            cubby_wait_cond((cubby_wait){worker->due_ms}, &worker->woken, &worker->lock, "", NULL);
            continue;
        }
        worker->due_ms = CUBBY_NEVER;
        pthread_mutex_unlock(&worker->lock);
        int64_t next_ms = worker->step(worker->engine);
        pthread_mutex_lock(&worker->lock);
        worker->due_ms = next_ms < worker->due_ms ? next_ms : worker->due_ms;
    }
    return NULL;
}

void worker_init(worker *worker, const char *name, worker_step *step, engine *engine) {
    *worker = (struct worker){.name = name,
                              .step = step,
                              .engine = engine,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .woken = PTHREAD_COND_INITIALIZER,
                              .due_ms = CUBBY_NEVER};
}

void worker_wake(worker *worker, int64_t due_ms) {
    CUBBY_LOCK(&worker->lock);
    if (due_ms < worker->due_ms) {
        worker->due_ms = due_ms;
        pthread_cond_signal(&worker->woken);
    }
    if (!worker->started && !worker->closing) {
        worker->started = thread_start(&worker->thread, worker->name, worker_run, worker);
        if (!worker->started) {
            cubby_log(CUBBY_LOG_ERROR, "cannot start the thread %s", worker->name);
        }
    }
}

void worker_close(worker *worker) {
    pthread_mutex_lock(&worker->lock);
    worker->closing = true;
    pthread_cond_signal(&worker->woken);
    pthread_mutex_unlock(&worker->lock);
    if (worker->started) {
        pthread_join(worker->thread, NULL);
    }
}

/* The thread that writes a process's queued input. */
#include "box/doors/langsmith/feeder.h"

#include "system/thread.h"

#define FULL_BYTES CUBBY_MAX_MESSAGE_BYTES

struct feeder {
    process *process;
    cubby_cancel *ending;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    cubby_buffer queued;
    bool closing;
};

static int batch_take(feeder *feeder, cubby_wait wait, cubby_buffer *batch, bool *close) {
    CUBBY_LOCK(&feeder->lock);
    while (feeder->queued.size == 0 && !feeder->closing) {
        CUBBY_TRY(cubby_wait_cond(wait, &feeder->changed, &feeder->lock, "input", NULL));
    }
    *batch = feeder->queued;
    *close = feeder->closing;
    feeder->queued = cubby_buffer_init(batch->max_bytes);
    feeder->closing = false;
    pthread_cond_broadcast(&feeder->changed);
    return 0;
}

/* What a process will no longer take is dropped, as a pipe would drop it. */
static void *feeder_run(void *argument) {
    feeder *feeder = argument;
    cubby_wait wait = {CUBBY_NEVER, feeder->ending};
    for (;;) {
        CUBBY_AUTO_BUFFER cubby_buffer batch = cubby_buffer_init(0);
        bool close = false;
        if (batch_take(feeder, wait, &batch, &close) < 0) {
            return NULL;
        }
        process_write(feeder->process, cubby_buffer_text(&batch), wait, NULL);
        if (close) {
            process_close_stdin(feeder->process);
        }
    }
}

feeder *feeder_new(process *process) {
    CUBBY_AUTO_FREE feeder *made = malloc(sizeof *made);
    if (!made) {
        return NULL;
    }
    *made = (feeder){.process = process,
                     .ending = cubby_cancel_new(NULL),
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER,
                     .queued = cubby_buffer_init(FULL_BYTES + CUBBY_MAX_MESSAGE_BYTES)};
    if (!made->ending || !thread_start(&made->thread, "cubby-input", feeder_run, made)) {
        cubby_cancel_free(made->ending);
        return NULL;
    }
    return CUBBY_MOVE(made);
}

void feeder_free(feeder *feeder) {
    if (feeder) {
        cubby_cancel_set(feeder->ending);
        pthread_join(feeder->thread, NULL);
        cubby_cancel_free(feeder->ending);
        cubby_buffer_clear(&feeder->queued);
        free(feeder);
    }
}

int feeder_put(feeder *feeder, cubby_text bytes, bool close, cubby_wait wait, cubby_error *error) {
    CUBBY_LOCK(&feeder->lock);
    while (feeder->queued.size >= FULL_BYTES) {
        CUBBY_TRY(cubby_wait_cond(wait, &feeder->changed, &feeder->lock, "input", error));
    }
    cubby_buffer_append_text(&feeder->queued, bytes);
    feeder->closing |= close;
    pthread_cond_broadcast(&feeder->changed);
    return cubby_buffer_check(&feeder->queued, "the command's input", error);
}

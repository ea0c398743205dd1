/* A handler may not set a cancel, so it wakes a thread that does. */
#include "system/interrupt.h"

#include "tools/cli/command.h"

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

struct interrupt {
    cubby_cancel *cancel;
    pthread_t thread;
};

static sem_t woken;
static atomic_int received;

static void note(int number) {
    received = number;
    sem_post(&woken);
}

static void *cancel_when_woken(void *cancel) {
    while (sem_wait(&woken) < 0) {
    }
    cubby_cancel_set(cancel);
    return NULL;
}

/* What is ignored, as under nohup, stays so. A terminal that closes sends SIGHUP twice, so only
 * another signal ends the command at once when it is repeated. */
static void set_handlers(sighandler_t handler) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < CUBBY_COUNT(signals); i++) {
        struct sigaction action;
        if (sigaction(signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            action = (struct sigaction){
                .sa_handler = handler,
                .sa_flags = (int)(signals[i] == SIGHUP ? SA_RESTART : SA_RESETHAND | SA_RESTART)};
            sigaction(signals[i], &action, NULL);
        }
    }
}

interrupt *interrupt_catch(void) {
    interrupt *self = malloc(sizeof *self);
    cubby_cancel *cancel = cubby_cancel_new(NULL);
    sem_init(&woken, 0, 0);
    if (!self || !cancel || pthread_create(&self->thread, NULL, cancel_when_woken, cancel) != 0) {
        cubby_cancel_free(cancel);
        free(self);
        return NULL;
    }
    self->cancel = cancel;
    set_handlers(note);
    return self;
}

void interrupt_clear(interrupt **self) {
    if (*self) {
        set_handlers(SIG_DFL);
        sem_post(&woken);
        pthread_join((*self)->thread, NULL);
        cubby_cancel_free((*self)->cancel);
        free(CUBBY_MOVE(*self));
    }
}

cubby_wait interrupt_wait(const interrupt *self) {
    return (cubby_wait){CUBBY_NEVER, self ? self->cancel : NULL};
}

int interrupt_fail(const cubby_error *error) {
    int status = command_fail(error);
    return received ? 128 + received : status;
}

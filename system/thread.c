/* A new thread inherits its maker's mask of signals. */
#include "system/thread.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct start {
    void *(*run)(void *);
    void *argument;
    char name[16];
} start;

/* A thread names itself in one call. Any other would have to go through /proc. */
static void *run_named(void *user) {
    start own = *(start *)user;
    free(user);
    pthread_setname_np(pthread_self(), own.name);
    return own.run(own.argument);
}

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument) {
    start *made = malloc(sizeof *made);
    if (!made) {
        return false;
    }
    *made = (start){run, argument};
    snprintf(made->name, sizeof made->name, "%s", name);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run_named, made);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        free(made);
    }
    errno = failure;
    return !failure;
}

/* A shared library that is loaded on first use, so that a command that has no use for it starts
 * sooner. It stays until the process ends. */
#ifndef SYSTEM_LIBRARY_H
#define SYSTEM_LIBRARY_H

#include <cubby/error.h>
#include <pthread.h>
#include <stdbool.h>

typedef struct library {
    const char *file;
    const char *package;      /* Debian's, which the error tells the user to install. */
    const char *const *names; /* Of its functions; NULL ends them. */
    void *functions;          /* A struct that has a pointer for each name, in that order. */
    int (*set_up)(cubby_error *error); /* Run once they are filled, or NULL. */

    /* Private. */
    pthread_mutex_t lock;
    bool tried;
    cubby_error failure;
} library;

/* `self` is static. Every call gives the first one's result: CUBBY_UNAVAILABLE if the library or
 * one of its functions is missing. Any thread. */
int library_load(library *self, cubby_error *error);

#endif

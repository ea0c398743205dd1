/* Scoped ownership: what is declared with these is released when its block ends. */
#ifndef CUBBY_CLEANUP_H
#define CUBBY_CLEANUP_H

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define CUBBY_CLEANUP(function) __attribute__((cleanup(function), unused))

/* CUBBY_AUTO_FREE char *text = strdup(...); */
#define CUBBY_AUTO_FREE CUBBY_CLEANUP(cubby_memory_clear)
static inline void cubby_memory_clear(void *slot) {
    free(*(void **)slot);
}

/* CUBBY_AUTO_CLOSE int fd = -1; Closing keeps errno. */
#define CUBBY_AUTO_CLOSE CUBBY_CLEANUP(cubby_fd_clear)
static inline void cubby_fd_clear(int *fd) {
    if (*fd >= 0) {
        int saved = errno;
        close(*fd);
        errno = saved;
        *fd = -1;
    }
}

/* Holds a pthread mutex until the block ends. */
#define CUBBY_LOCK(mutex) CUBBY_LOCK_AT(mutex, __COUNTER__)
typedef pthread_mutex_t *cubby_held_lock;
#define CUBBY_LOCK_AT(mutex, n) CUBBY_LOCK_AS(mutex, n)
#define CUBBY_LOCK_AS(mutex, n) \
    CUBBY_CLEANUP(cubby_lock_clear) cubby_held_lock cubby_held_##n = cubby_lock_init(mutex)
static inline pthread_mutex_t *cubby_lock_init(pthread_mutex_t *mutex) {
    pthread_mutex_lock(mutex);
    return mutex;
}
static inline void cubby_lock_clear(pthread_mutex_t **mutex) {
    pthread_mutex_unlock(*mutex);
}

/* The one explicit move: gives the pointer or descriptor, and empties the variable. */
#define CUBBY_MOVE(pointer)                           \
    __extension__({                                   \
        __typeof__(pointer) cubby_moved_ = (pointer); \
        (pointer) = NULL;                             \
        cubby_moved_;                                 \
    })
static inline int cubby_fd_move(int *fd) {
    int moved = *fd;
    *fd = -1;
    return moved;
}

#define CUBBY_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#endif

/* Deadlines and cancellation. Every call that blocks takes a cubby_wait. Any thread. */
#ifndef CUBBY_WAIT_H
#define CUBBY_WAIT_H

#include <cubby/error.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define CUBBY_NEVER INT64_MAX

/* Milliseconds on the monotonic clock, which deadlines use; and since the epoch. */
int64_t cubby_now_ms(void);
int64_t cubby_epoch_ms(void);

/* A flag that is set once and wakes whoever waits under it. */
typedef struct cubby_cancel cubby_cancel;

/* Set also when `parent` is, which may be NULL and must outlive it. NULL without memory. */
cubby_cancel *cubby_cancel_new(cubby_cancel *parent);
void cubby_cancel_free(cubby_cancel *cancel);
void cubby_cancel_set(cubby_cancel *cancel);
bool cubby_cancel_is_set(const cubby_cancel *cancel); /* False for NULL. */

/* A descriptor, owned by `cancel`, that is readable once it is set. -1 for NULL or on failure. */
int cubby_cancel_fd(cubby_cancel *cancel);

typedef struct cubby_wait {
    int64_t deadline_ms;
    cubby_cancel *cancel; /* May be NULL. */
} cubby_wait;

cubby_wait cubby_wait_for(int64_t timeout_ms);
cubby_wait cubby_wait_forever(void);

/* `wait`, ending no later than `timeout_ms` from now. */
cubby_wait cubby_wait_within(cubby_wait wait, int64_t timeout_ms);

/* What is left, from 0 to INT_MAX, as poll() takes it. */
int cubby_wait_left_ms(cubby_wait wait);

/* 0, or CUBBY_CANCELLED or CUBBY_TIMED_OUT with a message that names `what`. */
int cubby_wait_check(cubby_wait wait, const char *what, cubby_error *error);

/* Blocks until poll() reports `events`, or trouble, on `fd`. */
int cubby_wait_fd(cubby_wait wait, int fd, short events, const char *what, cubby_error *error);

/* Sleeps, unless the wait ends first. */
int cubby_wait_sleep(cubby_wait wait, int64_t duration_ms, const char *what, cubby_error *error);

/* pthread_cond_wait, on a condition with default attributes, that also ends with the wait.
 * Call it in a loop with `mutex` held; it returns 0 when woken. It lets go of the mutex more
 * than once, so a wake-up may be spurious. Never set a cancel while holding a mutex that is
 * waited on under it. */
int cubby_wait_cond(cubby_wait wait, pthread_cond_t *cond, pthread_mutex_t *mutex, const char *what,
                    cubby_error *error);

#endif

/* Clocks, cancel flags, and blocking under both. */
#include <cubby/cleanup.h>
#include <cubby/wait.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <time.h>

/* Who is told when a flag is set: a child flag, or a thread that waits on a condition. */
typedef struct watcher {
    LIST_ENTRY(watcher) link;
    bool linked;
    cubby_cancel *child;
    pthread_cond_t *cond;
    pthread_mutex_t *mutex;
} watcher;

struct cubby_cancel {
    pthread_mutex_t mutex;
    pthread_cond_t told;
    atomic_bool set;
    bool setting;
    int fd;
    LIST_HEAD(, watcher) watchers;
    const watcher *telling; /* Told with `mutex` let go, so it must stay until that is over. */
    cubby_cancel *parent;
    watcher as_child;
};

static int64_t clock_ms(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t cubby_now_ms(void) {
    return clock_ms(CLOCK_MONOTONIC);
}

int64_t cubby_epoch_ms(void) {
    return clock_ms(CLOCK_REALTIME);
}

/* False if the flag is already set. */
static bool watch(cubby_cancel *cancel, watcher *who) {
    CUBBY_LOCK(&cancel->mutex);
    who->linked = !cancel->set;
    if (who->linked) {
        LIST_INSERT_HEAD(&cancel->watchers, who, link);
    }
    return who->linked;
}

static void unwatch(cubby_cancel *cancel, watcher *who) {
    pthread_mutex_lock(&cancel->mutex);
    if (who->linked) {
        LIST_REMOVE(who, link);
    }
    /* The teller needs the watcher's mutex to finish. */
    bool let_go = cancel->telling == who && who->mutex != NULL;
    if (let_go) {
        pthread_mutex_unlock(who->mutex);
    }
    while (cancel->telling == who) {
        pthread_cond_wait(&cancel->told, &cancel->mutex);
    }
    pthread_mutex_unlock(&cancel->mutex);
    if (let_go) {
        pthread_mutex_lock(who->mutex);
    }
}

cubby_cancel *cubby_cancel_new(cubby_cancel *parent) {
    cubby_cancel *cancel = malloc(sizeof *cancel);
    if (cancel == NULL) {
        return NULL;
    }
    *cancel = (cubby_cancel){.fd = -1, .parent = parent, .as_child = {.child = cancel}};
    pthread_mutex_init(&cancel->mutex, NULL);
    pthread_cond_init(&cancel->told, NULL);
    if (parent != NULL && !watch(parent, &cancel->as_child)) {
        cancel->set = true;
    }
    return cancel;
}

void cubby_cancel_free(cubby_cancel *cancel) {
    if (cancel == NULL) {
        return;
    }
    if (cancel->parent != NULL) {
        unwatch(cancel->parent, &cancel->as_child);
    }
    /* Whoever saw the flag may free it before the thread that set it has left. */
    pthread_mutex_lock(&cancel->mutex);
    while (cancel->setting) {
        pthread_cond_wait(&cancel->told, &cancel->mutex);
    }
    pthread_mutex_unlock(&cancel->mutex);
    pthread_mutex_destroy(&cancel->mutex);
    pthread_cond_destroy(&cancel->told);
    cubby_fd_clear(&cancel->fd);
    free(cancel);
}

static void tell(const watcher *who) {
    if (who->child != NULL) {
        cubby_cancel_set(who->child);
    } else {
        CUBBY_LOCK(who->mutex);
        pthread_cond_broadcast(who->cond);
    }
}

void cubby_cancel_set(cubby_cancel *cancel) {
    CUBBY_LOCK(&cancel->mutex);
    if (atomic_exchange(&cancel->set, true)) {
        return;
    }
    cancel->setting = true;
    if (cancel->fd >= 0) {
        eventfd_write(cancel->fd, 1);
    }
    for (watcher *who; (who = LIST_FIRST(&cancel->watchers)) != NULL;) {
        LIST_REMOVE(who, link);
        who->linked = false;
        cancel->telling = who;
        pthread_mutex_unlock(&cancel->mutex);
        tell(who);
        pthread_mutex_lock(&cancel->mutex);
        cancel->telling = NULL;
        pthread_cond_broadcast(&cancel->told);
    }
    cancel->setting = false;
}

bool cubby_cancel_is_set(const cubby_cancel *cancel) {
    return cancel != NULL && cancel->set;
}

int cubby_cancel_fd(cubby_cancel *cancel) {
    if (cancel == NULL) {
        return -1;
    }
    CUBBY_LOCK(&cancel->mutex);
    if (cancel->fd < 0) {
        cancel->fd = eventfd(cancel->set, EFD_CLOEXEC | EFD_NONBLOCK);
    }
    return cancel->fd;
}

cubby_wait cubby_wait_forever(void) {
    return (cubby_wait){CUBBY_NEVER, NULL};
}

cubby_wait cubby_wait_for(int64_t timeout_ms) {
    return cubby_wait_within(cubby_wait_forever(), timeout_ms);
}

cubby_wait cubby_wait_within(cubby_wait wait, int64_t timeout_ms) {
    int64_t deadline_ms;
    if (!__builtin_add_overflow(cubby_now_ms(), timeout_ms, &deadline_ms) &&
        deadline_ms < wait.deadline_ms) {
        wait.deadline_ms = deadline_ms;
    }
    return wait;
}

int cubby_wait_left_ms(cubby_wait wait) {
    int64_t now_ms = cubby_now_ms();
    int64_t left_ms = wait.deadline_ms > now_ms ? wait.deadline_ms - now_ms : 0;
    return left_ms > INT_MAX ? INT_MAX : (int)left_ms;
}

int cubby_wait_check(cubby_wait wait, const char *what, cubby_error *error) {
    if (cubby_cancel_is_set(wait.cancel)) {
        return cubby_fail(error, CUBBY_CANCELLED, "cancelled while waiting for %s", what);
    }
    if (wait.deadline_ms != CUBBY_NEVER && cubby_now_ms() >= wait.deadline_ms) {
        return cubby_fail(error, CUBBY_TIMED_OUT, "timed out waiting for %s", what);
    }
    return 0;
}

int cubby_wait_fd(cubby_wait wait, int fd, short events, const char *what, cubby_error *error) {
    struct pollfd watched[] = {{fd, events, 0}, {cubby_cancel_fd(wait.cancel), POLLIN, 0}};
    if (wait.cancel != NULL && watched[1].fd < 0) {
        return cubby_fail_errno(error, "cannot wait for %s", what);
    }
    for (;;) {
        int ready = poll(watched, CUBBY_COUNT(watched), cubby_wait_left_ms(wait));
        if (ready < 0 && errno != EINTR) {
            return cubby_fail_errno(error, "cannot wait for %s", what);
        }
        if (ready > 0 && watched[1].revents == 0) {
            return 0;
        }
        CUBBY_TRY(cubby_wait_check(wait, what, error));
    }
}

int cubby_wait_sleep(cubby_wait wait, int64_t duration_ms, const char *what, cubby_error *error) {
    cubby_error cause;
    if (cubby_wait_fd(cubby_wait_within(wait, duration_ms), -1, 0, what, &cause) !=
        CUBBY_TIMED_OUT) {
        return cubby_fail(error, cause.code, "%s", cause.message);
    }
    return cubby_wait_check(wait, what, error);
}

int cubby_wait_cond(cubby_wait wait, pthread_cond_t *cond, pthread_mutex_t *mutex, const char *what,
                    cubby_error *error) {
    CUBBY_TRY(cubby_wait_check(wait, what, error));
    watcher self = {.cond = cond, .mutex = mutex};
    if (wait.cancel != NULL && !watch(wait.cancel, &self)) {
        return 0;
    }
    if (wait.deadline_ms == CUBBY_NEVER) {
        pthread_cond_wait(cond, mutex);
    } else {
        struct timespec until = {wait.deadline_ms / 1000, wait.deadline_ms % 1000 * 1000000};
        pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &until);
    }
    if (wait.cancel != NULL) {
        unwatch(wait.cancel, &self);
    }
    /* The caller looks at its state once more, and the next call reports why the wait ended. */
    return 0;
}

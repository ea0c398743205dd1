/* Preloaded into `cubby`, this moves its clocks from outside. The file CLOCK_FILE holds two 64-bit
 * numbers of seconds, which a test may change at any time: time that has passed, and how far the
 * date is wrong. */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SLICE_MS 20

typedef struct offsets {
    _Atomic int64_t passed_s, date_s;
} offsets;

static offsets none, *moved = &none;
static __typeof__(&pthread_cond_clockwait) real_clockwait;
static __typeof__(&poll) real_poll;

__attribute__((constructor)) static void offsets_map(void) {
    real_clockwait = (__typeof__(real_clockwait))dlsym(RTLD_NEXT, "pthread_cond_clockwait");
    real_poll = (__typeof__(real_poll))dlsym(RTLD_NEXT, "poll");
    const char *path = getenv("CLOCK_FILE");
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0) {
        moved = mmap(NULL, sizeof *moved, PROT_READ, MAP_SHARED, fd, 0);
        close(fd);
    }
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME) {
        now->tv_sec += moved->passed_s + (clock == CLOCK_REALTIME ? moved->date_s : 0);
    }
    return result;
}

/* Callers allow for waking early, so short waits let them see each move. */
int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
                           const struct timespec *until) {
    (void)until;
    struct timespec soon;
    syscall(SYS_clock_gettime, clock, &soon);
    long nanoseconds = soon.tv_nsec + SLICE_MS * 1000000L;
    soon = (struct timespec){soon.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    int result = real_clockwait(cond, mutex, clock, &soon);
    return result == ETIMEDOUT ? 0 : result;
}

static bool is_in_libcurl(const void *code) {
    Dl_info place;
    return dladdr(code, &place) && strstr(place.dli_fname, "/libcurl");
}

/* So do cubby_wait_fd(), which polls a descriptor and a cancel flag, and the HTTP client. */
int poll(struct pollfd *watched, nfds_t count, int timeout_ms) {
    bool is_long_sleep =
        timeout_ms > SLICE_MS && (count == 2 || is_in_libcurl(__builtin_return_address(0)));
    return real_poll(watched, count, is_long_sleep ? SLICE_MS : timeout_ms);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* One thread, which sleeps on each account's pipe. */
#include "tools/bot/forget/watch.h"

#include "system/thread.h"
#include "tools/bot/forget/erase.h"
#include "tools/host/internal.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#define WITHOUT_PIPE_MS 1000 /* Some file systems have none. */

struct forget_watch {
    host *host;
    cubby_cancel *closing;
    pthread_t thread;
    bool has_thread;
    size_t count;
    struct pollfd waits[]; /* Each account's pipe, and then `closing`. */
};

static file_name pipe_name(const char *account) {
    file_name name;
    snprintf(name.text, sizeof name.text, "forget-%s.fifo", account);
    return name;
}

/* Opening it for both ends never blocks, and a write to it never raises SIGPIPE. */
static int pipe_open(int folder_fd, const char *account) {
    file_name name = pipe_name(account);
    return openat(folder_fd, name.text, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
}

void forget_watch_wake(int folder_fd, const char *account) {
    CUBBY_AUTO_CLOSE int fd = pipe_open(folder_fd, account);
    (void)!write(fd, "", 1);
}

static const char *account_at(const forget_watch *self, size_t index) {
    return self->host->options.accounts[index].name;
}

static void *keep_watch(void *user) {
    forget_watch *self = user;
    eraser work = eraser_of_host(self->host, (cubby_wait){CUBBY_NEVER, self->closing});
    while (!cubby_cancel_is_set(self->closing)) {
        bool has_all = self->waits[self->count].fd >= 0;
        int64_t pause_ms = 0;
        for (size_t i = 0; i < self->count; i++) {
            char bytes[256];
            while (read(self->waits[i].fd, bytes, sizeof bytes) > 0) {
            }
            has_all &= self->waits[i].fd >= 0;
            pause_ms = eraser_run_due(&work, account_at(self, i)) ?: pause_ms;
        }
        if (pause_ms > 0) {
            cubby_wait_sleep(work.wait, pause_ms, "", NULL);
        } else {
            poll(self->waits, self->count + 1, has_all ? -1 : WITHOUT_PIPE_MS);
        }
    }
    return NULL;
}

int forget_watch_open(host *host, forget_watch **opened, cubby_error *error) {
    size_t count = host->options.account_count;
    forget_watch *self = *opened = calloc(1, sizeof *self + (count + 1) * sizeof *self->waits);
    if (!self || !(self->closing = cubby_cancel_new(NULL))) {
        return cubby_fail_memory(error);
    }
    for (self->host = host; self->count < count; self->count++) {
        const char *account = account_at(self, self->count);
        file_name name = pipe_name(account);
        unlinkat(host->folder_fd, name.text, 0);
        mkfifoat(host->folder_fd, name.text, 0600);
        self->waits[self->count] = (struct pollfd){pipe_open(host->folder_fd, account), POLLIN};
    }
    self->waits[count] = (struct pollfd){cubby_cancel_fd(self->closing), POLLIN};
    self->has_thread = thread_start(&self->thread, "forget", keep_watch, self);
    return self->has_thread ? 0 : cubby_fail_errno(error, "cannot start a thread");
}

void forget_watch_close(forget_watch *self) {
    if (!self) {
        return;
    }
    if (self->has_thread) {
        cubby_cancel_set(self->closing);
        pthread_join(self->thread, NULL);
    }
    for (size_t i = 0; i < self->count; i++) {
        file_name name = pipe_name(account_at(self, i));
        unlinkat(self->host->folder_fd, name.text, 0);
        cubby_fd_clear(&self->waits[i].fd);
    }
    cubby_cancel_free(self->closing);
    free(self);
}

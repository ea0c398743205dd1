/* Signal handlers that only write to the pipe. */
#include "tools/bot/platforms/terminal/wake.h"

#include <cubby/value.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_int wake_writer = -1;

void wake_send(int reason) {
    int saved = errno;
    unsigned char byte = (unsigned char)reason;
    (void)!write(wake_writer, &byte, 1);
    errno = saved;
}

/* Under nohup, SIGHUP stays ignored. */
static void set_handlers(sighandler_t handler) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < CUBBY_COUNT(signals); i++) {
        struct sigaction before, action = {.sa_handler = handler, .sa_flags = SA_RESTART};
        sigaction(signals[i], NULL, &before);
        if (before.sa_handler != SIG_IGN || signals[i] != SIGHUP) {
            sigaction(signals[i], &action, NULL);
        }
    }
}

/* The pipe is never closed, since a handler may be running on another thread. */
int wake_catch_signals(int *reader, cubby_error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0) {
        return cubby_fail_errno(error, "cannot make a pipe");
    }
    *reader = ends[0];
    wake_writer = ends[1];
    set_handlers(wake_send);
    return 0;
}

void wake_release_signals(void) {
    set_handlers(SIG_DFL);
}

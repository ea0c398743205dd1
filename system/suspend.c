/* The handler stops the process at once, or leaves that to the last holder. */
#include "system/suspend.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>

static atomic_int holders;
static atomic_bool wanted;

/* By the signal's own action, which the kernel skips where no shell could resume the process. */
static void suspend_if_due(void) {
    if (holders == 0 && atomic_exchange(&wanted, false)) {
        struct sigaction ours;
        sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
        raise(SIGTSTP);
        sigaction(SIGTSTP, &ours, NULL);
    }
}

static void note(int number) {
    (void)number;
    int saved = errno;
    wanted = true;
    suspend_if_due();
    errno = saved;
}

void suspend_catch(void) {
    struct sigaction action;
    if (sigaction(SIGTSTP, NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
        action = (struct sigaction){.sa_handler = note, .sa_flags = SA_RESTART | SA_NODEFER};
        sigaction(SIGTSTP, &action, NULL);
    }
}

bool suspend_hold(void) {
    holders++;
    return true;
}

void suspend_release(const bool *held) {
    holders -= *held;
    suspend_if_due();
}

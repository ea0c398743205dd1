/* Handlers, and not blocked signals: those work whatever threads a plugin or a library has started,
 * and leave no mask for a child to inherit. */
#include "system/signals.h"

#include "system/thread.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>

/* Never closed, since a handler may be running on another thread. */
static atomic_int reader = -1, writer = -1;
static atomic_int last_signal;

static struct {
    pthread_t thread;
    signal_set released;
    pthread_mutex_t lock;
    cubby_cancel *diverted;
} interrupt = {.lock = PTHREAD_MUTEX_INITIALIZER};

#define SUSPENDING (-1)
static atomic_int suspend_holders; /* Or SUSPENDING, during which nobody may begin to hold. */
static atomic_bool suspend_wanted;

void signals_post(int byte) {
    int saved = errno;
    (void)!write(writer, &(unsigned char){(unsigned char)byte}, 1);
    errno = saved;
}

static void note(int number) {
    last_signal = number;
    signals_post(number);
}

static sighandler_t handler_of(int number) {
    struct sigaction action = {0};
    sigaction(number, NULL, &action);
    return action.sa_handler;
}

static void handler_set(int number, sighandler_t handler, unsigned flags) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)(flags | SA_RESTART)};
    sigaction(number, &action, NULL);
}

static bool pipe_open(void) {
    int ends[2] = {-1, -1};
    bool opened = pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0;
    reader = ends[0];
    writer = ends[1];
    return opened;
}

int signals_catch(signal_set signals, cubby_error *error) {
    if (reader < 0 && !pipe_open()) {
        return cubby_fail_errno(error, "cannot watch for signals");
    }
    sigset_t caught;
    sigemptyset(&caught);
    for (int number = 1; number <= SIGSYS; number++) {
        signal_set how = number == SIGHUP ? 0 : signals;
        if ((signals & SIGNAL(number)) &&
            ((how & SIGNALS_EVEN_IGNORED) || handler_of(number) != SIG_IGN)) {
            handler_set(number, note, how & SIGNALS_ONCE ? SA_RESETHAND : 0);
            sigaddset(&caught, number);
        }
    }
    pthread_sigmask(SIG_UNBLOCK, &caught, NULL);
    return 0;
}

void signals_release(signal_set signals) {
    for (int number = 1; number <= SIGSYS; number++) {
        if ((signals & SIGNAL(number)) && handler_of(number) == note) {
            handler_set(number, SIG_DFL, 0);
        }
    }
}

int signals_next(cubby_wait wait) {
    unsigned char byte = 0;
    while (cubby_wait_fd(wait, reader, POLLIN, "a signal", NULL) == 0 &&
           read(reader, &byte, 1) < 0) {
    }
    return byte;
}

int signals_fd(void) {
    return reader;
}

pid_t signals_fork(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid == 0) {
        close(reader);
        close(writer);
        pipe_open();
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pid;
}

int signals_exit_status(int status) {
    return last_signal ? EXIT_SIGNALLED + last_signal : status;
}

/* A handler may not set a cancel. */
static void *interrupt_run(void *cancel) {
    for (int number; (number = signals_next(cubby_wait_forever())) != 0;) {
        CUBBY_LOCK(&interrupt.lock);
        cubby_cancel_set(number == SIGINT && interrupt.diverted ? interrupt.diverted : cancel);
    }
    return NULL;
}

cubby_wait interrupt_catch(signal_set signals) {
    cubby_wait wait = {CUBBY_NEVER, cubby_cancel_new(NULL)};
    interrupt.released = signals & SIGNALS_ONCE ? signals : 0;
    if (!wait.cancel || signals_catch(signals, NULL) < 0 ||
        !thread_start(&interrupt.thread, "cubby-signals", interrupt_run, wait.cancel)) {
        signals_release(signals);
        cubby_cancel_free(CUBBY_MOVE(wait.cancel));
    }
    return wait;
}

void interrupt_clear(cubby_wait *wait) {
    if (wait->cancel) {
        signals_release(interrupt.released);
        signals_post(0);
        pthread_join(interrupt.thread, NULL);
        cubby_cancel_free(CUBBY_MOVE(wait->cancel));
    }
}

void interrupt_divert(cubby_cancel *cancel) {
    CUBBY_LOCK(&interrupt.lock);
    interrupt.diverted = cancel;
}

/* By the signal's own action, which the kernel skips where no shell could resume the process. It
 * goes to this thread, which may be one that blocks signals. */
static void suspend_now(void) {
    sigset_t stop, before;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    struct sigaction ours;
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
    pthread_sigmask(SIG_UNBLOCK, &stop, &before);
    raise(SIGTSTP);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    sigaction(SIGTSTP, &ours, NULL);
}

static void suspend_if_due(void) {
    while (suspend_wanted &&
           atomic_compare_exchange_strong(&suspend_holders, &(int){0}, SUSPENDING)) {
        if (atomic_exchange(&suspend_wanted, false)) {
            suspend_now();
        }
        suspend_holders = 0;
    }
}

static void suspend_note(int number) {
    (void)number;
    int saved = errno;
    suspend_wanted = true;
    suspend_if_due();
    errno = saved;
}

void suspend_catch(void) {
    if (handler_of(SIGTSTP) != SIG_IGN) {
        handler_set(SIGTSTP, suspend_note, 0);
    }
}

bool suspend_hold(void) {
    for (;; sched_yield()) {
        int holders = suspend_holders;
        if (holders != SUSPENDING &&
            atomic_compare_exchange_strong(&suspend_holders, &holders, holders + 1)) {
            return true;
        }
    }
}

void suspend_release(const bool *held) {
    suspend_holders -= *held;
    suspend_if_due();
}

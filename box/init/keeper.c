/* Starts a command, passes signals to it, and reports its end. */
#include "box/init/keeper.h"

#include "box/init/child.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

typedef struct keeper {
    int socket;
    int children_fd; /* Readable on SIGCHLD. */
    uint32_t id;     /* Of the SPAWN being served. */
    child child;     /* Its pid is 0 once it has ended. */
    bool lingering;  /* What it started has not. */
    long peak_kib;   /* Of the largest of the SPAWN's processes that have ended. */
} keeper;

static void spawn(keeper *keeper, wire_message *request) {
    keeper->id = request->id;
    keeper->peak_kib = 0;
    cubby_fd_clear(&keeper->child.guard.fd);
    int failure = child_start(request, &keeper->child);
    wire_message_clear(request);
    if (failure) {
        keeper->child.pid = 0;
        wire_send_failure(keeper->socket, keeper->id, failure, keeper->child.step);
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *body =
        CUBBY_OBJECT_OF({"pid", cubby_int(keeper->child.pid)}, {"keeper", cubby_int(getpid())});
    wire_send(keeper->socket, WIRE_STARTED, keeper->id, body, &keeper->child.terminal,
              keeper->child.terminal >= 0, NULL);
}

static void signal_pass(const child *child, int signal) {
    pid_t group = child->terminal >= 0 ? tcgetpgrp(child->terminal) : 0;
    /* A forked child may not lead its group yet. */
    if (kill(-(group > 1 ? group : child->pid), signal) < 0) {
        kill(child->pid, signal);
    }
}

static bool request_serve(keeper *keeper) {
    AUTO_MESSAGE wire_message request = {0};
    if (wire_receive_request(keeper->socket, &request, NULL) < 0) {
        return false;
    }
    if (request.kind == WIRE_SPAWN && !keeper->child.pid && !keeper->lingering) {
        spawn(keeper, &request);
    } else if (request.kind == WIRE_SIGNAL && keeper->child.pid && request.id == keeper->id) {
        signal_pass(&keeper->child, (int)cubby_get_int(request.body, "signal", 0));
    }
    return true;
}

/* Returns whether no child is left. */
static bool reap(keeper *keeper) {
    struct signalfd_siginfo ignored;
    if (read(keeper->children_fd, &ignored, sizeof ignored) < 0) {
        return false;
    }
    int code = -1, status;
    pid_t pid;
    struct rusage usage;
    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0) {
        keeper->peak_kib = MAX(keeper->peak_kib, usage.ru_maxrss);
        if (pid == keeper->child.pid) {
            code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        }
    }
    bool alone = pid < 0;
    if (code >= 0) {
        CUBBY_AUTO_VALUE cubby_value *body =
            CUBBY_OBJECT_OF({"code", cubby_int(code)}, {"alone", cubby_bool(alone)},
                            {"peak_kib", cubby_int(keeper->peak_kib)});
        wire_send(keeper->socket, WIRE_ENDED, keeper->id, body, NULL, 0, NULL);
        keeper->child.pid = 0;
        keeper->lingering = !alone;
        cubby_fd_clear(&keeper->child.terminal);
    }
    return alone;
}

int keeper_main(int socket) {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    keeper keeper = {.socket = socket,
                     .children_fd = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK),
                     .child = {.terminal = -1, .guard.fd = -1}};
    prctl(PR_SET_NAME, "cubby-keeper");
    if (keeper.children_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) {
        return 1;
    }
    for (;;) {
        struct pollfd ready[] = {
            {socket, POLLIN}, {keeper.children_fd, POLLIN}, {keeper.child.guard.fd, POLLIN}};
        if (poll(ready, CUBBY_COUNT(ready), -1) < 0 && errno != EINTR) {
            return 1;
        }
        if (ready[2].revents & POLLIN) {
            write_guard_answer(&keeper.child.guard, keeper.child.terminal);
        } else if (ready[2].revents) {
            cubby_fd_clear(&keeper.child.guard.fd);
        }
        if (ready[1].revents && reap(&keeper) && keeper.lingering) {
            return 0;
        }
        if (ready[0].revents && !request_serve(&keeper)) {
            return keeper.child.pid || keeper.lingering;
        }
    }
}

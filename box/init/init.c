/* The init's loop, and the sweep for processes whose keeper has gone. */
#include "box/init/init.h"

#include "box/init/census.h"
#include "box/init/keeper.h"
#include "box/init/wire.h"

#include <cubby/wait.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define FIRST_FREE_FD 3
#define SWEEP_PATIENCE_MS 10000

enum {
    CONTROL,
    CHILDREN,
    FIRST_KEEPER,
    MAX_SLOTS = FIRST_KEEPER + INIT_MAX_KEEPERS,
};

typedef struct init {
    /* The init keeps each keeper's socket too, to see the engine hang up and to say SWEPT. */
    struct pollfd slots[MAX_SLOTS];
    pid_t keepers[MAX_SLOTS]; /* 0 once it has been reaped. */
    size_t count;
    int proc_fd;
} init;

static pid_t *keeper_find(init *init, pid_t pid) {
    for (size_t i = FIRST_KEEPER; i < init->count; i++) {
        if (init->keepers[i] == pid) {
            return &init->keepers[i];
        }
    }
    return NULL;
}

static void keeper_make(init *init, wire_message *request) {
    errno = EAGAIN;
    pid_t pid = init->count < MAX_SLOTS ? fork() : -1;
    if (pid == 0) {
        if (request->fds[0] != FIRST_FREE_FD) {
            dup3(request->fds[0], FIRST_FREE_FD, O_CLOEXEC);
        }
        closefrom(FIRST_FREE_FD + 1);
        _exit(keeper_main(FIRST_FREE_FD));
    }
    if (pid < 0) {
        wire_send_failure(request->fds[0], request->id, errno, "fork");
        return;
    }
    init->keepers[init->count] = pid;
    init->slots[init->count++] = (struct pollfd){cubby_fd_move(&request->fds[0]), POLLRDHUP};
}

static void listener_make(const wire_message *request) {
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port =
                                      htons((uint16_t)cubby_get_int(request->body, "port", 0)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    CUBBY_AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 128) < 0) {
        wire_send_failure(request->fds[0], request->id, errno, "listen");
        return;
    }
    wire_send(request->fds[0], WIRE_LISTENING, request->id, NULL, &fd, 1, NULL);
}

static void socket_make(const wire_message *request) {
    CUBBY_AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        wire_send_failure(request->fds[0], request->id, errno, "socket");
        return;
    }
    wire_send(request->fds[0], WIRE_SOCKET, request->id, NULL, &fd, 1, NULL);
}

static bool request_serve(init *init) {
    AUTO_MESSAGE wire_message request = {0};
    if (wire_receive_request(init->slots[CONTROL].fd, &request, NULL) < 0 ||
        request.fd_count != 1) {
        return false;
    }
    if (request.kind == WIRE_KEEPER) {
        keeper_make(init, &request);
    } else if (request.kind == WIRE_LISTEN) {
        listener_make(&request);
    } else if (request.kind == WIRE_SOCKET) {
        socket_make(&request);
    }
    return true;
}

/* Returns whether a keeper may have left processes behind. */
static bool reap(init *init) {
    bool orphans = false;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
        pid_t *keeper = keeper_find(init, pid);
        if (keeper && WIFSTOPPED(status)) {
            kill(pid, SIGCONT);
        } else if (keeper) {
            *keeper = 0;
            orphans |= status != 0;
        }
    }
    return orphans;
}

static bool is_stray(init *init, const census *all, const census_entry *entry) {
    for (size_t depth = 0; entry && entry->pid != 1 && depth < all->count; depth++) {
        if (entry->parent == 1) {
            return !keeper_find(init, entry->pid);
        }
        entry = census_find(all, entry->parent);
    }
    return false;
}

/* Returns how many it signalled. Groups too, since a fork cannot outrun a signal to its group. */
static size_t strays_signal(init *init, const census *all, int signal) {
    size_t count = 0;
    pid_t last_group = 0;
    for (size_t i = 0; i < all->count; i++) {
        const census_entry *entry = &all->entries[i];
        if (is_stray(init, all, entry)) {
            if (entry->group > 1 && entry->group != last_group) {
                kill(-entry->group, signal);
                last_group = entry->group;
            }
            kill(entry->pid, signal);
            count++;
        }
    }
    return count;
}

/* False if strays outlast the init's patience, and the whole box must end. */
static bool sweep(init *init) {
    int64_t deadline_ms = cubby_now_ms() + SWEEP_PATIENCE_MS;
    while (cubby_now_ms() < deadline_ms) {
        AUTO_CENSUS census all = {0};
        if (!census_take(init->proc_fd, &all)) {
            return false;
        }
        /* Stopped first, so that none forks into the room that a dead one leaves. */
        if (strays_signal(init, &all, SIGSTOP) == 0) {
            return true;
        }
        strays_signal(init, &all, SIGKILL);
        poll(NULL, 0, 1);
        reap(init);
    }
    return false;
}

/* Says whether a request came too late for the keeper, so that the engine may send it again. */
static void farewell_send_take(int socket) {
    shutdown(socket, SHUT_RD);
    bool unread = recv(socket, &(char){0}, 1, MSG_DONTWAIT) > 0;
    CUBBY_AUTO_VALUE cubby_value *body = CUBBY_OBJECT_OF({"unread", cubby_bool(unread)});
    wire_send(socket, WIRE_SWEPT, 0, body, NULL, 0, NULL);
    close(socket);
}

static bool children_serve(init *init) {
    struct signalfd_siginfo ignored;
    if (read(init->slots[CHILDREN].fd, &ignored, sizeof ignored) < 0) {
        return errno == EAGAIN;
    }
    if (reap(init) && !sweep(init)) {
        return false;
    }
    for (size_t i = init->count; i-- > FIRST_KEEPER;) {
        if (init->keepers[i] == 0) {
            farewell_send_take(init->slots[i].fd);
            init->count--;
            init->slots[i] = init->slots[init->count];
            init->keepers[i] = init->keepers[init->count];
        }
    }
    return true;
}

static bool init_prepare(init *init) {
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    prctl(PR_SET_NAME, INIT_NAME);
    closefrom(FIRST_FREE_FD);
    init->slots[CONTROL] = (struct pollfd){fcntl(0, F_DUPFD_CLOEXEC, FIRST_FREE_FD), POLLIN};
    init->slots[CHILDREN] =
        (struct pollfd){signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), POLLIN};
    init->count = FIRST_KEEPER;
    init->proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    CUBBY_AUTO_CLOSE int null = open("/dev/null", O_RDWR);
    /* Commands run as our user, and could otherwise take our sockets through /proc. */
    return getpid() == 1 && prctl(PR_SET_DUMPABLE, 0) == 0 && init->slots[CHILDREN].fd >= 0 &&
           dup2(null, 0) == 0 && dup2(null, 1) == 1 && dup2(null, 2) == 2 &&
           wire_send(init->slots[CONTROL].fd, WIRE_READY, 0, NULL, &init->proc_fd, 1, NULL) == 0;
}

/* A command in another sandbox can plant a link on the way while bubblewrap mounts. */
static bool mount_is_in_place(const char *path) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    CUBBY_AUTO_CLOSE int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    struct statx status;
    return fd >= 0 && statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

int init_main(char *const *mount_points) {
    static init init;
    for (; *mount_points; mount_points++) {
        if (!mount_is_in_place(*mount_points)) {
            fprintf(stderr, "the way to %s changed while it was being mounted\n", *mount_points);
            return 1;
        }
    }
    if (!init_prepare(&init)) {
        return 1;
    }
    for (;;) {
        if (poll(init.slots, init.count, -1) < 0 && errno != EINTR) {
            return 1;
        }
        for (size_t i = FIRST_KEEPER; i < init.count; i++) {
            if (init.slots[i].revents) {
                kill(init.keepers[i], SIGKILL);
            }
        }
        if ((init.slots[CHILDREN].revents && !children_serve(&init)) ||
            (init.slots[CONTROL].revents && !request_serve(&init))) {
            return 0;
        }
    }
}

/* From a SPAWN message to a running process. */
#include "box/init/child.h"

#include "box/init/files/service.h"
#include "sdk/core/file.h"

#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Worked out beforehand, since a child of vfork() may only make system calls. */
typedef struct child_plan {
    char **argv;
    int sources[CHILD_FD_LIMIT]; /* What each descriptor is to be, or -1. */
    bool terminal, prefer_bash;
    int64_t max_file_bytes; /* Or -1. */
    int guard_socket;       /* Or -1. */
} child_plan;

static void limit_lower(unsigned resource, int64_t value) {
    if (value >= 0) {
        /* Fails only if the limit is lower already. */
        setrlimit(resource, &(struct rlimit){(rlim_t)value, (rlim_t)value});
    }
}

static bool child_prepare(const child_plan *plan) {
    if (plan->guard_socket >= 0 && !write_guard_install(plan->guard_socket)) {
        return false;
    }
    int sources[CHILD_FD_LIMIT];
    for (int fd = 0; fd < CHILD_FD_LIMIT; fd++) {
        /* Those for the standard streams are placed before any can be overwritten. */
        bool at_risk = plan->sources[fd] >= 0 && fd > STDERR_FILENO;
        sources[fd] =
            at_risk ? fcntl(plan->sources[fd], F_DUPFD_CLOEXEC, CHILD_FD_LIMIT) : plan->sources[fd];
        if (at_risk && sources[fd] < 0) {
            return false;
        }
    }
    for (int fd = 0; fd < CHILD_FD_LIMIT; fd++) {
        if (sources[fd] >= 0 && dup2(sources[fd], fd) < 0) {
            return false;
        }
    }
    if (setsid() < 0 || (plan->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)) {
        return false;
    }
    limit_lower(RLIMIT_FSIZE, plan->max_file_bytes);
    sigset_t none;
    sigemptyset(&none);
    return sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

static int file_service_start(const child_plan *plan, child *child) {
    child->pid = fork();
    if (child->pid != 0) {
        return child->pid < 0 ? errno : 0;
    }
    if (!child_prepare(plan)) {
        _exit(126);
    }
    for (int fd = STDERR_FILENO + 1; fd < CHILD_FD_LIMIT; fd++) {
        if (plan->sources[fd] < 0) {
            close(fd);
        }
    }
    closefrom(CHILD_FD_LIMIT);
    /* It gets EFBIG instead, and can clean up. */
    signal(SIGXFSZ, SIG_IGN);
    _exit(file_service_main());
}

/* Returns if the box has none that runs. */
static void bash_become(char **argv) {
    static char *const places[] = {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"};
    char *fallback = argv[0];
    for (size_t i = 0; i < CUBBY_COUNT(places); i++) {
        argv[0] = places[i];
        execv(argv[0], argv);
    }
    argv[0] = fallback;
}

static int program_start(const child_plan *plan, child *child) {
    static volatile int failure;
    failure = 0;
    /* NOLINTBEGIN: posix_spawn() can set neither rlimits nor a controlling terminal. */
    pid_t pid = vfork();
    if (pid == 0) {
        if (child_prepare(plan)) {
            if (plan->prefer_bash) {
                bash_become(plan->argv);
            }
            execvp(plan->argv[0], plan->argv);
        }
        failure = errno;
        _exit(127);
    }
    /* NOLINTEND */
    if (pid < 0) {
        return errno;
    }
    if (failure) {
        waitpid(pid, NULL, 0);
        child->step = "exec";
    }
    child->pid = pid;
    return failure;
}

static int planned_start(child_plan *plan, int64_t max_writes, child *child) {
    int ends[2] = {-1, -1};
    if (max_writes >= 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        return errno;
    }
    CUBBY_AUTO_CLOSE int ours = ends[0];
    plan->guard_socket = ends[1];
    int failure = plan->argv[0] ? program_start(plan, child) : file_service_start(plan, child);
    cubby_fd_clear(&plan->guard_socket);
    if (!failure && ours >= 0) {
        child->guard = (write_guard){write_guard_receive(ours), max_writes, plan->max_file_bytes};
    }
    return failure;
}

static int workdir_enter(const cubby_value *body) {
    const char *path = cubby_get_text(body, "workdir").data;
    if (chdir(path) == 0) {
        return 0;
    }
    if (errno != ENOENT || !cubby_get_bool(body, "make_workdir", false)) {
        return errno;
    }
    CUBBY_AUTO_CLOSE int folder = -1;
    if (folder_open_made(AT_FDCWD, path, 0755, &folder, NULL) < 0 || fchdir(folder) < 0) {
        return errno ? errno : EIO;
    }
    return 0;
}

static bool sources_read(const wire_message *request, child_plan *plan) {
    for (int fd = 0; fd < CHILD_FD_LIMIT; fd++) {
        plan->sources[fd] = -1;
    }
    for (size_t i = 0; i < request->fd_count; i++) {
        int64_t number = cubby_as_int(cubby_at(cubby_get(request->body, "fds"), i), -1);
        if (number < 0 || number >= CHILD_FD_LIMIT) {
            return false;
        }
        plan->sources[number] = request->fds[i];
    }
    return true;
}

static int terminal_open(const cubby_value *size, child_plan *plan, int *master, int *slave) {
    struct winsize window = {.ws_row = (uint16_t)cubby_get_int(size, "rows", 0),
                             .ws_col = (uint16_t)cubby_get_int(size, "columns", 0)};
    if (openpty(master, slave, NULL, NULL, &window) < 0) {
        return errno;
    }
    fcntl(*master, F_SETFD, FD_CLOEXEC);
    fcntl(*slave, F_SETFD, FD_CLOEXEC);
    struct termios modes;
    if (tcgetattr(*slave, &modes) == 0) {
        modes.c_iflag |= IUTF8;
        tcsetattr(*slave, TCSANOW, &modes);
    }
    plan->terminal = true;
    plan->sources[0] = plan->sources[1] = plan->sources[2] = *slave;
    return 0;
}

int child_start(const wire_message *request, child *child) {
    const cubby_value *body = request->body;
    CUBBY_AUTO_FREE char **argv = wire_strings(cubby_get(body, "argv"));
    CUBBY_AUTO_FREE char **variables = wire_strings(cubby_get(body, "env"));
    child_plan plan = {.argv = argv, .max_file_bytes = cubby_get_int(body, "max_file_bytes", -1)};
    plan.prefer_bash = cubby_get_bool(body, "prefer_bash", false);
    *child = (struct child){.terminal = -1, .guard.fd = -1, .step = "request"};
    if (!argv || !variables || !sources_read(request, &plan)) {
        return EINVAL;
    }
    child->step = "workdir";
    int failure = workdir_enter(body);
    CUBBY_AUTO_CLOSE int master = -1;
    CUBBY_AUTO_CLOSE int slave = -1;
    if (!failure && cubby_get(body, "terminal")) {
        child->step = "terminal";
        failure = terminal_open(cubby_get(body, "terminal"), &plan, &master, &slave);
    }
    if (!failure) {
        child->step = "fork";
        limit_lower(RLIMIT_NPROC, cubby_get_int(body, "max_processes", -1));
        environ = variables;
        failure = planned_start(&plan, cubby_get_int(body, "max_writes", -1), child);
        environ = NULL;
    }
    if (!failure) {
        child->terminal = cubby_fd_move(&master);
    }
    return failure;
}

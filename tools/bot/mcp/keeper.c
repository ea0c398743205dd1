/* As a subreaper it inherits the server's orphans, so none escapes by leaving the process group. */
#include "tools/bot/mcp/keeper.h"

#include "sdk/core/file.h"

#include <cubby/encoding.h>
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define TIE MCP_KEEPER_TIE_FD
#define GRACE_MS 1000
#define KILL_STEP_MS 20
#define MAX_KILL_STEPS 250

typedef struct keeper {
    pid_t server; /* 0 once it has ended. */
    int signals_fd;
} keeper;

static void become_server(const cubby_value *order, pid_t parent) {
    const cubby_value *words = cubby_get(order, "command"), *env = cubby_get(order, "env");
    char **arguments = calloc(cubby_count(words) + 1, sizeof *arguments);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent || !arguments) {
        _exit(EXIT_FAILURE);
    }
    for (size_t i = 0; i < cubby_count(words); i++) {
        arguments[i] = strdup(cubby_as_text(cubby_at(words, i)).data);
    }
    clearenv();
    for (size_t i = 0; i < cubby_count(env); i++) {
        setenv(cubby_key_at(env, i).data, cubby_as_text(cubby_at(env, i)).data, 1);
    }
    sigset_t none;
    sigemptyset(&none);
    (void)signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    const char *cwd = cubby_get_string(order, "cwd", "."), *program = arguments[0] ?: "";
    if (chdir(cwd) < 0) {
        dprintf(TIE, "its folder %s cannot be entered: %s\n", cwd, strerror(errno));
    } else {
        execvp(program, arguments);
        dprintf(TIE, "%s cannot be run: %s\n", program,
                errno == ENOENT && !strchr(program, '/') ? "it is not in PATH; give its full path"
                                                         : strerror(errno));
    }
    _exit(EXIT_FAILURE);
}

/* Gives whether any child is left. */
static bool reap(keeper *self) {
    struct signalfd_siginfo ignored;
    (void)!read(self->signals_fd, &ignored, sizeof ignored);
    int status = 0;
    pid_t ended = 0;
    while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
        if (ended == self->server) {
            self->server = 0;
            dprintf(TIE, "it %s %d\n",
                    WIFEXITED(status) ? "exited with status" : "was ended by signal",
                    WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
        }
    }
    return ended == 0;
}

static bool outlast(keeper *self, int64_t duration_ms, bool all) {
    cubby_wait wait = cubby_wait_for(duration_ms);
    bool any = true;
    while ((any = reap(self)) && (all || self->server) &&
           cubby_wait_fd(wait, self->signals_fd, POLLIN, "", NULL) == 0) {
    }
    return !any;
}

/* A child's id stays its own until this process reaps it. */
static void kill_children(void) {
    DIR *all = opendir("/proc");
    for (const struct dirent *each = NULL; all && (each = readdir(all));) {
        pid_t pid = (pid_t)strtol(each->d_name, NULL, 10);
        siginfo_t state;
        if (pid > 0 && waitid(P_PID, (id_t)pid, &state, WEXITED | WNOHANG | WNOWAIT) == 0) {
            kill(pid, SIGKILL);
        }
    }
    if (all) {
        closedir(all);
    }
}

static void watch(keeper *self) {
    struct pollfd watched[] = {{TIE, 0}, {self->signals_fd, POLLIN}};
    while (reap(self) && self->server && !watched[0].revents) {
        poll(watched, CUBBY_COUNT(watched), -1);
    }
    /* Its input has ended, which is how a server is asked to stop. */
    if (outlast(self, GRACE_MS, false)) {
        return;
    }
    kill(0, SIGTERM);
    bool done = outlast(self, GRACE_MS, true);
    for (int step = 0; !done && step < MAX_KILL_STEPS; step++) {
        kill_children();
        done = outlast(self, KILL_STEP_MS, true);
    }
}

int mcp_keeper_main(void) {
    prctl(PR_SET_NAME, MCP_KEEPER_NAME);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    keeper self = {.signals_fd = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK)};
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_VALUE cubby_value *order = NULL;
    pid_t own = getpid();
    if (self.signals_fd < 0 || getsid(0) != own || fcntl(TIE, F_SETFD, FD_CLOEXEC) < 0 ||
        fd_read_all(TIE, &text, cubby_wait_forever(), "", NULL) < 0 ||
        cubby_json_parse(cubby_buffer_text(&text), &order, NULL) < 0 ||
        (self.server = fork()) < 0) {
        return EXIT_FAILURE;
    }
    if (self.server == 0) {
        become_server(order, own);
    }
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        close(fd);
    }
    watch(&self);
    return EXIT_SUCCESS;
}

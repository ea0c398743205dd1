/* Bubblewrap leaves a process outside each box, its monitor, that only waits for the init. It is a
 * quarter of an idle box's memory, so once a box has lasted, the engine ends it and becomes the
 * init's parent. Where /proc does not show the two, the monitor stays. */
#include "box/engine/internal.h"
#include "box/init/census.h"
#include "box/init/init.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define MAX_GENERATIONS 2 /* On cgroups v2, the launch stays as the monitor's parent. */

static pid_t child_of(pid_t pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, pid);
    return (pid_t)kernel_file_number(AT_FDCWD, path, "");
}

static bool is_init(pid_t pid) {
    char path[32], name[32];
    snprintf(path, sizeof path, "/proc/%d/comm", pid);
    return kernel_file_read(AT_FDCWD, path, name, sizeof name) && strcmp(name, INIT_NAME "\n") == 0;
}

/* Each of these has one child in its life, so a second look shows that no number was reused. */
static int child_open(pid_t parent, pid_t *child) {
    *child = child_of(parent);
    CUBBY_AUTO_CLOSE int fd = *child > 0 ? (int)syscall(SYS_pidfd_open, *child, 0) : -1;
    return fd >= 0 && child_of(parent) == *child ? cubby_fd_move(&fd) : -1;
}

/* The lock keeps the launch from being reaped, and so its number from being reused. */
static void monitor_kill_locked(sandbox *sandbox) {
    pid_t pid = sandbox->launch_pid;
    sandbox->launch_pid = 0;
    CUBBY_AUTO_CLOSE int monitor = fcntl(sandbox->exit.fd, F_DUPFD_CLOEXEC, 0);
    for (int generation = 0; monitor >= 0 && generation < MAX_GENERATIONS; generation++) {
        CUBBY_AUTO_CLOSE int child = child_open(pid, &pid);
        if (child >= 0 && is_init(pid)) {
            if (syscall(SYS_pidfd_send_signal, monitor, SIGKILL, NULL, 0) == 0) {
                sandbox->heir_fd = cubby_fd_move(&child);
            }
            return;
        }
        cubby_fd_clear(&monitor);
        monitor = cubby_fd_move(&child);
    }
}

static bool has_monitor(const box *box) {
    return box->phase == BOX_WARM && box->main->launch_pid > 0 && !box->main->ending[0];
}

static bool is_due(const box *box) {
    return has_monitor(box) && cubby_now_ms() >= box->main->launched_at_ms + MONITOR_LIFE_MS / 2;
}

static void monitor_dismiss(box *box, cubby_wait wait) {
    engine *engine = box->engine;
    CUBBY_LOCK(&engine->lock);
    if (has_monitor(box)) {
        monitor_kill_locked(box->main);
    }
    while (box->main && box->main->heir_fd >= 0 &&
           cubby_wait_cond(wait, &engine->changed, &engine->lock, "adopting a box", NULL) == 0) {
    }
}

/* This process takes in orphans only meanwhile, since it would not know to reap any others. */
static void monitors_dismiss(const box_list *due, cubby_wait wait) {
    static pthread_mutex_t adopting = PTHREAD_MUTEX_INITIALIZER;
    CUBBY_LOCK(&adopting);
    int before = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &before);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (size_t i = 0; i < due->count && !cubby_cancel_is_set(wait.cancel); i++) {
        monitor_dismiss(due->boxes[i], cubby_wait_for(PATIENCE_MS));
    }
    prctl(PR_SET_CHILD_SUBREAPER, before);
}

int64_t monitors_step(engine *engine) {
    pthread_mutex_lock(&engine->lock);
    AUTO_BOX_LIST box_list due = box_list_warm_locked(engine, is_due);
    AUTO_BOX_LIST box_list all = box_list_warm_locked(engine, has_monitor);
    pthread_mutex_unlock(&engine->lock);
    if (due.count > 0) {
        monitors_dismiss(&due, (cubby_wait){CUBBY_NEVER, engine->closing});
    }
    return all.count > due.count ? cubby_now_ms() + MONITOR_LIFE_MS / 2 : CUBBY_NEVER;
}

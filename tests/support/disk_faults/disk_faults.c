/* Preloaded into `cubby chat`, this counts its changes to the chat's state and the output folder,
 * from the first to the spool. At step FAULT_STEP it prints "fault" and does what FAULT says:
 * "kill" or "suspend" the process, or make the disk "full" for good. The step "rename" is that of
 * the first delivery. With NO_RENAME set, it acts like NFS. While the file HOLD_SYNCFS is there,
 * syncfs() does not return. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static atomic_long steps;

/* True if the call must fail for want of space. */
static bool step(int fd, bool counts, bool needs_space) {
    char link[64], path[PATH_MAX] = "";
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    const char *fault = getenv("FAULT"), *at = getenv("FAULT_STEP");
    if (!fault || !at || readlink(link, path, sizeof path - 1) < 0) {
        return false;
    }
    bool watched = steps ? strstr(path, "/cubby/chat/") || strstr(path, "/cubby-out")
                         : strstr(path, "/cubby/chat/spool/") != NULL;
    if (!watched) {
        return false;
    }
    long wanted = strtol(at, NULL, 10);
    if (counts && ++steps == wanted) {
        syscall(SYS_write, STDERR_FILENO, "fault\n", strlen("fault\n"));
        if (strcmp(fault, "kill") == 0) {
            kill(getpid(), SIGKILL);
        } else if (strcmp(fault, "suspend") == 0) {
            kill(getpid(), SIGTSTP);
        }
    }
    if (needs_space && strcmp(fault, "full") == 0 && wanted > 0 && steps >= wanted) {
        errno = ENOSPC;
        return true;
    }
    return false;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

ssize_t write(int fd, const void *bytes, size_t size) {
    return step(fd, true, true) ? -1 : REAL(write)(fd, bytes, size);
}

/* SQLite's. Its commit is one step, the sync. */
ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t offset) {
    return step(fd, false, true) ? -1 : REAL(pwrite64)(fd, bytes, size, offset);
}

int fsync(int fd) {
    return step(fd, true, true) ? -1 : REAL(fsync)(fd);
}

int fdatasync(int fd) {
    return step(fd, true, true) ? -1 : REAL(fdatasync)(fd);
}

int syncfs(int fd) {
    const char *hold = getenv("HOLD_SYNCFS");
    while (hold && access(hold, F_OK) == 0) {
        usleep(10000);
    }
    return REAL(syncfs)(fd);
}

int unlinkat(int fd, const char *name, int flags) {
    step(fd, true, false);
    return REAL(unlinkat)(fd, name, flags);
}

int renameat2(int from_fd, const char *from, int to_fd, const char *to, unsigned flags) {
    const char *at = getenv("FAULT_STEP");
    if (strstr(from, ".part") && at && strcmp(at, "rename") == 0) {
        kill(getpid(), SIGKILL);
    }
    if (strstr(from, ".part") && getenv("NO_RENAME")) {
        errno = EINVAL;
        return -1;
    }
    return step(to_fd, true, true) ? -1 : REAL(renameat2)(from_fd, from, to_fd, to, flags);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

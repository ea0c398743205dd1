/* The mount plan, whole: nothing else decides what is in a box. */
#include "box/engine/plan.h"

#include "box/engine/etc.h"
#include "box/init/launch.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define ADD(plan, ...) words_add(plan, (const char *[]){__VA_ARGS__, NULL})

/* Links into /usr on most systems, folders on the rest. */
static const char *const system_roots[] = {"/bin", "/sbin", "/lib", "/lib32", "/lib64"};

plan plan_init(void) {
    return (plan){
        .argv = cubby_array(), .stage = cubby_array(), .join = cubby_array(), .cgroup = -1};
}

void plan_clear(plan *plan) {
    cubby_value_clear(&plan->argv);
    cubby_value_clear(&plan->stage);
    cubby_value_clear(&plan->join);
    while (plan->fd_count > 0) {
        cubby_fd_clear(&plan->fds[--plan->fd_count]);
    }
}

int plan_fd_take(plan *plan, int fd) {
    if (fd < 0 || plan->fd_count == CUBBY_COUNT(plan->fds)) {
        cubby_fd_clear(&fd);
        plan->failed = true;
        return -1;
    }
    plan->fds[plan->fd_count] = fd;
    return LAUNCH_FIRST_FD + (int)plan->fd_count++;
}

static int fd_add(plan *plan, int fd) {
    return plan_fd_take(plan, fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

static void words_add(plan *plan, const char *const *words) {
    for (; *words; words++) {
        cubby_array_push_take(plan->argv, cubby_string(*words));
    }
}

static void number_add(plan *plan, const char *option, int64_t number) {
    ADD(plan, option);
    cubby_array_push_take(plan->argv, cubby_string_printf("%lld", (long long)number));
}

static void bind_add(plan *plan, const box_mount *mount) {
    int number = fd_add(plan, mount->fd);
    cubby_array_push_take(plan->stage, cubby_int(number));
    number_add(plan, mount->writable ? "--bind-fd" : "--ro-bind-fd", number);
    ADD(plan, mount->path);
}

static void system_add(plan *plan, const plan_sources *sources) {
    ADD(plan, "--ro-bind", "/usr", "/usr");
    for (size_t i = 0; i < CUBBY_COUNT(system_roots); i++) {
        char target[PATH_MAX] = "";
        if (readlink(system_roots[i], target, sizeof target - 1) > 0) {
            ADD(plan, "--symlink", target, system_roots[i]);
        } else if (errno == EINVAL) {
            ADD(plan, "--ro-bind", system_roots[i], system_roots[i]);
        }
    }
    bind_add(plan, &(box_mount){sources->etc_fd, "/etc"});
    CUBBY_AUTO_VALUE cubby_value *shared = etc_shared_folders(sources->etc_fd);
    for (size_t i = 0; i < cubby_count(shared); i++) {
        const char *path = cubby_as_text(cubby_at(shared, i)).data;
        ADD(plan, "--ro-bind-try", path, path);
    }
    bind_add(plan, &(box_mount){sources->trust_fd, PROXY_TRUST_PATH});
    ADD(plan, "--proc", "/proc", "--dev", "/dev");
    number_add(plan, "--size", sources->shared_memory_bytes);
    ADD(plan, "--tmpfs", "/dev/shm", "--dir", "/var", "--symlink", "/tmp", "/var/tmp");
}

/* Parents first. */
static int by_path(const void *left, const void *right) {
    return strcmp(((const box_mount *)left)->path, ((const box_mount *)right)->path);
}

static size_t mounts_gather(const plan_sources *sources, box_mount *all) {
    size_t count = 0;
    all[count++] = (box_mount){sources->workspace_fd, BOX_WORKSPACE, true};
    all[count++] = (box_mount){sources->home_fd, BOX_HOME, true};
    all[count++] = (box_mount){sources->tmp_fd, "/tmp", true};
    for (size_t i = 0; i < sources->mount_count; i++) {
        size_t at = 0;
        while (at < count && by_path(&all[at], &sources->mounts[i]) != 0) {
            at++;
        }
        all[at] = sources->mounts[i];
        count += at == count;
    }
    qsort(all, count, sizeof *all, by_path);
    return count;
}

/* Bubblewrap follows links on the way to a mount point, and a box can plant them. */
static int mount_point_check(const box_mount *all, size_t index, cubby_error *error) {
    const char *path = all[index].path;
    for (size_t i = index; i-- > 0;) {
        size_t size = strlen(all[i].path);
        if (strncmp(path, all[i].path, size) != 0 || path[size] != '/') {
            continue;
        }
        struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
        CUBBY_AUTO_CLOSE int fd =
            (int)syscall(SYS_openat2, all[i].fd, path + size + 1, &how, sizeof how);
        if (fd < 0 && (errno == ELOOP || errno == ENOTDIR)) {
            return cubby_fail(error, CUBBY_INVALID,
                              "cannot mount at %s: a link or a file is in the way", path);
        }
        break;
    }
    return 0;
}

static int mounts_add(plan *plan, const plan_sources *sources, cubby_error *error) {
    box_mount all[3 + 2 * MAX_MOUNTS];
    size_t count = mounts_gather(sources, all);
    for (size_t i = 0; i < count; i++) {
        CUBBY_TRY(mount_point_check(all, i, error));
        if (all[i].fd >= 0) {
            bind_add(plan, &all[i]);
        } else {
            ADD(plan, "--tmpfs", all[i].path);
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (all[i].fd < 0) {
            ADD(plan, "--remount-ro", all[i].path);
        }
    }
    return 0;
}

int plan_make(plan *plan, const plan_sources *sources, cubby_error *error) {
    ADD(plan, sources->bubblewrap, "--unshare-user", "--unshare-pid", "--unshare-ipc",
        "--unshare-net", "--unshare-uts", "--unshare-cgroup-try", "--uid", BOX_USER_ID, "--gid",
        BOX_USER_ID, "--hostname", BOX_HOST_NAME, "--cap-drop", "ALL", "--new-session",
        "--die-with-parent", "--as-pid-1");
    system_add(plan, sources);
    CUBBY_TRY(mounts_add(plan, sources, error));
    /* Both are tmpfs, of half the machine's memory each. */
    ADD(plan, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/");

    int filter_fd = -1;
    CUBBY_TRY(wire_file_of(sources->filter, &filter_fd, error));
    number_add(plan, "--seccomp", plan_fd_take(plan, filter_fd));
    cubby_array_push_take(plan->argv,
                          cubby_string_printf("/proc/self/fd/%d", fd_add(plan, sources->init_fd)));
    if (plan->failed) {
        return cubby_fail(error, CUBBY_LIMIT,
                          "cannot start a box: a mount is closed, or too many files are open");
    }
    return 0;
}

static bool path_is_plain(const char *path) {
    cubby_text text = cubby_text_of(path);
    return cubby_text_starts_with(text, "/") && text.size < PATH_MAX && cubby_text_is_utf8(text) &&
           !strstr(path, "//") && !strstr(path, "/./") && !strstr(path, "/../") &&
           !cubby_text_ends_with(text, "/") && !cubby_text_ends_with(text, "/.") &&
           !cubby_text_ends_with(text, "/..");
}

int mounts_check(const box_mount *mounts, size_t count, cubby_error *error) {
    if (count > MAX_MOUNTS) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "%zu mounts are more than the limit of %d", count,
                          MAX_MOUNTS);
    }
    for (size_t i = 0; i < count; i++) {
        const char *path = mounts[i].path ? mounts[i].path : "";
        if (!path_is_plain(path) || strcmp(path, "/proc") == 0 || strncmp(path, "/proc/", 6) == 0) {
            return cubby_fail(error, CUBBY_INVALID,
                              "cannot mount at \"%s\": give an absolute path below /, outside "
                              "/proc, with no \".\" or \"..\" part",
                              path);
        }
    }
    return 0;
}

/* Enters the box's cgroups, gives up root, and runs bubblewrap. Any failure ends the start. */
#include "box/init/launch.h"

#include "box/init/census.h"
#include "box/init/wire.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define STAGE "/tmp"
#define USUAL_OPEN_FILES 4096

static int fd_at(const cubby_value *list, size_t index) {
    return (int)cubby_as_int(cubby_at(list, index), -1);
}

/* Moving a process into a v2 cgroup waits for the whole kernel, for milliseconds; being born there
 * does not. So a child carries on, and this process only waits for it. */
static int cgroup_enter_unified(int folder, cubby_error *error) {
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (unsigned)folder};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pid_t child = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (child > 0) {
        int status = 0;
        closefrom(0);
        waitpid(child, &status, 0);
        _exit(status == 0 ? 0 : 1);
    }
    if (child < 0 && !kernel_file_write(folder, "cgroup.procs", "0")) {
        return cubby_fail_errno(error, "cannot enter the box's cgroup");
    }
    close(folder);
    return 0;
}

static int cgroups_enter(const cubby_value *plan, cubby_error *error) {
    const cubby_value *join = cubby_get(plan, "join");
    for (size_t i = 0; i < cubby_count(join); i++) {
        /* Moving just the calling thread spares that wait on v1. */
        CUBBY_AUTO_CLOSE int tasks = fd_at(join, i);
        if (write(tasks, "0", 1) < 0) {
            return cubby_fail_errno(error, "cannot enter the box's cgroup");
        }
    }
    int folder = (int)cubby_get_int(plan, "cgroup", -1);
    return folder < 0 ? 0 : cgroup_enter_unified(folder, error);
}

static int limits_set(const cubby_value *plan, cubby_error *error) {
    if (!kernel_file_write(AT_FDCWD, "/proc/self/oom_score_adj", "1000")) {
        return cubby_fail_errno(error, "cannot set the box's oom_score_adj");
    }
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max < USUAL_OPEN_FILES ? limit.rlim_max : USUAL_OPEN_FILES;
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_RSS, &limit);
    limit.rlim_cur = (rlim_t)cubby_get_int(plan, "resident_bytes", -1);
    setrlimit(RLIMIT_RSS, &limit);
    /* The limit at this point binds all boxes together; each gets its own inside. */
    getrlimit(RLIMIT_NPROC, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NPROC, &limit);
    return 0;
}

/* Attaches the detached mount `fd` in the stage, and points `fd` at it there. */
static bool stage_one(int fd) {
    char path[32];
    snprintf(path, sizeof path, STAGE "/%d", fd);
    struct stat status;
    if (fstat(fd, &status) < 0 ||
        (S_ISDIR(status.st_mode) ? mkdir(path, 0755) : mknod(path, S_IFREG | 0644, 0)) < 0 ||
        move_mount(fd, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) < 0) {
        return false;
    }
    CUBBY_AUTO_CLOSE int staged = open(path, O_PATH);
    return staged >= 0 && dup2(staged, fd) >= 0;
}

/* Bubblewrap binds even a descriptor by its path, as the box's user. So root first mounts each
 * where that user can reach it, in a mount namespace that nobody else sees. A container's root may
 * not mount; there the paths themselves must be open to that user, or bubblewrap fails. */
static bool stage_all(const cubby_value *fds, bool fixed) {
    for (size_t i = 0; i < cubby_count(fds); i++) {
        CUBBY_AUTO_CLOSE int tree =
            open_tree(fd_at(fds, i), "", OPEN_TREE_CLONE | AT_EMPTY_PATH | AT_RECURSIVE);
        if (tree < 0 && i == 0 && (errno == EPERM || errno == ENOSYS)) {
            return true;
        }
        if (tree < 0 || dup2(tree, fd_at(fds, i)) < 0) {
            return false;
        }
    }
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("stage", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755,size=4k") < 0) {
        return false;
    }
    for (size_t i = 0; i < cubby_count(fds); i++) {
        if (!stage_one(fd_at(fds, i))) {
            return false;
        }
    }
    return !fixed || mount(NULL, STAGE, NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

static bool own_mounts_take(void) {
    char users[32], groups[32];
    snprintf(users, sizeof users, "%u %u 1", geteuid(), geteuid());
    snprintf(groups, sizeof groups, "%u %u 1", getegid(), getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           kernel_file_write(AT_FDCWD, "/proc/self/setgroups", "deny") &&
           kernel_file_write(AT_FDCWD, "/proc/self/uid_map", users) &&
           kernel_file_write(AT_FDCWD, "/proc/self/gid_map", groups) &&
           mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

/* What the machine mounts later below a read-only folder would show in the box, and be writable.
 * Some systems let only bubblewrap use a user namespace, and there is no way back out of one, so a
 * child tries first. */
static int mounts_fix(cubby_error *error) {
    pid_t child = fork();
    if (child == 0) {
        _exit(own_mounts_take() ? 0 : 1);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0 || (status == 0 && !own_mounts_take())) {
        return cubby_fail_errno(error, "cannot keep later mounts out of the box");
    }
    return 0;
}

static int root_give_up(const cubby_value *plan, cubby_error *error) {
    uid_t uid = (uid_t)cubby_get_int(plan, "uid", 0);
    gid_t gid = (gid_t)cubby_get_int(plan, "gid", 0);
    if (!stage_all(cubby_get(plan, "stage"), cubby_get_bool(plan, "fixed_mounts", false))) {
        return cubby_fail_errno(error, "root cannot mount the box's folders");
    }
    if (uid == 0 || setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 ||
        setresuid(uid, uid, uid) < 0) {
        return cubby_fail_errno(error, "cannot become the box's user, uid %u", uid);
    }
    return 0;
}

static int launch(cubby_error *error) {
    closefrom(LAUNCH_FIRST_FD);
    wire_message message = {0};
    CUBBY_TRY(wire_receive_request(STDIN_FILENO, &message, error));
    char **argv = wire_strings(cubby_get(message.body, "argv"));
    if (message.kind != WIRE_LAUNCH || !argv || !argv[0]) {
        return cubby_fail(error, CUBBY_INVALID, "the launch message is malformed");
    }
    for (size_t i = 0; i < message.fd_count; i++) {
        fcntl(message.fds[i], F_SETFD, 0);
    }
    umask(022);
    CUBBY_TRY(limits_set(message.body, error));
    CUBBY_TRY(cgroups_enter(message.body, error));
    /* Opened now, since the stage may cover its path. */
    int program = open(argv[0], O_PATH | O_CLOEXEC);
    if (geteuid() == 0) {
        CUBBY_TRY(root_give_up(message.body, error));
    } else if (cubby_get_bool(message.body, "fixed_mounts", false)) {
        CUBBY_TRY(mounts_fix(error));
    }
    if (program >= 0 && chdir("/") == 0) {
        fexecve(program, argv, (char *[]){NULL});
    }
    return cubby_fail_errno(error, "cannot run %s", argv[0]);
}

int launch_main(void) {
    cubby_error error;
    launch(&error);
    fprintf(stderr, "%s\n", error.message);
    return 1;
}

/* The mount plan, whole: nothing else decides what is in a box. */
#include "box/engine/plan.h"

#include "box/engine/etc.h"
#include "box/engine/root.h"
#include "box/init/launch.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define RUN_BYTES (16 << 20)

#define ADD(plan, ...) words_add(plan, (const char *[]){__VA_ARGS__, NULL})

/* Links into /usr on most systems, folders on the rest. */
static const char *const system_roots[] = {"/bin", "/sbin", "/lib", "/lib32", "/lib64"};

plan plan_init(void) {
    return (plan){.argv = cubby_array(),
                  .stage = cubby_array(),
                  .join = cubby_array(),
                  .cgroup = -1,
                  .root_fd = -1};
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

static int staged_fd_add(plan *plan, int fd) {
    int number = fd_add(plan, fd);
    cubby_array_push_take(plan->stage, cubby_int(number));
    return number;
}

/* The last word of an option: where bubblewrap is to put something of `type`. */
static void place_add(plan *plan, const char *path, mode_t type) {
    if (plan->root_fd >= 0 && !root_way_clear(plan->root_fd, path, type)) {
        plan->root_errno = errno;
    }
    ADD(plan, path);
}

static void folder_add(plan *plan, const char *option, const char *path) {
    ADD(plan, option);
    place_add(plan, path, S_IFDIR);
}

static void link_add(plan *plan, const char *target, const char *path) {
    if (plan->root_fd < 0 || !root_has_link(plan->root_fd, path, target)) {
        ADD(plan, "--symlink", target);
        place_add(plan, path, 0);
    }
}

static void machine_folder_add(plan *plan, const char *option, const char *path) {
    ADD(plan, option);
    folder_add(plan, path, path);
}

static void bind_add(plan *plan, const box_mount *mount) {
    int number = staged_fd_add(plan, mount->fd);
    number_add(plan, mount->writable ? "--bind-fd" : "--ro-bind-fd", number);
    struct stat status = {0};
    fstat(mount->fd, &status);
    place_add(plan, mount->path, S_ISDIR(status.st_mode) ? S_IFDIR : S_IFREG);
}

static void system_add(plan *plan, const plan_sources *sources) {
    if (sources->root_fd >= 0) {
        bind_add(plan, &(box_mount){sources->root_fd, "/", true});
        plan->root_fd = sources->root_fd;
    }
    machine_folder_add(plan, "--ro-bind", "/usr");
    for (size_t i = 0; i < CUBBY_COUNT(system_roots); i++) {
        char target[PATH_MAX] = "";
        if (readlink(system_roots[i], target, sizeof target - 1) > 0) {
            link_add(plan, target, system_roots[i]);
        } else if (errno == EINVAL) {
            machine_folder_add(plan, "--ro-bind", system_roots[i]);
        }
    }
    bind_add(plan, &(box_mount){sources->etc_fd, "/etc"});
    CUBBY_AUTO_VALUE cubby_value *shared = etc_shared_folders(sources->etc_fd);
    for (size_t i = 0; i < cubby_count(shared); i++) {
        machine_folder_add(plan, "--ro-bind-try", cubby_as_text(cubby_at(shared, i)).data);
    }
    folder_add(plan, "--dir", "/var");
    link_add(plan, "/tmp", "/var/tmp");
}

/* Those that every box has of its own. */
static const char *const replaced_roots[] = {"/proc", "/sys",  "/dev",       "/tmp",
                                             "/run",  "/home", BOX_WORKSPACE};

bool folder_is_empty(int parent_fd, const char *name) {
    struct dirent **entries = NULL;
    int count = scandirat(parent_fd, name, &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        free(entries[i]);
    }
    free(entries);
    return count == 2;
}

static void fd_path_add(plan *plan, int number, const char *below) {
    cubby_array_push_take(plan->argv, cubby_string_printf("/proc/self/fd/%d%s", number, below));
}

/* The root stays a tmpfs, and each entry at the image's top is put in it. An empty folder is made
 * anew, so that there can be mount points in it. */
static void image_entries_add(plan *plan, int image_fd, int number) {
    struct dirent **entries = NULL;
    int count = scandirat(image_fd, ".", &entries, NULL, NULL);
    plan->failed |= count < 0;
    for (int i = 0; i < count; i++) {
        CUBBY_AUTO_FREE struct dirent *entry = entries[i];
        char path[NAME_MAX + 2], target[PATH_MAX] = "";
        snprintf(path, sizeof path, "/%s", entry->d_name);
        bool skipped = entry->d_name[0] == '.';
        for (size_t j = 0; j < CUBBY_COUNT(replaced_roots); j++) {
            skipped |= strcmp(path, replaced_roots[j]) == 0;
        }
        if (skipped) {
            continue;
        }
        if (readlinkat(image_fd, entry->d_name, target, sizeof target - 1) > 0) {
            ADD(plan, "--symlink", target);
        } else if (folder_is_empty(image_fd, entry->d_name)) {
            ADD(plan, "--dir");
        } else {
            ADD(plan, "--ro-bind");
            fd_path_add(plan, number, path);
        }
        ADD(plan, path);
    }
    free(entries);
}

static void image_system_add(plan *plan, const plan_sources *sources) {
    int image = staged_fd_add(plan, sources->image_fd);
    if (sources->layer_fd < 0) {
        image_entries_add(plan, sources->image_fd, image);
    } else {
        int layer = staged_fd_add(plan, sources->layer_fd);
        ADD(plan, "--overlay-src");
        fd_path_add(plan, image, "");
        ADD(plan, sources->layer_is_taken ? "--overlay-src" : "--overlay");
        fd_path_add(plan, layer, "/upper");
        if (sources->layer_is_taken) {
            ADD(plan, "--tmp-overlay");
        } else {
            fd_path_add(plan, layer, "/work");
        }
        ADD(plan, "/");
    }
    number_add(plan, "--size", RUN_BYTES);
    ADD(plan, "--tmpfs", "/run");
    bind_add(plan, &(box_mount){sources->etc_fd, IMAGE_OUR_ETC});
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

static bool is_beneath(const char *path, const char *folder) {
    size_t size = strlen(folder);
    return strncmp(path, folder, size) == 0 && path[size] == '/';
}

/* Bubblewrap follows links on the way to a mount point, and a box can plant them. */
static int way_check(int folder_fd, const char *below, const char *path, cubby_error *error) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    CUBBY_AUTO_CLOSE int fd = (int)syscall(SYS_openat2, folder_fd, below, &how, sizeof how);
    /* Bubblewrap may enter a closed folder, which could hide a link from us. */
    if (fd < 0 && (errno == ELOOP || errno == ENOTDIR || errno == EACCES)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "cannot mount at %s: a link or a file is in the way, or a closed folder",
                          path);
    }
    return 0;
}

static int image_way_check(const plan_sources *sources, const char *path, cubby_error *error) {
    if (sources->image_fd < 0) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *upper = cubby_string_printf("upper%s", path);
    CUBBY_TRY(way_check(sources->image_fd, path + 1, path, error));
    return sources->layer_fd < 0
               ? 0
               : way_check(sources->layer_fd, cubby_as_text(upper).data, path, error);
}

static int mount_point_check(const plan_sources *sources, const box_mount *all, size_t index,
                             cubby_error *error) {
    const char *path = all[index].path;
    for (size_t i = index; i-- > 0;) {
        if (!is_beneath(path, all[i].path)) {
            continue;
        }
        size_t size = strlen(all[i].path);
        return all[i].fd < 0 ? 0 : way_check(all[i].fd, path + size + 1, path, error);
    }
    return image_way_check(sources, path, error);
}

static int mounts_add(plan *plan, const plan_sources *sources, cubby_error *error) {
    box_mount all[3 + MAX_PLAN_MOUNTS];
    size_t count = mounts_gather(sources, all);
    for (size_t i = 0; i < count; i++) {
        CUBBY_TRY(mount_point_check(sources, all, i, error));
        if (all[i].fd >= 0) {
            bind_add(plan, &all[i]);
        } else {
            folder_add(plan, "--tmpfs", all[i].path);
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (all[i].fd < 0) {
            ADD(plan, "--remount-ro", all[i].path);
        }
    }
    return 0;
}

static void file_add(plan *plan, const char *option, const char *path, cubby_text text) {
    int fd = -1;
    wire_file_of(text, &fd, NULL);
    number_add(plan, option, plan_fd_take(plan, fd));
    ADD(plan, path);
}

/* Those in /sys are plain files, which cost no mount where the root is new at each start. */
static void size_files_add(plan *plan, box_size size, bool needs_mount) {
    if (needs_mount) {
        folder_add(plan, "--tmpfs", "/sys");
    }
    CUBBY_AUTO_VALUE cubby_value *files = sizing_files(size);
    for (size_t i = 0; i < cubby_count(files); i++) {
        const char *path = cubby_key_at(files, i).data;
        file_add(plan, is_beneath(path, "/sys") ? "--file" : "--ro-bind-data", path,
                 cubby_as_text(cubby_at(files, i)));
    }
    if (needs_mount) {
        ADD(plan, "--remount-ro", "/sys");
    }
    plan->resident_bytes = sizing_resident_bytes(size);
}

/* An image with a /share of its own does without. */
static void image_zones_add(plan *plan, const plan_sources *sources) {
    plan->has_zones = sources->image_fd >= 0 && access(ETC_ZONES, F_OK) == 0 &&
                      faccessat(sources->image_fd, "share", F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
                      image_way_check(sources, IMAGE_ZONES, NULL) == 0;
    if (plan->has_zones) {
        ADD(plan, "--ro-bind", ETC_ZONES, IMAGE_ZONES);
    }
}

static bool root_lasts(const plan_sources *sources) {
    return sources->root_fd >= 0 || (sources->layer_fd >= 0 && !sources->layer_is_taken);
}

/* No --die-with-parent: a bubblewrap that is killed just after it forks leaves its child waiting
 * for ever. The init ends when the engine's socket closes, and bubblewrap with it. */
int plan_make(plan *plan, const plan_sources *sources, cubby_error *error) {
    const char *user_id = sources->image_fd < 0 ? BOX_USER_ID : "0";
    ADD(plan, sources->bubblewrap, "--unshare-user", "--unshare-pid", "--unshare-ipc",
        "--unshare-net", "--unshare-uts", "--unshare-cgroup-try", "--uid", user_id, "--gid",
        user_id, "--hostname", BOX_HOST_NAME, "--cap-drop", "ALL", "--new-session", "--as-pid-1");
    for (size_t i = 0; i < CUBBY_COUNT(replaced_roots); i++) {
        CUBBY_TRY(image_way_check(sources, replaced_roots[i], error));
    }
    (sources->image_fd < 0 ? system_add : image_system_add)(plan, sources);
    bind_add(plan, &(box_mount){sources->trust_fd, PROXY_TRUST_PATH});
    folder_add(plan, "--proc", "/proc");
    folder_add(plan, "--dev", "/dev");
    size_files_add(plan, sources->size, root_lasts(sources));
    image_zones_add(plan, sources);
    number_add(plan, "--size", sources->shared_memory_bytes);
    ADD(plan, "--tmpfs", "/dev/shm");
    CUBBY_TRY(mounts_add(plan, sources, error));
    /* Both are tmpfs, of half the machine's memory each. */
    ADD(plan, "--remount-ro", "/dev", "--chdir", "/");
    if (!root_lasts(sources)) {
        ADD(plan, "--remount-ro", "/");
    }

    int filter_fd = -1;
    CUBBY_TRY(wire_file_of(sources->filter, &filter_fd, error));
    number_add(plan, "--seccomp", plan_fd_take(plan, filter_fd));
    cubby_array_push_take(plan->argv,
                          cubby_string_printf("/proc/self/fd/%d", fd_add(plan, sources->init_fd)));
    /* The init checks on those whose way a running command could change. */
    ADD(plan, BOX_HOME);
    for (size_t i = 0; i < sources->mount_count; i++) {
        ADD(plan, sources->mounts[i].path);
    }
    if (plan->root_errno) {
        errno = plan->root_errno;
        return cubby_fail_errno(error, "cannot clear the way to a mount in the box's root folder");
    }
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

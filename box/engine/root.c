/* Clears the way to mount points in a root folder that the box has written. */
#include "box/engine/root.h"

#include <cubby/encoding.h>
#include <cubby/value.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static bool set_aside(int parent_fd, const char *name) {
    char suffix[9], moved[NAME_MAX + 1];
    cubby_random_hex(suffix, sizeof suffix);
    snprintf(moved, sizeof moved, "%.200s.moved-%s", name, suffix);
    return renameat(parent_fd, name, parent_fd, moved) == 0;
}

bool root_way_clear(int root_fd, const char *path, mode_t type) {
    const char *rest = strchrnul(path + 1, '/');
    CUBBY_AUTO_FREE char *name = strndup(path + 1, (size_t)(rest - path - 1));
    struct stat status;
    if (!name || fstatat(root_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        return errno == ENOENT;
    }
    if ((status.st_mode & S_IFMT) != (*rest ? S_IFDIR : type)) {
        return set_aside(root_fd, name);
    }
    if (!*rest) {
        return true;
    }
    if ((status.st_mode & S_IRWXU) != S_IRWXU &&
        fchmodat(root_fd, name, 0755, AT_SYMLINK_NOFOLLOW) < 0) {
        return false;
    }
    CUBBY_AUTO_CLOSE int folder =
        openat(root_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return folder >= 0 && root_way_clear(folder, rest, type);
}

bool root_has_link(int root_fd, const char *path, const char *target) {
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS};
    CUBBY_AUTO_CLOSE int link = (int)syscall(SYS_openat2, root_fd, path + 1, &how, sizeof how);
    char present[PATH_MAX] = "";
    return link >= 0 && readlinkat(link, "", present, sizeof present - 1) > 0 &&
           strcmp(present, target) == 0;
}

/* Grants group access through a tree. It keeps root's rights throughout, as it changes groups. */
#include "box/tree/share.h"

#include "box/tree/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

enum {
    MAX_DEPTH = 64,
};

static bool is_skipped(const char *name, const char *const *skipped) {
    while (skipped && *skipped && strcmp(*skipped, name) != 0) {
        skipped++;
    }
    return !walk_name_is_plain(name) || (skipped && *skipped);
}

/* A file system that refuses is left as it is: the box then gets the refusal. */
static void grant(int fd, const struct stat *status, const tree_sharing *sharing) {
    mode_t wanted = (status->st_mode & (sharing->writable ? S_IRWXU : S_IRUSR | S_IXUSR)) >> 6;
    mode_t had = status->st_gid == sharing->gid ? status->st_mode >> 3 : status->st_mode;
    if ((had & wanted) != wanted && fchownat(fd, "", (uid_t)-1, sharing->gid, AT_EMPTY_PATH) == 0) {
        chmod(descriptor_path_of(fd).text, (status->st_mode & 01707) | wanted << 3);
    }
}

static int share_entry(int fd, const tree_sharing *sharing, int depth, cubby_wait wait,
                       cubby_error *error) {
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_uid == sharing->uid) {
        return 0;
    }
    if (S_ISDIR(status.st_mode) || (S_ISREG(status.st_mode) && status.st_nlink == 1)) {
        grant(fd, &status, sharing);
    }
    if (!S_ISDIR(status.st_mode) || depth == MAX_DEPTH) {
        return 0;
    }
    CUBBY_TRY(cubby_wait_check(wait, "opening a folder to the box", error));
    DIR *folder = opendir(descriptor_path_of(fd).text);
    if (!folder) {
        return errno == ENOENT ? 0 : cubby_fail_errno(error, "cannot list a mounted folder");
    }
    int result = 0;
    for (const struct dirent *entry; result == 0 && (entry = readdir(folder));) {
        if (!is_skipped(entry->d_name, depth == 0 ? sharing->skipped : NULL)) {
            CUBBY_AUTO_CLOSE int inner = openat(fd, entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
            result = share_entry(inner, sharing, depth + 1, wait, error);
        }
    }
    closedir(folder);
    return result;
}

int tree_share(int folder_fd, const tree_sharing *sharing, cubby_wait wait, cubby_error *error) {
    return geteuid() == 0 ? share_entry(folder_fd, sharing, 0, wait, error) : 0;
}

/* Measuring and removing trees. */
#include "box/tree/walk.h"

#include <fcntl.h>

static int count_entry(void *user, const walk_entry *entry, cubby_error *error) {
    (void)error;
    tree_size *size = user;
    const struct stat *status = entry->status;
    bool shared = !S_ISDIR(status->st_mode) && status->st_nlink > 1;
    size->bytes += status->st_blocks * 512 / (shared ? (int64_t)status->st_nlink : 1);
    size->entries++;
    return 0;
}

int tree_measure(int folder_fd, cubby_wait wait, tree_size *size, cubby_error *error) {
    static const walk_visitor counter = {S_IRUSR | S_IXUSR, count_entry, count_entry, NULL};
    *size = (tree_size){0};
    return walk_tree(folder_fd, &counter, size, wait, error);
}

static int refuse_entry(void *user, const walk_entry *entry, cubby_error *error) {
    (void)user;
    return cubby_fail(error, CUBBY_EXISTS, "%s is not a folder", entry->name);
}

bool tree_has_only_folders(int folder_fd, cubby_wait wait) {
    static const walk_visitor refuser = {S_IRUSR | S_IXUSR, refuse_entry, NULL, NULL};
    return walk_tree(folder_fd, &refuser, NULL, wait, NULL) == 0;
}

static int remove_entry(void *user, const walk_entry *entry, cubby_error *error) {
    (void)user;
    int flags = S_ISDIR(entry->status->st_mode) ? AT_REMOVEDIR : 0;
    if (unlinkat(entry->folder_fd, entry->name, flags) < 0 && errno != ENOENT) {
        return cubby_fail_errno(error, "cannot remove %s", entry->name);
    }
    return 0;
}

int tree_empty(int folder_fd, cubby_wait wait, cubby_error *error) {
    static const walk_visitor remover = {S_IRWXU, remove_entry, NULL, remove_entry};
    return walk_tree(folder_fd, &remover, NULL, wait, error);
}

int tree_remove(int parent_fd, const char *name, cubby_wait wait, cubby_error *error) {
    if (!walk_name_is_plain(name)) {
        return cubby_fail(error, CUBBY_INVALID, "\"%s\" is not the name of a folder's entry", name);
    }
    CUBBY_AUTO_CLOSE int fd = openat(parent_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        return errno == ENOENT ? 0 : cubby_fail_errno(error, "cannot remove %s", name);
    }
    if (S_ISDIR(status.st_mode)) {
        CUBBY_TRY(tree_empty(fd, wait, error));
    }
    return remove_entry(NULL, &(walk_entry){parent_fd, name, &status}, error);
}

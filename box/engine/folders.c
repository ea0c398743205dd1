/* A box's files: boxes/ID/{workspace,home,tmp} in the state folder. What is to be removed is first
 * moved to trash/, which is quick and survives a crash. */
#include "box/engine/internal.h"
#include "box/tree/tree.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* A box can take the permissions off its own folders, which would keep it from ever starting. */
static int own_folder_open(const engine *engine, int parent_fd, const char *name, mode_t mode) {
    struct stat status;
    if (fstatat(parent_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        if (mkdirat(parent_fd, name, mode) < 0 && errno != EEXIST) {
            return -1;
        }
        if (strcmp(name, "tmp") != 0) {
            fsync(parent_fd);
        }
        status = (struct stat){.st_mode = S_IFDIR | mode, .st_uid = geteuid()};
    }
    if (S_ISDIR(status.st_mode) && (status.st_mode & S_IRWXU) != S_IRWXU &&
        fchmodat(parent_fd, name, mode, AT_SYMLINK_NOFOLLOW) < 0) {
        return -1;
    }
    CUBBY_AUTO_CLOSE int fd = openat(parent_fd, name, FOLDER_FLAGS);
    if (fd >= 0 && status.st_uid != engine->account.uid &&
        fchown(fd, engine->account.uid, engine->account.gid) < 0) {
        return -1;
    }
    return cubby_fd_move(&fd);
}

int own_path_open(const engine *engine, int parent_fd, const char *path, int *fd,
                  cubby_error *error) {
    size_t size = strcspn(path, "/");
    CUBBY_AUTO_FREE char *name = strndup(path, size);
    CUBBY_AUTO_CLOSE int first = name ? own_folder_open(engine, parent_fd, name, 0755) : -1;
    if (first < 0) {
        return cubby_fail_errno(error, "cannot open the box's %s folder", path);
    }
    if (path[size] != '\0') {
        return own_path_open(engine, first, path + size + 1, fd, error);
    }
    *fd = cubby_fd_move(&first);
    return 0;
}

int box_folder_open(box *box, const char *name, int *fd, cubby_error *error) {
    const engine *engine = box->engine;
    CUBBY_AUTO_CLOSE int folder = own_folder_open(engine, engine->boxes_fd, box->id, 0700);
    return folder < 0 ? cubby_fail_errno(error, "cannot open the box's folder")
                      : own_path_open(engine, folder, name, fd, error);
}

bool box_folders_make(const box *box) {
    int boxes_fd = box->engine->boxes_fd;
    CUBBY_AUTO_CLOSE int folder =
        mkdirat(boxes_fd, box->id, 0700) == 0 ? openat(boxes_fd, box->id, FOLDER_FLAGS) : -1;
    if (folder >= 0) {
        mkdirat(folder, "workspace", 0755);
        mkdirat(folder, "home", 0755);
    }
    return folder >= 0;
}

void box_folders_sync(const box *box) {
    CUBBY_AUTO_CLOSE int folder = openat(box->engine->boxes_fd, box->id, FOLDER_FLAGS);
    fsync(folder);
    fsync(box->engine->boxes_fd);
}

int box_workspace_open(box *box, int *fd, cubby_error *error) {
    CUBBY_LOCK(&box->change_lock);
    {
        CUBBY_LOCK(&box->engine->lock);
        if (box->deleted) {
            return box_gone(error);
        }
        box->disk.stale = true;
    }
    return box_folder_open(box, "workspace", fd, error);
}

void box_tmp_discard(box *box) {
    engine *engine = box->engine;
    char path[BOX_ID_SIZE + sizeof "/tmp"], name[BOX_ID_SIZE];
    snprintf(path, sizeof path, "%s/tmp", box->id);
    if (unlinkat(engine->boxes_fd, path, AT_REMOVEDIR) == 0 || errno == ENOENT) {
        return;
    }
    cubby_random_hex(name, sizeof name);
    if (fchmodat(engine->boxes_fd, path, 0700, AT_SYMLINK_NOFOLLOW) == 0 &&
        renameat(engine->boxes_fd, path, engine->trash_fd, name) == 0) {
        worker_wake(&engine->janitor, 0);
    }
}

int box_folders_discard(box *box, cubby_error *error) {
    const engine *engine = box->engine;
    if (box->unlisted) {
        return tree_remove(engine->boxes_fd, box->id, cubby_wait_forever(), error);
    }
    if (renameat(engine->boxes_fd, box->id, engine->trash_fd, box->id) < 0 && errno != ENOENT) {
        return cubby_fail_errno(error, "cannot remove the box's files");
    }
    return 0;
}

void trash_empty(engine *engine, cubby_wait wait) {
    cubby_error error;
    int code = tree_empty(engine->trash_fd, wait, &error);
    if (code < 0 && code != CUBBY_CANCELLED && code != CUBBY_TIMED_OUT) {
        cubby_log(CUBBY_LOG_WARNING, "cannot empty the state folder's trash: %s", error.message);
    }
}

/* Takes a state folder. One that has lost a part is refused, since it would pass for a new one and
 * give every chat an empty box. */
#include "box/engine/state.h"

#include "box/engine/internal.h"
#include "sdk/core/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

bool state_is_half_restored(int state_fd) {
    return faccessat(state_fd, STATE_RESTORE_DRAFT, F_OK, 0) == 0 &&
           faccessat(state_fd, STATE_STORE, F_OK, 0) < 0;
}

/* Stops at the first name that could be a box's id. */
static bool holds_a_box(int state_fd, const char *name) {
    int fd = openat(state_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        cubby_fd_clear(&fd);
        return false;
    }
    const struct dirent *entry;
    while ((entry = readdir(folder)) && strlen(entry->d_name) != BOX_ID_SIZE - 1) {
    }
    bool found = entry != NULL;
    closedir(folder);
    return found;
}

static int store_is_lost(const char *path, cubby_error *error) {
    return cubby_fail(error, CUBBY_UNAVAILABLE,
                      "%s/" STATE_STORE ", which says whose each box is, is missing or empty; put "
                      "it back from a backup, or start afresh by moving %s/boxes aside, where the "
                      "files stay in each ID/workspace",
                      path, path);
}

int state_check_whole(int state_fd, const char *path, cubby_error *error) {
    if (state_is_half_restored(state_fd)) {
        return cubby_fail(error, CUBBY_UNAVAILABLE,
                          "a restore into %s has not finished; if it was cut short, run `cubby "
                          "restore` again",
                          path);
    }
    /* In this order, since a new folder's owner may be making the store and then a box. */
    bool has_folders = holds_a_box(state_fd, "boxes");
    struct stat status;
    bool has_store =
        fstatat(state_fd, STATE_STORE, &status, 0) == 0 ? status.st_size > 0 : errno != ENOENT;
    return has_folders && !has_store ? store_is_lost(path, error) : 0;
}

static int folder_lock(engine *engine, const char *path, const char *real, cubby_error *error) {
    if (strncmp(real, "/usr/", strlen("/usr/")) == 0) {
        return cubby_fail(error, CUBBY_INVALID,
                          "the state folder %s is under /usr, which every box can read; choose "
                          "another --state",
                          path);
    }
    CUBBY_TRY(state_check_whole(engine->state_fd, path, error));
    if (flock(engine->state_fd, LOCK_EX | LOCK_NB) < 0) {
        return errno == EWOULDBLOCK
                   ? cubby_fail(
                         error, CUBBY_BUSY,
                         "another process owns the state folder %s: `cubby serve`, `cubby bot`, or "
                         "cubby-boxes, which ends with the last `cubby chat`, `box` or `mcp` on it",
                         path)
                   : cubby_fail_errno(error, "cannot lock the state folder %s", path);
    }
    return 0;
}

static int store_take(engine *engine, const char *real, cubby_error *error) {
    bool has_folders = holds_a_box(engine->state_fd, "boxes");
    CUBBY_TRY(store_open(real, &engine->store, error));
    CUBBY_TRY(store_count(engine->store, false, &engine->box_count, error));
    if (has_folders && engine->box_count == 0) {
        return store_is_lost(real, error);
    }
    int64_t lost = 0;
    /* A crash in the deletion of the last box leaves its record, and its files in the trash. */
    if (!has_folders && !holds_a_box(engine->state_fd, "trash")) {
        CUBBY_TRY(store_count(engine->store, true, &lost, error));
    }
    return lost == 0 ? 0
                     : cubby_fail(error, CUBBY_UNAVAILABLE,
                                  "%s/boxes is missing or empty, and should hold the files of %lld "
                                  "boxes; mount it or put it back, or start afresh by moving "
                                  "%s/" STATE_STORE " aside",
                                  real, (long long)lost, real);
}

int state_take(engine *engine, cubby_error *error) {
    const char *path = engine->settings.state_dir;
    CUBBY_AUTO_CLOSE int folder = -1;
    CUBBY_TRY(folder_open_made(AT_FDCWD, path, 0700, &folder, error));
    engine->state_fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CUBBY_AUTO_FREE char *real = realpath(path, NULL);
    if (engine->state_fd < 0 || !real) {
        return cubby_fail_errno(error, "cannot open the state folder %s", path);
    }
    CUBBY_TRY(folder_lock(engine, path, real, error));
    CUBBY_TRY(store_take(engine, real, error));
    CUBBY_TRY(folder_open_made(engine->state_fd, "boxes", 0700, &engine->boxes_fd, error));
    return folder_open_made(engine->state_fd, "trash", 0700, &engine->trash_fd, error);
}

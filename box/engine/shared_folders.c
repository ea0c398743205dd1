/* The operator's read-only folders in a box. They are kept as paths and opened for each start, so
 * a stopped box holds no descriptor, and a folder that was replaced shows as it is now. */
#include "box/engine/internal.h"

#include <cubby/log.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define IDLE_PATIENCE_MS 1000
#define IDLE_STEP_MS 20
#define RESTARTED "the box was restarted, since its skills or shared folders changed"
#define SHARED_ROOT 0

static const char *const roots[] = {[SHARED_ROOT] = SHARED_FOLDER_ROOT, SKILL_FOLDER_ROOT};

/* Its index in `roots`, or -1. */
static int root_of(const char *path) {
    for (size_t i = 0; i < CUBBY_COUNT(roots); i++) {
        size_t size = strlen(roots[i]);
        if (strncmp(path, roots[i], size) == 0 && path[size] == '/' &&
            !strchr(path + size + 1, '/') && strlen(path + size + 1) <= NAME_MAX) {
            return (int)i;
        }
    }
    return -1;
}

/* Gives {PATH: {source, device, inode}}, with zeros for a source that is missing. */
static int folders_identify(const cubby_value *folders, cubby_value *found, cubby_error *error) {
    if (!cubby_value_is(folders, CUBBY_ARRAY) || cubby_count(folders) > MAX_BOX_FOLDERS) {
        return cubby_fail(error, CUBBY_INVALID, "\"folders\" must be a list of at most %d",
                          MAX_BOX_FOLDERS);
    }
    for (size_t i = 0; i < cubby_count(folders); i++) {
        const char *source = cubby_get_string(cubby_at(folders, i), "source", "");
        const char *path = cubby_get_string(cubby_at(folders, i), "path", "");
        CUBBY_TRY(mounts_check(&(box_mount){-1, path}, 1, error));
        if (source[0] != '/' || root_of(path) < 0 || cubby_get(found, path)) {
            return cubby_fail(error, CUBBY_INVALID,
                              "cannot show \"%s\" at %s: give an absolute source, and a path of "
                              "its own right below " SHARED_FOLDER_ROOT " or " SKILL_FOLDER_ROOT,
                              source, path);
        }
        struct stat status;
        if (stat(source, &status) < 0) {
            status = (struct stat){0};
        }
        cubby_object_set_take(found, path,
                              CUBBY_OBJECT_OF({"source", cubby_string(source)},
                                              {"device", cubby_int((int64_t)status.st_dev)},
                                              {"inode", cubby_int((int64_t)status.st_ino)}));
    }
    return 0;
}

static bool is_stale_locked(const box *box, const char *path) {
    return box->phase == BOX_WARM && !cubby_value_equals(cubby_get(box->folders, path),
                                                         cubby_get(box->started_folders, path));
}

/* How much it matters that a running box has other folders than it should. */
typedef enum staleness {
    STALE_HARMLESS, /* Only in skills that nobody has asked for. */
    STALE_SHARED,
    STALE_NEEDED,
    STALE_WITHDRAWN, /* It has a shared folder that it may no longer have. */
} staleness;

static staleness staleness_locked(const box *box, const cubby_value *wanted) {
    staleness worst = STALE_HARMLESS;
    for (size_t i = 0; i < cubby_count(box->started_folders); i++) {
        const char *path = cubby_key_at(box->started_folders, i).data;
        if (root_of(path) == SHARED_ROOT && !cubby_get(box->folders, path)) {
            return STALE_WITHDRAWN;
        }
    }
    for (size_t i = 0; i < cubby_count(wanted); i++) {
        const char *path = cubby_get_string(cubby_at(wanted, i), "path", "");
        if (!is_stale_locked(box, path)) {
            continue;
        }
        if (cubby_get_bool(cubby_at(wanted, i), "needed", false)) {
            return STALE_NEEDED;
        }
        worst = root_of(path) == SHARED_ROOT ? STALE_SHARED : worst;
    }
    return worst;
}

/* Gives 1 if the box is now doomed. A box is also busy for a moment when an agent looks around. */
static int doom_if_stale(box *box, const cubby_value *wanted, cubby_wait wait, cubby_error *error) {
    engine *engine = box->engine;
    int64_t until_ms = cubby_now_ms() + IDLE_PATIENCE_MS;
    CUBBY_LOCK(&engine->lock);
    staleness found;
    while (box->phase == BOX_STARTING || ((found = staleness_locked(box, wanted)) == STALE_NEEDED &&
                                          !box_is_idle_locked(box) && cubby_now_ms() < until_ms)) {
        CUBBY_TRY(cubby_wait_check(wait, "the box", error));
        cubby_wait_cond(cubby_wait_within(wait, IDLE_STEP_MS), &engine->changed, &engine->lock, "",
                        NULL);
    }
    if (found == STALE_HARMLESS) {
        return 0;
    }
    if (found == STALE_WITHDRAWN || box_is_idle_locked(box)) {
        box_doom_locked(box, RESTARTED);
        box_news_add_locked(box, RESTARTED);
        return 1;
    }
    if (found == STALE_NEEDED) {
        return cubby_fail(error, CUBBY_BUSY, "a command is running in the box");
    }
    box_news_add_locked(box,
                        "a folder in " SHARED_FOLDER_ROOT " was replaced, and this box has the "
                        "old one until its running commands have ended");
    return 0;
}

int box_set_folders(box *box, const cubby_value *folders, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *found = cubby_object();
    CUBBY_TRY(folders_identify(folders, found, error));
    CUBBY_TRY(box_folders_keep(box, cubby_count(found) > 0 ? found : NULL, error));
    int doomed = doom_if_stale(box, folders, wait, error);
    return doomed > 0 ? box_settle(box, wait, error) : doomed;
}

void opened_folders_clear(opened_folders *opened) {
    while (opened->count > 0) {
        cubby_fd_clear(&opened->mounts[--opened->count].fd);
    }
    cubby_value_clear(&opened->list);
}

/* Each root is a file system of its own, so no mount point is left in an image's layer. */
void opened_folders_fill(box *box, opened_folders *opened) {
    pthread_mutex_lock(&box->engine->lock);
    opened->list = cubby_value_ref(box->started_folders);
    pthread_mutex_unlock(&box->engine->lock);
    shared_folder_terms terms = {box->engine->settings.state_dir};
    bool has_root[CUBBY_COUNT(roots)] = {0};
    for (size_t i = 0; i < cubby_count(opened->list); i++) {
        box_mount mount = {-1, cubby_key_at(opened->list, i).data};
        const char *source = cubby_get_string(cubby_at(opened->list, i), "source", "");
        cubby_error error;
        if (shared_folder_open(source, &terms, &mount.fd, &error) < 0) {
            cubby_log(CUBBY_LOG_WARNING, "box %s starts without %s: %s", box->id, mount.path,
                      error.message);
            continue;
        }
        opened->mounts[opened->count++] = mount;
        has_root[root_of(mount.path)] = true;
    }
    for (size_t i = 0; i < CUBBY_COUNT(roots); i++) {
        if (has_root[i]) {
            opened->mounts[opened->count++] = (box_mount){-1, roots[i]};
        }
    }
}

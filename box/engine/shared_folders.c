/* The operator's read-only folders in a box. They are kept as paths and opened for each start, so
 * a stopped box holds no descriptor, and a folder that was replaced shows as it is now. */
#include "box/engine/internal.h"

#include <cubby/log.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

static const char *const roots[] = {SHARED_FOLDER_ROOT, SKILL_FOLDER_ROOT};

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

static bool has_stale_folders(box *box) {
    CUBBY_LOCK(&box->engine->lock);
    return (box->phase == BOX_STARTING || box->phase == BOX_WARM) &&
           !cubby_value_equals(box->folders, box->started_folders);
}

int box_set_folders(box *box, const cubby_value *folders, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *found = cubby_object();
    CUBBY_TRY(folders_identify(folders, found, error));
    CUBBY_TRY(box_folders_keep(box, cubby_count(found) > 0 ? found : NULL, error));
    return has_stale_folders(box)
               ? box_stop_because(
                     box, "the box was restarted, since its skills or shared folders changed", wait,
                     error)
               : 0;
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

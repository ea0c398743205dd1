/* Adds and replaces the packages installed for the local host. */
#include "tools/package/installed.h"

#include "sdk/core/file.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

/* No plugin's name starts with a dot. */
#define STAGING ".staging"

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int remove_staging(const char *folder, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *path = cubby_string_printf("%s/" STAGING, folder);
    if (nftw(cubby_as_text(path).data, remove_one, 16, FTW_DEPTH | FTW_PHYS) != 0 &&
        errno != ENOENT) {
        return cubby_fail_errno(error, "cannot remove %s", cubby_as_text(path).data);
    }
    return 0;
}

static int check_author(const char *folder, const cubby_value *manifest, cubby_error *error) {
    const char *name = cubby_get_string(manifest, "name", "");
    const char *author = cubby_get_string(manifest, "author", "");
    CUBBY_AUTO_VALUE cubby_value *path =
        cubby_string_printf("%s/%s/" PACKAGE_MANIFEST_PATH, folder, name);
    CUBBY_AUTO_VALUE cubby_value *old = NULL;
    int status = file_read_json(cubby_as_text(path).data, &old, NULL);
    if (status == 0 && cubby_text_equals(cubby_get_text(old, "author"), author)) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *place = cubby_string_printf("%s/%s", folder, name);
    if (access(cubby_as_text(place).data, F_OK) != 0) {
        return 0;
    }
    return cubby_fail(error, CUBBY_EXISTS, "%s is not a plugin by %s: remove that folder first",
                      cubby_as_text(place).data, author);
}

static int stage(int folder_fd, const cubby_value *files, cubby_error *error) {
    for (size_t i = 0; i < cubby_count(files); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, STAGING "/%s", cubby_key_at(files, i).data);
        char *slash = strrchr(path, '/');
        *slash = '\0';
        CUBBY_AUTO_CLOSE int parent_fd = -1;
        CUBBY_TRY(folder_open_made(folder_fd, path, 0755, &parent_fd, error));
        CUBBY_TRY(
            file_replace(parent_fd, slash + 1, cubby_as_text(cubby_at(files, i)), 0644, error));
    }
    return 0;
}

static int publish(int folder_fd, const char *name, cubby_error *error) {
    unsigned flags = faccessat(folder_fd, name, F_OK, 0) == 0 ? RENAME_EXCHANGE : 0;
    if (renameat2(folder_fd, STAGING, folder_fd, name, flags) != 0 || fsync(folder_fd) != 0) {
        return cubby_fail_errno(error, "cannot put %s in place", name);
    }
    return 0;
}

int installed_add(const package *opened, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer folder = cubby_buffer_init(PATH_MAX);
    CUBBY_TRY(plugin_folder(&folder, error));
    CUBBY_AUTO_CLOSE int folder_fd = -1;
    CUBBY_TRY(folder_open_made(AT_FDCWD, folder.data, 0755, &folder_fd, error));
    if (flock(folder_fd, LOCK_EX) != 0) {
        return cubby_fail_errno(error, "cannot lock %s", folder.data);
    }
    CUBBY_TRY(check_author(folder.data, opened->manifest, error));
    CUBBY_TRY(remove_staging(folder.data, error));
    int status = stage(folder_fd, opened->files, error);
    if (status == 0) {
        status = publish(folder_fd, cubby_get_string(opened->manifest, "name", ""), error);
    }
    remove_staging(folder.data, NULL); /* What stays, the next install removes. */
    return status;
}

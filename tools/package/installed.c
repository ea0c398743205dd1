/* Finds the packages installed for the local host. */
#include "tools/package/installed.h"

#include <string.h>

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

int installed_folder(cubby_buffer *path, cubby_error *error) {
    if (variable("CUBBY_PLUGINS") != NULL) {
        cubby_buffer_append_string(path, variable("CUBBY_PLUGINS"));
    } else if (variable("XDG_DATA_HOME") != NULL) {
        cubby_buffer_printf(path, "%s/cubby/plugins", variable("XDG_DATA_HOME"));
    } else if (variable("HOME") != NULL) {
        cubby_buffer_printf(path, "%s/.local/share/cubby/plugins", variable("HOME"));
    } else {
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "no folder for installed plugins: set CUBBY_PLUGINS or HOME");
    }
    return cubby_buffer_check(path, "the folder of installed plugins", error);
}

int installed_find(const char *name, cubby_buffer *path, cubby_error *error) {
    size_t start = path->size;
    CUBBY_TRY(installed_folder(path, error));
    int folder_size = (int)(path->size - start);
    cubby_buffer_printf(path, "/%s/lib/plugin.so", name);
    CUBBY_TRY(cubby_buffer_check(path, "the plugin's path", error));
    if (name[0] == '.' || strchr(name, '/') != NULL || access(path->data + start, F_OK) != 0) {
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "no plugin named %s is installed in %.*s: add it with `cubby install "
                          "FILE.lbpkg`, or give the path of its .so",
                          name, folder_size, path->data + start);
    }
    return 0;
}

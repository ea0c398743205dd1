/* Joins text only: links and ".." are for the box to resolve. */
#include "box/engine/engine.h"

#include "box/engine/plan.h"

#include <string.h>

cubby_value *box_path_absolute(const char *directory, const char *path) {
    if (*path == '/') {
        return cubby_string(path);
    }
    if (*path == '~' && (path[1] == '/' || path[1] == '\0')) {
        return cubby_string_printf(BOX_HOME "%s", path + 1);
    }
    directory = directory ? directory : BOX_WORKSPACE;
    while (*path == '.' && (path[1] == '/' || path[1] == '\0')) {
        path += 1 + strspn(path + 1, "/");
    }
    bool joined = *path && !cubby_text_ends_with(cubby_text_of(directory), "/");
    return cubby_string_printf("%s%s%s", directory, joined ? "/" : "", path);
}

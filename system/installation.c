/* The program is PREFIX/bin/NAME. */
#include "system/installation.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

int installation_path(const char *relative, cubby_buffer *out, cubby_error *error) {
    char path[PATH_MAX];
    if (realpath("/proc/self/exe", path) == NULL) {
        return cubby_fail_errno(error, "cannot find where cubby is installed");
    }
    for (int up = 0; up < 2; up++) {
        char *slash = strrchr(path, '/');
        *(slash == NULL ? path : slash) = '\0';
    }
    cubby_buffer_printf(out, "%s/%s", path, relative);
    return cubby_buffer_check(out, "the path", error);
}

/* The paths that hosts export from. */
#include <cubby/host.h>

#include <string.h>

#define MAX_EXPORT_NAME_BYTES 240

const char *cubby_export_path_fault(const char *path) {
    if (*path != '/') {
        return "is not absolute";
    }
    if (strchr(path, '\\')) {
        return "holds a backslash; rename the file";
    }
    for (const char *part = path; *part++ == '/'; part += strcspn(part, "/")) {
        size_t size = strcspn(part, "/");
        if (size <= 2 && strspn(part, ".") == size) {
            return "has an empty, \".\" or \"..\" part";
        }
        if (size > MAX_EXPORT_NAME_BYTES) {
            return "has a name of over 240 bytes; rename it";
        }
    }
    return NULL;
}

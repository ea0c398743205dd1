/* The version of a file, and the files that it names. */
#include "tools/model/shape.h"

#include <string.h>

int shape_check_version(const cubby_value *document, cubby_error *error) {
    int64_t version = cubby_get_int(document, "version", 0);
    if (version > 1) {
        return cubby_fail(error, CUBBY_INVALID,
                          "it has version %lld, and this Cubby reads version 1; upgrade Cubby",
                          (long long)version);
    }
    return version == 1
               ? 0
               : cubby_fail(error, CUBBY_INVALID, "expected an object with \"version\": 1");
}

cubby_value *shape_path_beside(const char *file, const char *name) {
    const char *slash = strrchr(file, '/');
    if (*name == '/') {
        return cubby_string(name);
    }
    return slash ? cubby_string_printf("%.*s/%s", (int)(slash - file), file, name)
                 : cubby_string_printf("./%s", name);
}

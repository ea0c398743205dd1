/* The files that a scenario or a script names. */
#include "tools/model/shape.h"

#include <string.h>

cubby_value *shape_path_beside(const char *file, const char *name) {
    const char *slash = strrchr(file, '/');
    if (*name == '/') {
        return cubby_string(name);
    }
    return slash ? cubby_string_printf("%.*s/%s", (int)(slash - file), file, name)
                 : cubby_string_printf("./%s", name);
}

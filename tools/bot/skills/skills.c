/* TEAM-SLOT skills */
#include "tools/bot/skills/skills.h"

int skills_add_folder(host_extensions *extensions, const char *path, cubby_error *error) {
    (void)extensions, (void)path;
    return cubby_fail(error, CUBBY_UNAVAILABLE, "not built");
}

/* Paths in a box, as people and models type them. Pure, for any thread. */
#ifndef BOX_ENGINE_PATH_H
#define BOX_ENGINE_PATH_H

#include <cubby/value.h>

/* `path` as an absolute string. A first part of `~` is the box's home folder, and any other
 * relative path starts at `directory`, or at the workspace if that is NULL. */
cubby_value *box_path_absolute(const char *directory, const char *path);

#endif

/* What scenarios and scripts share, as files that a person wrote. Pure. */
#ifndef TOOLS_MODEL_SHAPE_H
#define TOOLS_MODEL_SHAPE_H

#include "sdk/core/fields.h"

#define SHAPE_VERSION 1
#define SHAPE_COUNT FIELD_INT, .maximum = INT32_MAX

/* The path of `name`, which is relative to the folder that `file` is in. */
cubby_value *shape_path_beside(const char *file, const char *name);

#endif

/* What scenarios and scripts share, as files that a person wrote. Pure. */
#ifndef TOOLS_MODEL_SHAPE_H
#define TOOLS_MODEL_SHAPE_H

#include "sdk/core/fields.h"

#define SHAPE_COUNT FIELD_INT, .maximum = INT32_MAX

/* Wants `version` to be 1. Call it first: a newer file is refused as that, not for its keys. */
int shape_check_version(const cubby_value *document, cubby_error *error);

/* The path of `name`, which is relative to the folder that `file` is in. */
cubby_value *shape_path_beside(const char *file, const char *name);

#endif

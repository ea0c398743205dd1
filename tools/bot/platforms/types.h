/* The chat networks that `cubby bot` speaks. */
#ifndef TOOLS_BOT_PLATFORMS_TYPES_H
#define TOOLS_BOT_PLATFORMS_TYPES_H

#include "tools/bot/platform_type.h"

extern const platform_type *const platform_types[]; /* NULL ends it. */

/* In any letter case. NULL if there is none. */
const platform_type *platform_type_named(const char *name);

#endif

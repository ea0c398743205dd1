/* The chat networks that `cubby bot` speaks. */
#ifndef TOOLS_BOT_PLATFORMS_TYPES_H
#define TOOLS_BOT_PLATFORMS_TYPES_H

#include "tools/bot/platform_type.h"

extern const platform_type *const platform_types[]; /* NULL ends it. */

#endif

/* Matrix, by its client-server API. Rooms with end-to-end encryption cannot be read. */
#ifndef TOOLS_BOT_PLATFORMS_MATRIX_MATRIX_H
#define TOOLS_BOT_PLATFORMS_MATRIX_MATRIX_H

#include "tools/bot/platform_type.h"

extern const platform_type matrix_type;

#endif

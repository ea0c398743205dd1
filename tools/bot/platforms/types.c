/* The one place that names each network. */
#include "tools/bot/platforms/types.h"

const platform_type *const platform_types[] = {
    NULL,
};

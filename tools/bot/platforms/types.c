/* The one place that names each network. */
#include "tools/bot/platforms/types.h"

#include "tools/bot/platforms/matrix/matrix.h"
#include "tools/bot/platforms/onebot/onebot.h"
#include "tools/bot/platforms/telegram/telegram.h"

#include <strings.h>

const platform_type *const platform_types[] = {
    &matrix_type,
    &telegram_type,
    &onebot_type,
    NULL,
};

const platform_type *platform_type_named(const char *name) {
    const platform_type *const *type = platform_types;
    while (*type && strcasecmp((*type)->name, name) != 0) {
        type++;
    }
    return *type;
}

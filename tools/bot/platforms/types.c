/* The one place that names each network. */
#include "tools/bot/platforms/types.h"

#include "tools/bot/platforms/matrix/matrix.h"
#include "tools/bot/platforms/onebot/onebot.h"
#include "tools/bot/platforms/telegram/telegram.h"

const platform_type *const platform_types[] = {
    &matrix_type,
    &telegram_type,
    &onebot_type,
    NULL,
};

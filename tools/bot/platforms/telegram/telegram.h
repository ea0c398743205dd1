/* Telegram, by its Bot API. */
#ifndef TOOLS_BOT_PLATFORMS_TELEGRAM_TELEGRAM_H
#define TOOLS_BOT_PLATFORMS_TELEGRAM_TELEGRAM_H

#include "tools/bot/platform_type.h"

extern const platform_type telegram_type;

#endif

/* QQ, through OneBot 11 as NapCat speaks it. */
#ifndef TOOLS_BOT_PLATFORMS_ONEBOT_ONEBOT_H
#define TOOLS_BOT_PLATFORMS_ONEBOT_ONEBOT_H

#include "tools/bot/platform_type.h"

extern const platform_type onebot_type;

#endif

/* TEAM-SLOT mcp */
#include "tools/cli/bot/config_parts.h"

void config_read_mcp(bot_config *self, const cubby_value *root) {
    (void)self, (void)root;
}

/* TEAM-SLOT scope */
#include "tools/cli/bot/config_parts.h"

void config_read_scopes(bot_config *self, const cubby_value *root) {
    (void)self, (void)root;
}

/* TEAM-SLOT schedules */
#include "tools/cli/bot/config_parts.h"

void config_read_schedules(bot_config *self, const cubby_value *root) {
    (void)self, (void)root;
}

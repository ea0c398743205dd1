/* Who has used how much. */
#ifndef TOOLS_BOT_USAGE_REPORT_H
#define TOOLS_BOT_USAGE_REPORT_H

#include "tools/host/store/token_use.h"

/* Gives {people, chats, total, other_boxes}, as docs/bot-usage.md describes them. `boxes` is what
 * the client's `list` gives, and a box may have a `label`. `chats` is NULL for a state folder that
 * has no chat database. Blocks. */
int usage_report(database *chats, const cubby_value *boxes, use_period period, cubby_value **report,
                 cubby_error *error);

#endif

/* The talk that led to a woken turn. "Send this report" means nothing once a new conversation or a
 * summary has taken that talk out of the model's sight. */
#ifndef TOOLS_HOST_TURN_ORIGIN_H
#define TOOLS_HOST_TURN_ORIGIN_H

#include "tools/host/extension.h"

/* Adds quotations of it, unless it is among the conversation's last messages. They are only of the
 * asker's own words and the answers to them, so that forgetting another member leaves no copy. */
void origin_add(host_turn *turn, const cubby_value *woken, cubby_value *pieces);

#endif

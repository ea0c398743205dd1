/* The box that a session stands on. Any thread; the calls block. */
#ifndef BOX_DOORS_LANGBOT_LEASE_BOX_H
#define BOX_DOORS_LANGBOT_LEASE_BOX_H

#include "box/doors/langbot/leases.h"

/* Sets the session's `box`. One that an earlier session left takes the new settings. `network` is
 * the policy that LangBot's `on` stands for. */
int session_box_open(session *one, engine *boxes, const cubby_value *network, cubby_wait wait,
                     cubby_error *error);

/* Whether it has been deleted, or given to another chat. */
bool session_box_is_gone(const session *one);

#endif

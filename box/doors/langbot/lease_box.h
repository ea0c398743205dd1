/* The box that a lease stands on. Any thread; the calls block. */
#ifndef BOX_DOORS_LANGBOT_LEASE_BOX_H
#define BOX_DOORS_LANGBOT_LEASE_BOX_H

#include "box/doors/langbot/leases.h"

/* Sets the lease's `box`. One that an earlier lease left takes the new settings. `network` is
 * the policy that LangBot's `on` stands for. */
int lease_box_open(lease *one, engine *boxes, const cubby_value *network, cubby_wait wait,
                   cubby_error *error);

/* Whether it has been deleted, or given to another chat. */
bool lease_box_is_gone(const lease *one);

#endif

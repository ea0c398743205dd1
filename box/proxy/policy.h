/* Deciding whether a box may go somewhere. Pure. A refusal is CUBBY_DENIED, and says what was
 * blocked and which setting allows it. */
#ifndef BOX_PROXY_POLICY_H
#define BOX_PROXY_POLICY_H

#include "box/proxy/address.h"
#include "box/proxy/proxy.h"

/* Before the name is resolved, so that a refused name is not even sent to a DNS server. */
int policy_allows_name(const cubby_value *policy, const endpoint *place, cubby_error *error);

/* For one address that the name resolved to. `is_own` says that it is this machine's. */
int policy_allows_address(const cubby_value *policy, const proxy_settings *settings,
                          const endpoint *place, const ip_address *address, bool is_own,
                          cubby_error *error);

#endif

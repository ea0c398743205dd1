/* Connecting to where a box wants to go: the name is resolved once, each address is checked, and
 * the connection goes to an address that passed, through the upstream proxy if there is one. */
#ifndef BOX_PROXY_DIAL_H
#define BOX_PROXY_DIAL_H

#include "box/proxy/channel.h"
#include "box/proxy/proxy.h"

/* Opens `server`, and says in `reached` which address it went to. Blocks; the resolver's own
 * timeout bounds the look-up. */
int dial(const proxy_settings *settings, const cubby_value *policy, const endpoint *place,
         cubby_wait wait, channel *server, ip_address *reached, cubby_error *error);

#endif

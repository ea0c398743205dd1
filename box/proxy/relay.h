/* Moving bytes both ways between a box and a server, in constant memory. */
#ifndef BOX_PROXY_RELAY_H
#define BOX_PROXY_RELAY_H

#include "box/proxy/channel.h"

/* With a `request`, sends it with `added` headers and passes back one answer; whatever else the
 * box sends is dropped, unless the answer opens a websocket. Without one, it is a plain tunnel.
 * Blocks until the server ends or ten minutes pass in silence. It fails only while the box has
 * been sent nothing, so that the caller can still explain. */
int relay(channel *client, channel *server, message *request, const cubby_value *added,
          cubby_cancel *cancel, cubby_error *error);

#endif

/* A warm box's loopback, from outside. Any thread; CUBBY_NOT_FOUND if the box is not warm. */
#ifndef BOX_ENGINE_PORTS_H
#define BOX_ENGINE_PORTS_H

#include "box/engine/engine.h"

/* A socket that listens on 127.0.0.1 inside the box. */
int box_port_listen(box *box, uint16_t port, cubby_wait wait, int *fd, cubby_error *error);

/* A non-blocking socket connected to 127.0.0.1 inside the box. */
int box_port_connect(box *box, uint16_t port, cubby_wait wait, int *fd, cubby_error *error);

/* Up to 64 TCP ports on which something listens, in order; none if the box is not warm. It is
 * cheap while the box has no TCP socket. */
cubby_value *box_ports_listening(box *box);

/* Whether every thread is asleep, with no timer that could wake it within `for_ms`, so that none
 * is about to open a port. */
bool box_is_asleep(box *box, int for_ms);

/* How long its processes have been ready to run with no core free for them, in all. 0 where the
 * kernel does not count that. */
int64_t box_starved_ms(box *box);

#endif

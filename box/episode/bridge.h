/* Joins two warm boxes at one port: whoever connects to it in one reaches it in the other. */
#ifndef BOX_EPISODE_BRIDGE_H
#define BOX_EPISODE_BRIDGE_H

#include "box/engine/engine.h"

typedef struct bridge bridge;

/* The boxes are borrowed until it is closed. */
int bridge_open(box *from, box *to, uint16_t port, cubby_wait wait, bridge **opened,
                cubby_error *error);

/* Cuts its connections, and waits for their threads. */
#define AUTO_BRIDGE CUBBY_CLEANUP(bridge_clear)
void bridge_clear(bridge **slot);

#endif

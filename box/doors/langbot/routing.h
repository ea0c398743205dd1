/* LangBot's actions among replicas. A lease lives with its box, so an action on one goes to the
 * box's replica, and an action on all of them goes to every replica that is up. */
#ifndef BOX_DOORS_LANGBOT_ROUTING_H
#define BOX_DOORS_LANGBOT_ROUTING_H

#include "box/cluster/mirror.h"
#include "box/doors/langbot/actions.h"

/* One control connection. */
typedef struct routing {
    langbot *door;
    mirror *others; /* NULL if every action is served here. */
} routing;

/* An rpc_handler, given a routing. */
int routing_serve(void *user, rpc_request *request, cubby_value **reply, cubby_error *error);

#endif

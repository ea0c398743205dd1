/* For a door of a service with replicas: having another replica answer a request. The request goes
 * with the client's own token, and is marked so that it goes no further. For the handler's thread;
 * the calls block. */
#ifndef BOX_SERVICE_FORWARD_H
#define BOX_SERVICE_FORWARD_H

#include "box/cluster/mirror.h"
#include "box/service/door.h"

/* Has the target's replica answer, HTTP or websocket, unless that is this one. */
int door_forward(door_request *request, const cluster_target *target, cubby_error *error);

/* The same for a replica that the door has found by itself. */
int door_forward_to(door_request *request, replica *other, cubby_error *error);

/* Gets `path` from a replica (NULL is this one) as the client would, and parses the JSON. A 404 is
 * CUBBY_NOT_FOUND. */
int door_fetch(door_request *request, replica *other, const char *path, const char *query,
               cubby_value **body, cubby_error *error);

/* For a door that speaks RPC: a mirror that shows the named headers (lower-case, ending in NULL).
 * It is NULL if every call is to be served here. */
int door_mirror(door_request *request, const char *const *header_names, bool carry_codes,
                mirror **made, cubby_error *error);

#endif

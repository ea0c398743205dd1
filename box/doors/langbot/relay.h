/* A websocket joined to a managed process: a message in is a line on its stdin, and each line of
 * its stdout is a message out. */
#ifndef BOX_DOORS_LANGBOT_RELAY_H
#define BOX_DOORS_LANGBOT_RELAY_H

#include "box/doors/langbot/managed.h"
#include "box/service/door.h"

/* Upgrades the request, and blocks until the client leaves, the process ends or the service
 * drains. */
int relay_serve(managed *one, door_request *request, cubby_error *error);

#endif

/* A websocket request on a connection that has already served HTTP, as pooling clients and
 * reverse proxies send. */
#ifndef BOX_SERVICE_LATE_UPGRADE_H
#define BOX_SERVICE_LATE_UPGRADE_H

#include "box/service/connections.h"
#include "box/service/service.h"

/* Serves the request whose head was read from `client_fd`. Blocks for as long as it lasts. */
void late_upgrade_serve(service *served, connection *from, int client_fd, const cubby_value *head);

#endif

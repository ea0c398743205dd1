/* Handing a websocket request to another socket, and relaying all that follows it. Blocks. */
#ifndef BOX_SERVICE_TUNNEL_H
#define BOX_SERVICE_TUNNEL_H

#include <cubby/value.h>
#include <cubby/wait.h>

/* Writes a head, in the form that door_head() gives, as a request. */
int tunnel_write_head(int fd, const cubby_value *head, cubby_wait wait, cubby_error *error);

/* Relays both ways in constant memory, until the far side ends or `stop`, which may be NULL, is
 * set. */
void tunnel_run(int client_fd, int far_fd, cubby_cancel *stop);

#endif

/* Two ends of a real websocket in one process, each on an I/O thread of its own. */
#ifndef TESTS_UNIT_SUPPORT_SOCKET_PAIR_H
#define TESTS_UNIT_SUPPORT_SOCKET_PAIR_H

#include "sdk/net/websocket.h"

typedef struct socket_pair {
    websocket_loop *client_loop;
    websocket_loop *server_loop;
    websocket *client;
    websocket *server;
    cubby_value *head; /* The client's request, as the server saw it. */
} socket_pair;

/* Listens on `address`, as listener_open() takes it, for just this connection. */
int socket_pair_open(socket_pair *pair, const char *address, const websocket_options *client,
                     const websocket_options *server, cubby_error *error);

/* Also frees the ends that have not been moved out. */
void socket_pair_close(socket_pair *pair);

#endif

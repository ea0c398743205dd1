/* OpenEnv's two websockets, which answer each message with one. They block until the end. */
#ifndef BOX_DOORS_OPENENV_SOCKET_H
#define BOX_DOORS_OPENENV_SOCKET_H

#include "box/doors/openenv/rpc.h"
#include "box/service/door.h"

typedef enum openenv_socket_kind {
    OPENENV_EPISODES, /* /ws */
    OPENENV_TOOLS,    /* /mcp, which is plain JSON-RPC */
} openenv_socket_kind;

int openenv_socket_serve(openenv_socket_kind kind, openenv_caller caller, door_request *request,
                         cubby_cancel *draining, cubby_error *error);

#endif

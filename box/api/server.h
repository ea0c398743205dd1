/* Cubby's own door on an engine: the actions that box/api/client.h lists, as msgpack RPC.
 * Whoever owns a state folder opens one, and so serves later `cubby` commands. Any thread. */
#ifndef BOX_API_SERVER_H
#define BOX_API_SERVER_H

#include "box/cluster/mirror.h"

/* Where `cubby serve` mounts it, with the subprotocol RPC_SUBPROTOCOL. */
#define API_PATH "/cubby/ws"

typedef struct api_server api_server;

/* Starts to listen on a Unix socket in `state_dir`, the engine's, under a new token beside it. If
 * those cannot be made, as on a disk with no free inode, the door opens without them and keeps
 * trying. */
int api_server_open(engine *engine, const char *state_dir, api_server **opened, cubby_error *error);

/* Blocks until no call is in flight and no process that it started runs, or the wait ends; then
 * ends the connections, and every later one at once. An idle client does not hold it up. */
void api_server_drain(api_server *door, cubby_wait wait);

/* Serves on until no client is left or the wait ends, then ends the connections and the processes
 * that they started. Calls to api_server_serve_take() return; make no new one. */
void api_server_close(api_server *door, cubby_wait wait);

/* What a caller gets. All zeros is the operator, on this engine alone. */
typedef struct api_terms {
    const char *only_door;              /* The door whose boxes its token opens. */
    const cubby_value *network_ceiling; /* With `only_door`: the most that those boxes may reach. */
    size_t max_calls;
    mirror *others; /* The way to other replicas' boxes. */
} api_terms;

/* Serves an authorised websocket until it ends, or `stop` (which may be NULL) is set. */
void api_server_serve_take(api_server *door, websocket *socket, const api_terms *terms,
                           cubby_cancel *stop);

#endif

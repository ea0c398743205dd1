/* The server of the actions that box/api/client.h lists, as msgpack RPC.
 * Whoever owns a state folder opens one, and so serves later `cubby` commands. Any thread. */
#ifndef BOX_API_SERVER_H
#define BOX_API_SERVER_H

#include "box/engine/engine.h"
#include "sdk/net/rpc.h"

/* Where `cubby serve` mounts it, with the subprotocol RPC_SUBPROTOCOL. */
#define API_PATH "/cubby/ws"

typedef struct api_server api_server;

/* Starts to listen on a Unix socket in `state_dir`, the engine's, under a new token beside it. If
 * those cannot be made, as on a disk with no free inode, the server opens without them and keeps
 * trying. */
int api_server_open(engine *engine, const char *state_dir, api_server **opened, cubby_error *error);

/* Blocks until no call is in flight and no process that it started runs, or the wait ends; then
 * ends the connections, and every later one at once. An idle client does not hold it up. */
void api_server_drain(api_server *server, cubby_wait wait);

/* Serves on until no client is left or the wait ends, then ends the connections and the processes
 * that they started. Calls to api_server_serve_take() return; make no new one. */
void api_server_close(api_server *server, cubby_wait wait);

/* The way to other replicas' boxes. */
typedef struct api_replicas {
    /* Gives 1 if the box with that id, or else that key, is another's, which has then served the
     * request. A key that nobody has is given to one. */
    int (*forward)(void *user, const char *id, box_key key, rpc_request *request, bool streams,
                   cubby_value **reply, cubby_error *error);

    /* Makes a call on every other, and adds the replies of those that answer to `replies`. */
    int (*gather)(void *user, const char *action, const cubby_value *data, cubby_wait wait,
                  cubby_value *replies, cubby_error *error);
    void *user; /* NULL if there are none. */
} api_replicas;

/* What a caller gets. All zeros is the operator's token, on this engine alone. */
typedef struct api_terms {
    const char *only_door;              /* The door whose boxes its token opens. */
    const cubby_value *network_ceiling; /* With `only_door`: the most that those boxes may reach. */
    size_t max_calls;
    api_replicas others;
    bool is_local; /* In this process or on the owner's socket, so it may name the machine's paths.
                    */
} api_terms;

/* Serves an authorised websocket until it ends, or `stop` (which may be NULL) is set. */
void api_server_serve_take(api_server *server, websocket *socket, const api_terms *terms,
                           cubby_cancel *stop);

#endif

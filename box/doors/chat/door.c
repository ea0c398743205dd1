/* Mounts box/api. The door's own token opens only the boxes of `cubby chat`, and gets no more of
 * the network than --network allows. */
#include "box/doors/chat/door.h"

#include "box/api/server.h"
#include "box/service/forward.h"

typedef struct chat_state {
    api_server *server;
    const service_settings *settings;
} chat_state;

static int open_server(const door_context *context, void **state, cubby_error *error) {
    CUBBY_AUTO_FREE chat_state *self = malloc(sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    self->settings = context->settings;
    CUBBY_TRY(
        api_server_open(context->engine, self->settings->engine.state_dir, &self->server, error));
    *state = CUBBY_MOVE(self);
    return 0;
}

static void drain_server(void *state, cubby_wait wait) {
    api_server_drain(((chat_state *)state)->server, wait);
}

static void close_server(void *state) {
    api_server_close(((chat_state *)state)->server, cubby_wait_for(0));
    free(state);
}

static int forward(void *others, const char *id, box_key key, rpc_request *request, bool streams,
                   cubby_value **reply, cubby_error *error) {
    cluster_target target = {key, id, .may_create = !id};
    return mirror_forward(others, &target, request, streams, reply, error);
}

static int gather(void *others, const char *action, const cubby_value *data, cubby_wait wait,
                  cubby_value *replies, cubby_error *error) {
    return mirror_gather(others, action, data, NULL, wait, replies, error);
}

static int serve_client(void *state, door_request *request, cubby_error *error) {
    const chat_state *self = state;
    api_terms terms = {.max_calls = (size_t)self->settings->max_calls};
    if (!door_is_operator(request)) {
        terms.only_door = chat_door.name;
        terms.network_ceiling = self->settings->network;
    }
    mirror *others = NULL;
    CUBBY_TRY(door_mirror(request, (const char *[]){"authorization", NULL}, true, &others, error));
    terms.others = (api_replicas){forward, gather, others};
    websocket_options options = {.subprotocol = RPC_SUBPROTOCOL,
                                 .max_send_bytes = door_max_reply_bytes(request)};
    websocket *socket = NULL;
    int result = door_upgrade(request, &options, &socket, error);
    if (result == 0) {
        api_server_serve_take(self->server, socket, &terms, door_wait(request).cancel);
    }
    mirror_free(others);
    return result;
}

static const door_route routes[] = {
    {DOOR_WEBSOCKET, API_PATH, serve_client},
    {0},
};

const door chat_door = {
    .name = "chat",
    .routes = routes,
    .open = open_server,
    .close = close_server,
    .drain = drain_server,
};

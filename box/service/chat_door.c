/* Mounts box/native. The door's own token opens only the boxes of `cubby chat`. */
#include "box/service/chat_door.h"

#include "box/native/door.h"

static int open_native(const door_context *context, void **state, cubby_error *error) {
    native_door *opened = NULL;
    CUBBY_TRY(
        native_door_open(context->engine, context->settings->engine.state_dir, &opened, error));
    *state = opened;
    return 0;
}

static void drain_native(void *state, cubby_wait wait) {
    native_door_drain(state, wait);
}

static void close_native(void *state) {
    native_door_close(state, cubby_wait_for(0));
}

static int serve_client(void *state, door_request *request, cubby_error *error) {
    websocket_options options = {.subprotocol = RPC_SUBPROTOCOL,
                                 .max_send_bytes = door_max_reply_bytes(request)};
    websocket *socket = NULL;
    CUBBY_TRY(door_upgrade(request, &options, &socket, error));
    native_door_serve_take(state, socket, door_is_operator(request) ? NULL : chat_door.name,
                           door_wait(request).cancel);
    return 0;
}

static const door_route routes[] = {
    {DOOR_WEBSOCKET, NATIVE_DOOR_PATH, serve_client},
    {0},
};

const door chat_door = {
    .name = "chat",
    .routes = routes,
    .open = open_native,
    .close = close_native,
    .drain = drain_native,
};

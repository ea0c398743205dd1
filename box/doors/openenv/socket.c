/* The messages of /ws, and the life of a websocket's session. */
#include "box/doors/openenv/socket.h"

#include "box/doors/openenv/requests.h"

#include <poll.h>
#include <string.h>

#define MAX_REQUEST_BYTES ((size_t)1 << 20)
#define SEND_MS 60000
#define CLOSE_NORMAL 1000
#define CLOSE_GOING_AWAY 1001

/* A client that is refused hears why in answer to its first request, so it has time to send one. */
#define REFUSAL_MS 10000

static cubby_value *frame_take(const char *type, cubby_value *data) {
    return CUBBY_OBJECT_OF({"type", cubby_string(type)}, {"data", data});
}

static cubby_value *failure(openenv_socket_kind kind, const char *code, const char *message) {
    return kind == OPENENV_TOOLS
               ? json_rpc_failure(NULL, JSON_RPC_SERVER_ERROR, message)
               : frame_take("error", CUBBY_OBJECT_OF({"message", cubby_string(message)},
                                                     {"code", cubby_string(code)}));
}

/* NULL if the client asks to close. */
static cubby_value *episode_answer(const openenv_caller *caller, cubby_text text) {
    cubby_error error;
    CUBBY_AUTO_VALUE cubby_value *message = NULL;
    if (cubby_json_parse(text, &message, &error) < 0) {
        return failure(OPENENV_EPISODES, "INVALID_JSON", error.message);
    }
    const char *type = cubby_get_string(message, "type", "");
    const cubby_value *data = cubby_get(message, "data");
    if (strcmp(type, "close") == 0) {
        return NULL;
    }
    if (strcmp(type, "state") == 0) {
        return frame_take("state", request_state(caller->slot));
    }
    if (strcmp(type, "mcp") == 0) {
        return frame_take("mcp", openenv_rpc(caller, data));
    }
    bool resets = strcmp(type, "reset") == 0;
    if (!resets && strcmp(type, "step") != 0) {
        return failure(OPENENV_EPISODES, "UNKNOWN_TYPE",
                       "a message's type is reset, step, state, mcp or close");
    }
    cubby_value *reply = NULL;
    int code = resets ? request_reset(caller->slot, data, caller->wait, &reply, &error)
                      : request_step(caller->slot, data, 0, caller->wait, &reply, &error);
    return code == 0 ? frame_take("observation", reply)
                     : failure(OPENENV_EPISODES,
                               code == CUBBY_INVALID ? "VALIDATION_ERROR" : "EXECUTION_ERROR",
                               error.message);
}

static int send_take(websocket *socket, cubby_value *reply) {
    CUBBY_AUTO_VALUE cubby_value *taken = reply;
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(cubby_json_write(&text, taken, NULL));
    return websocket_send_take(socket, false, &text, cubby_wait_for(SEND_MS), NULL);
}

static void converse(openenv_socket_kind kind, const openenv_caller *caller, websocket *socket,
                     cubby_cancel *draining) {
    while (!cubby_cancel_is_set(draining) && !cubby_cancel_is_set(caller->wait.cancel)) {
        cubby_error error;
        CUBBY_AUTO_VALUE cubby_value *message = NULL;
        int code = websocket_receive(socket, (cubby_wait){CUBBY_NEVER, draining}, &message, &error);
        if (code < 0 && code != CUBBY_TOO_LARGE) {
            return;
        }
        cubby_value *reply = code < 0 ? failure(kind, "VALIDATION_ERROR", error.message)
                             : kind == OPENENV_TOOLS
                                 ? openenv_rpc_text(caller, cubby_as_text(message))
                                 : episode_answer(caller, cubby_as_text(message));
        if (!reply || send_take(socket, reply) < 0) {
            return;
        }
        slot_tidy(caller->slot);
    }
}

/* NULL, or the code of the error that ends the connection. */
static const char *slot_take(const openenv_caller *caller, const char *id, slot **taken,
                             cubby_error *error) {
    if (environment_check_needs(caller->environment, error) < 0) {
        return "FACTORY_ERROR";
    }
    if (id ? slot_find(caller->table, caller->environment, id, taken, error) < 0
           : slot_open(caller->table, caller->environment, taken, error) < 0) {
        return error->code == CUBBY_BUSY ? "CAPACITY_REACHED" : "SESSION_ERROR";
    }
    if (!slot_set_attached(*taken, true)) {
        cubby_fail(error, CUBBY_BUSY, "the session already has a websocket");
        return "SESSION_ERROR";
    }
    return NULL;
}

typedef struct visit {
    websocket *socket;
    door_request *request;
} visit;

/* Ends the connection, and so its step, once the service has run out of time to drain. */
static void *close_when_late(void *user) {
    const visit *self = user;
    cubby_cancel *ended = websocket_ended(self->socket);
    struct pollfd both[] = {{cubby_cancel_fd(ended), POLLIN},
                            {cubby_cancel_fd(door_wait(self->request).cancel), POLLIN}};
    while (poll(both, CUBBY_COUNT(both), -1) < 0 && errno == EINTR) {
    }
    websocket_close(self->socket, CLOSE_GOING_AWAY, "the service is stopping");
    return NULL;
}

int openenv_socket_serve(openenv_socket_kind kind, openenv_caller caller, door_request *request,
                         cubby_cancel *draining, cubby_error *error) {
    websocket *socket = NULL;
    CUBBY_TRY(door_upgrade(request, &(websocket_options){.max_receive_bytes = MAX_REQUEST_BYTES},
                           &socket, error));
    AUTO_SLOT slot *slot = NULL;
    const char *id = door_query(request, "session_id");
    const char *refusal = slot_take(&caller, id && id[0] ? id : NULL, &slot, error);
    visit watched = {socket, request};
    pthread_t watcher;
    if (refusal) {
        CUBBY_AUTO_VALUE cubby_value *first = NULL;
        send_take(socket, failure(kind, refusal, error->message));
        websocket_receive(socket, (cubby_wait){cubby_now_ms() + REFUSAL_MS, draining}, &first,
                          NULL);
    } else {
        bool watching = pthread_create(&watcher, NULL, close_when_late, &watched) == 0;
        caller.slot = slot;
        caller.wait = (cubby_wait){CUBBY_NEVER, websocket_ended(socket)};
        converse(kind, &caller, socket, draining);
        slot_set_attached(slot, false);
        slot_release(&slot);
        websocket_close(socket, cubby_cancel_is_set(draining) ? CLOSE_GOING_AWAY : CLOSE_NORMAL,
                        "");
        if (watching) {
            pthread_join(watcher, NULL);
        }
    }
    websocket_free(socket);
    return 0;
}

/* A door: one protocol that the service speaks on its port. A door is a constant table of routes,
 * listed in doors.c. The service matches the route, checks the token and runs the handler on a
 * thread of its own, where it may block. */
#ifndef BOX_SERVICE_DOOR_H
#define BOX_SERVICE_DOOR_H

#include "box/engine/engine.h"
#include "box/service/settings.h"
#include "sdk/net/rpc.h"

/* What the service lends a door until it is closed. */
typedef struct door_context {
    engine *engine;
    const service_settings *settings;
    cluster *cluster; /* NULL if the service stands alone. */

    /* Set when the service begins to stop. New requests are refused from then on, and a handler
     * that would last, such as a websocket's or an event stream's, finishes up and returns. */
    cubby_cancel *draining;
} door_context;

typedef struct door_request door_request;

/* Answers one request. If it fails before it has answered or upgraded, the client gets the door's
 * refusal, with the status that fits the code; if later, the connection is cut. */
typedef int door_handler(void *state, door_request *request, cubby_error *error);

/* The method of a route that takes a websocket. */
#define DOOR_WEBSOCKET "WEBSOCKET"

typedef struct door_route {
    const char *method; /* "GET" takes HEAD too. NULL takes any, websockets included. */

    /* "/boxes/{name}/stop": {name} takes one segment, and a last {name...} all that is left,
     * which may be nothing. The first route that fits wins. NULL ends the table. */
    const char *path;

    door_handler *handler;
    bool open; /* Needs no token. */
} door_route;

typedef struct door {
    /* The `door` of its boxes' keys. CUBBY_TOKEN_NAME holds a token for this door alone. */
    const char *name;
    const door_route *routes;

    /* Adds a line to `problems` for each of its settings that is bad. May be NULL. */
    void (*check)(const service_settings *settings, cubby_value *problems);

    /* Each may be NULL. Without `open`, the state is the door_context. Opening must be quick,
     * since it delays the start. `close` comes after the last handler has returned. */
    int (*open)(const door_context *context, void **state, cubby_error *error);
    void (*close)(void *state);

    /* Called once `draining` is set, to see out work that no handler stands for. May be NULL. */
    void (*drain)(void *state, cubby_wait wait);

    /* With replicas, runs before the handler, and may have another replica answer in its place:
     * see forward.h. NULL serves every request where it arrives. */
    door_handler *place;

    /* Appends the token that a request carries. NULL takes that of `Authorization: Bearer`, or the
     * password of `Authorization: Basic`. */
    void (*find_token)(const door_request *request, cubby_buffer *token);

    /* The JSON body of a refusal. NULL is {error: {code, message}}. */
    cubby_value *(*refusal)(int status, const cubby_error *error);

    /* {name: number}, shown in /metrics as cubby_DOOR_NAME. May be NULL. */
    cubby_value *(*metrics)(void *state);
} door;

/* Everything below is for the handler's own thread, until it returns. */

/* {method, path, query, upgrade, headers: {lower-case name: value}}, with nothing decoded. */
const cubby_value *door_head(const door_request *request);

/* A header by its lower-case name; a part that the route's path names; a query parameter. The
 * last two are decoded. NULL if it is absent, or holds a NUL. */
const char *door_header(const door_request *request, const char *name);
const char *door_part(const door_request *request, const char *name);
const char *door_query(const door_request *request, const char *name);

/* Whether the request has a good token, which only an open route needs to ask; and whether it is
 * the operator's. */
bool door_is_authorised(const door_request *request);
bool door_is_operator(const door_request *request);

/* Ends when an HTTP client has left, or the service has run out of time to drain. Its cancel may
 * be the parent of others, and may be used from any thread. */
cubby_wait door_wait(const door_request *request);

/* Fails like cubby_fail, and picks the refusal's status. */
int door_refuse(door_request *request, int status, cubby_error *error, const char *format, ...)
    CUBBY_PRINTF(4, 5);

/* Blocks for the body's next piece, which lasts until the next call and is empty at the end.
 * Whatever is unread when the answer begins is dropped. */
int door_read(door_request *request, cubby_text *piece, cubby_error *error);

/* Appends the whole body, or fails with CUBBY_TOO_LARGE at the buffer's maximum. */
int door_read_all(door_request *request, cubby_buffer *body, cubby_error *error);

/* Parses a JSON body of up to CUBBY_MAX_MESSAGE_BYTES. An empty one gives NULL. */
int door_read_json(door_request *request, cubby_value **value, cubby_error *error);

/* The same, but the body is kept, to be read again or forwarded. */
int door_peek_json(door_request *request, cubby_value **value, cubby_error *error);

/* Reads a multipart/form-data body in flat memory, giving `sink` each piece of each part in turn.
 * An empty part may give no piece. A failure of the sink ends the reading. The sink may run on
 * the connection's thread, while the caller waits. */
typedef int door_form_sink(void *user, const char *field, cubby_text piece, cubby_error *error);
int door_read_form(door_request *request, door_form_sink *sink, void *user, cubby_error *error);

/* Adds a header to the coming HTTP answer or refusal. */
void door_set_header(door_request *request, const char *name, const char *value);

/* Answer with a whole body. `content_type` may be NULL. */
int door_reply(door_request *request, int status, const char *content_type, cubby_text body,
               cubby_error *error);
int door_reply_json(door_request *request, int status, const cubby_value *body, cubby_error *error);

/* Begins an answer whose body follows by door_write and ends when the handler returns. A `size`
 * of -1 is unknown. For HEAD, begin it and write nothing. */
int door_reply_stream(door_request *request, int status, const char *content_type, int64_t size,
                      cubby_error *error);

/* Sends at once, blocking while the client is behind. CUBBY_DISCONNECTED if it has left. */
int door_write(door_request *request, cubby_text bytes, cubby_error *error);

/* Accepts a websocket request. The handler frees the socket before it returns. */
int door_upgrade(door_request *request, const websocket_options *options, websocket **socket,
                 cubby_error *error);

/* Accepts a websocket request, and serves calls on it until it ends or the service has drained. */
int door_serve_rpc(door_request *request, const rpc_options *options, cubby_error *error);

/* Blocks until `ended` is set or the service drains, and says whether it was the latter. */
bool door_await_drain(const door_request *request, cubby_cancel *ended);

/* The largest RPC message that clients take, for a websocket's `max_send_bytes`. */
size_t door_max_reply_bytes(const door_request *request);

/* A time as RFC 3339 writes it, in UTC and to the millisecond; null unless it is above 0. */
cubby_value *door_time(int64_t epoch_ms);

#endif

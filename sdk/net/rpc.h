/* LangBot's action RPC over one websocket, in both directions: msgpack if the websocket agreed on
 * RPC_SUBPROTOCOL, else JSON. Any thread may call; calls block, with deadlines. */
#ifndef SDK_NET_RPC_H
#define SDK_NET_RPC_H

#include "sdk/net/websocket.h"

#define RPC_SUBPROTOCOL "cubby.msgpack.v1"

typedef struct rpc rpc;
typedef struct rpc_request rpc_request;
typedef struct cubby_call rpc_call; /* Finished and freed with the functions in <cubby/run.h>. */

/* Serves one request, on a thread of its own, and may block. Sets `reply` (an object; NULL means
 * {}) and returns 0, or fails, which the peer gets as code 1 and the error's message. */
typedef int rpc_handler(void *user, rpc_request *request, cubby_value **reply, cubby_error *error);

typedef struct rpc_options {
    rpc_handler *handler; /* NULL refuses every request. Pings are answered without it. */
    void *user;
    size_t max_requests; /* Served at once; more are refused as busy. 0 is 128. */
    bool carry_codes;    /* Errors keep their cubby code across, instead of CUBBY_REMOTE. */
} rpc_options;

/* Takes the socket even if it fails. A handler may run before this returns. */
int rpc_open_take(websocket *socket, const rpc_options *options, rpc **link, cubby_error *error);

/* Set when the connection ends. Owned by the link. */
cubby_cancel *rpc_ended(rpc *link);

/* Once it has ended, fails with CUBBY_DISCONNECTED and the cause; until then gives 0. */
int rpc_check(rpc *link, cubby_error *error);

/* Refuses new requests, and blocks until those being served have their answers queued. To close
 * with a code of your own after it, call websocket_close() on the link's socket. */
int rpc_drain(rpc *link, cubby_wait wait, cubby_error *error);

/* Ends the connection: pending calls fail and requests are cancelled. Does not block. */
void rpc_close(rpc *link);

/* Closes, waits for running handlers, and frees. Free the link's calls first. */
void rpc_free(rpc *link);

/* Starts a call. `data` and `context` may be NULL. */
int rpc_call_start(rpc *link, const char *action, const cubby_value *data,
                   const cubby_value *context, cubby_wait wait, rpc_call **call,
                   cubby_error *error);

/* Start, finish and free. `reply` may be NULL. */
int rpc_ask(rpc *link, const char *action, const cubby_value *data, cubby_wait wait,
            cubby_value **reply, cubby_error *error);

/* What a handler may use until it returns. */
rpc *rpc_request_link(const rpc_request *request);
const char *rpc_request_action(const rpc_request *request);
const cubby_value *rpc_request_data(const rpc_request *request);
const cubby_value *rpc_request_context(const rpc_request *request);

/* Set when the peer cancels the request or the connection ends. */
cubby_cancel *rpc_request_cancel(const rpc_request *request);

/* Makes the reply a stream, which ends when the handler returns. */
void rpc_request_stream(rpc_request *request);

/* Sends one item of a stream, blocking while the peer is behind. */
int rpc_request_send(rpc_request *request, const cubby_value *item, cubby_wait wait,
                     cubby_error *error);

/* For a refusal that a cubby_error cannot hold. `data` may be NULL. Return what this returns. */
int rpc_request_fail(rpc_request *request, cubby_text message, const cubby_value *data);

#endif

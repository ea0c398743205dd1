/* What the parts of the RPC share: the link (rpc.c), calls that this side makes (rpc_call.c),
 * requests that it serves (rpc_request.c) and the two encodings (rpc_wire.c). */
#ifndef SDK_NET_RPC_STATE_H
#define SDK_NET_RPC_STATE_H

#include "sdk/net/rpc.h"

#include <sys/queue.h>

#define RPC_PING "__ping"
#define RPC_CANCEL "__cancel_action"
#define RPC_STREAM_ACK "__stream_ack"
#define RPC_CODE_KEY "cubby_code" /* In a refusal's data, with `carry_codes`. */
#define RPC_MAX_IN_FLIGHT 128
#define RPC_STREAM_WINDOW 8
#define RPC_REPLY_CONDITIONS 64
#define RPC_NO_ID (-1)

struct rpc {
    websocket *socket;
    rpc_options options;
    bool binary;
    cubby_cancel *ended;

    /* The mutex covers all below, and every call and request of the link. */
    pthread_mutex_t mutex;
    cubby_error ending; /* Its code is 0 while the link stands. */

    LIST_HEAD(, cubby_call) calls;
    int64_t last_id;
    size_t calls_in_flight;
    size_t cancel_retries;
    pthread_cond_t room_made;
    /* Shared among the callers. They outlive any call, so one can be woken with the mutex let go,
     * and need not sleep again to get it. */
    pthread_cond_t replied[RPC_REPLY_CONDITIONS];

    LIST_HEAD(, rpc_request) requests;
    size_t request_count;
    size_t unanswered_count; /* Those, and the ones whose answers are being queued. */
    bool draining;
    pthread_cond_t all_answered;

    pthread_t *threads;
    size_t thread_count;
    size_t reader_count; /* Those that serve no request. */
    int64_t grown_at_ms;
    pthread_t retired; /* The last to end early, which nobody has joined yet. */
    bool has_retired;
};

/* With the mutex held: 0, or why the link ended. */
int rpc_link_check(const rpc *link, cubby_error *error);

/* Closes the link, and gives `cause` to all that wait on it. */
void rpc_link_end(rpc *link, const cubby_error *cause);

int rpc_wire_decode(bool binary, cubby_text frame, cubby_value **message, cubby_error *error);

/* Guesses from the start of a frame, without decoding it: its kind, and its seq_id or RPC_NO_ID. */
bool rpc_wire_is_response(bool binary, cubby_text frame);
int64_t rpc_wire_id(bool binary, cubby_text frame);

int rpc_wire_send(rpc *link, const cubby_value *message, cubby_wait wait, cubby_error *error);

/* Sends a small message without blocking. A peer that takes none of them loses the link. */
void rpc_wire_post_take(rpc *link, cubby_value *message);

/* These four are for the thread that has the socket's turn. */
void rpc_calls_deliver(rpc *link, const cubby_value *response, size_t wire_bytes);
void rpc_calls_fail_one(rpc *link, int64_t id, const cubby_error *cause);
void rpc_request_refuse_id(rpc *link, int64_t id, const cubby_error *cause);

/* Gives a request for a handler, or NULL if it has been answered already. */
rpc_request *rpc_request_admit(rpc *link, const cubby_value *message);

/* Runs the handler, or with `refusal` does not; answers, and frees the request. */
void rpc_request_serve_take(rpc_request *request, const cubby_error *refusal);

/* With the mutex held, once the link has ended. */
void rpc_calls_wake(rpc *link);
void rpc_requests_wake(rpc *link);

#endif

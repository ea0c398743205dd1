/* The Model Context Protocol over one box's tools, whatever carries it. Any thread. */
#ifndef BOX_DOORS_MCP_SERVER_H
#define BOX_DOORS_MCP_SERVER_H

#include "box/service/json_rpc.h"

#include <cubby/wait.h>
#include <sys/queue.h>

/* The calls in flight, so that a client can cancel one. */
typedef struct mcp_server {
    pthread_mutex_t mutex;
    LIST_HEAD(, mcp_call) calls;
} mcp_server;
#define MCP_SERVER_INIT \
    { PTHREAD_MUTEX_INITIALIZER }

/* Who sent a message, and the box behind it. */
typedef struct mcp_peer {
    const char *session; /* Sets its request ids apart from other clients'. */
    cubby_wait wait;
    void *user;

    /* As toolset_describe() and toolset_call(). */
    int (*tools)(void *user, cubby_wait wait, cubby_value **tools, cubby_error *error);
    int (*call)(void *user, const char *name, const cubby_value *arguments, cubby_wait wait,
                cubby_value **result, cubby_error *error);

    const char *revision; /* That the transport says the message is in. May be NULL. */
} mcp_peer;

typedef struct mcp_call mcp_call;

/* Takes in one message, without blocking. Either sets `call`, which can be cancelled from then on
 * and must be given to mcp_finish(), or gives the reply, or NULL if none is due. */
cubby_value *mcp_accept(mcp_server *server, const mcp_peer *peer, cubby_text text, mcp_call **call);

const cubby_value *mcp_call_id(const mcp_call *call);

/* Hears every few seconds that a call still runs. `progress` is the notification for the client,
 * or NULL if it asked for none. */
typedef void mcp_heartbeat(void *user, const cubby_value *progress);

/* Does the call, which blocks, and frees it. Gives the reply, or NULL if the client cancelled.
 * `heartbeat` runs on the caller's thread. */
cubby_value *mcp_finish(mcp_call *call, mcp_heartbeat *heartbeat, void *user);

/* Whether a reply says that its message was not accepted. */
bool mcp_is_refusal(const cubby_value *reply);

#endif

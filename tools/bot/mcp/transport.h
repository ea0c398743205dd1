/* What a connection and its two transports see of each other. */
#ifndef TOOLS_BOT_MCP_TRANSPORT_H
#define TOOLS_BOT_MCP_TRANSPORT_H

#include "tools/bot/mcp/connection.h"

#include <sys/queue.h>

#define MCP_BRIEF_MS 2000 /* To send what gets no answer. */

/* A message on its way. Unless it is a request, `done` is NULL. */
typedef struct mcp_exchange {
    mcp_request *request;
    cubby_value *message;
    int64_t id;
    cubby_cancel *done; /* Set when the caller's cancel is, or there is no more to wait for. */

    /* Under the connection's lock. */
    LIST_ENTRY(mcp_exchange) link;
    bool is_sent;
    cubby_value *answer;
} mcp_exchange;

typedef struct mcp_transport {
    /* Sets the connection's `state`, which `close` gets after a failure too. */
    int (*open)(mcp_connection *connection, cubby_wait wait, cubby_error *error);
    cubby_value *(*close)(mcp_connection *connection);

    /* The answer goes to mcp_connection_receive(), meanwhile or later. */
    int (*send)(mcp_connection *connection, mcp_exchange *exchange, cubby_wait wait,
                cubby_error *error);

    /* Receives what the server says unasked, for a while. CUBBY_REMOTE if the server offers no such
     * stream. NULL if all that comes anyway. */
    int (*listen)(mcp_connection *connection, cubby_wait wait, cubby_error *error);
} mcp_transport;

extern const mcp_transport mcp_stdio_transport, mcp_http_transport;

struct mcp_connection {
    const cubby_value *server;
    const mcp_transport *transport;
    void *state;
    mcp_observer *observe;
    void *user;
    cubby_cancel *broken;

    /* Set as it opens. */
    const char *_Atomic revision; /* NULL until it is agreed. */
    _Atomic bool is_stateless;
    cubby_value *greeting;
    pthread_t listener;
    bool has_listener;

    pthread_mutex_t lock; /* For the rest. */
    LIST_HEAD(, mcp_exchange) exchanges;
    int64_t last_id;
    cubby_error why_broken;
};

/* Gives false if the text is not JSON-RPC. */
bool mcp_connection_receive(mcp_connection *self, cubby_text text);
bool mcp_connection_has_answer(mcp_connection *self, const mcp_exchange *exchange);

/* Holds a thread that reads a flood to a tenth of a core. It starts as zeros. */
typedef struct mcp_pace {
    int64_t cpu_ms, at_ms, owed_ms;
} mcp_pace;
void mcp_pace_keep(mcp_pace *self, cubby_wait wait);

#endif

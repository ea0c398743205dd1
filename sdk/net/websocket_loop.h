/* What the I/O thread's two halves share: the loop (websocket_loop.c) and a connection's events
 * (websocket_events.c). They are the only users of libwebsockets. Call these on that thread. */
#ifndef SDK_NET_WEBSOCKET_LOOP_H
#define SDK_NET_WEBSOCKET_LOOP_H

#include "sdk/net/websocket_state.h"

#include <libwebsockets.h>

#define FRAGMENT_BYTES ((size_t)128 << 10) /* 128 to the largest message; LangBot takes 4096. */

struct websocket_loop {
    struct lws_context *context;
    pthread_t thread;

    pthread_mutex_t mutex;
    STAILQ_HEAD(, websocket) changed;
    bool stopping;

    /* The I/O thread's own. */
    struct lws_vhost *server;
    struct lws_vhost *clients[2][2]; /* By TLS and IPv6, each made on first use. */
    struct lws_protocols protocols[3];
    char subprotocol[WEBSOCKET_SUBPROTOCOL_SIZE]; /* The second one's name. */
    websocket *adopting;
    unsigned char frame[LWS_PRE + FRAGMENT_BYTES];
};

/* Keeps the first cause. A code of 0 is no cause. */
void websocket_note_ending(websocket *socket, int code, const char *message);

/* Parts the socket from its connection, and drops the connection's reference. */
void websocket_finish(websocket *socket);

int websocket_on_event(struct lws *connection, enum lws_callback_reasons reason, void *user,
                       void *data, size_t size);

#endif

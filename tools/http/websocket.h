/* A websocket to a platform. It goes the way that the HTTP client would: through the proxy that
 * route_proxy() names, with wss:// as https://, and trusting SSL_CERT_FILE if that is set. */
#ifndef TOOLS_HTTP_WEBSOCKET_H
#define TOOLS_HTTP_WEBSOCKET_H

#include "sdk/net/websocket.h"

/* It starts as zeros, and may be moved by copying. */
typedef struct http_websocket {
    websocket *socket;
    websocket_loop *loop;
    struct http_tunnel *tunnel; /* NULL without a proxy. */
} http_websocket;

/* Dials ws:// or wss://, and fails as websocket_connect() does. It has a thread while it is open,
 * and a second one for a proxy. Through a proxy it sends no pings, so the caller must notice a
 * silent peer. */
int http_websocket_open(http_websocket *self, const char *url, const websocket_options *options,
                        cubby_wait wait, cubby_error *error);

/* No other thread may still use the socket. Zeros are fine. */
void http_websocket_close(http_websocket *self);

#endif

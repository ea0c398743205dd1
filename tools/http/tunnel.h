/* One connection through a proxy, offered at a Unix socket. libwebsockets takes no connection that
 * is already made, and as Debian builds it, it knows neither SOCKS nor https:// proxies. */
#ifndef TOOLS_HTTP_TUNNEL_H
#define TOOLS_HTTP_TUNNEL_H

#include <cubby/wait.h>

typedef struct http_tunnel http_tunnel;

/* Connects to `origin`, which is http://HOST:PORT, or https:// for TLS. Blocks. */
int http_tunnel_open(const char *origin, const char *proxy, cubby_wait wait, http_tunnel **opened,
                     cubby_error *error);

/* Only this user can dial it, and only once. What is written there is plain. */
const char *http_tunnel_path(const http_tunnel *self);

/* NULL is fine. */
void http_tunnel_close(http_tunnel *self);

#endif

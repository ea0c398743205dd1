/* Which way a request goes, and where one that somebody else chose may go. Any thread. */
#ifndef TOOLS_HTTP_ROUTE_H
#define TOOLS_HTTP_ROUTE_H

#include "tools/http/url.h"

#include <sys/socket.h>

/* The proxy that `https_proxy` or `http_proxy` names, or else `all_proxy`. NULL if there is none,
 * and for localhost, 127.0.0.1, [::1] and what `no_proxy` lists. Each variable may be in upper
 * case. libcurl could choose, but it does not tell, and the guard must know. */
const char *route_proxy(const http_url *url);

/* It is public, and not this machine's own. */
bool route_allows_address(const struct sockaddr *address);

/* For a host that a proxy will connect to. It refuses addresses as above, however they are written,
 * names that only a local network has, and names that resolve here to such an address. A name that
 * only the proxy resolves to one passes. Blocks for the resolver. */
bool route_allows_name(const char *host);

#endif

/* The parts of an http:// or https:// URL. Pure, so a command can check one before libcurl is
 * loaded. It refuses a URL in which libcurl could find another host. */
#ifndef TOOLS_HTTP_URL_H
#define TOOLS_HTTP_URL_H

#include <cubby/buffer.h>

typedef struct http_url {
    bool secure;
    char host[256]; /* In lower case. An IPv6 address keeps its brackets. */
    unsigned port;
    cubby_text path; /* Points into the URL. A query or a fragment may follow it there. */
} http_url;

bool http_url_parse(const char *url, http_url *parsed);

/* Appends text as one part of a path, or one name or value of a query. */
int http_url_escape(cubby_buffer *out, cubby_text text);

#endif

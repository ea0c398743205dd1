/* HTTP through libmicrohttpd, with a thread for each connection. Any thread. */
#ifndef BOX_SERVICE_HTTP_H
#define BOX_SERVICE_HTTP_H

#include "box/service/connections.h"
#include "box/service/service.h"

typedef struct http_server http_server;

int http_server_open(service *served, http_server **opened, cubby_error *error);

/* Waits for its connections' threads: cut the connections first. */
void http_server_close(http_server *server);

/* Serves a connection whose first request is unread, and releases `from` when it ends. */
void http_server_add_take(http_server *server, connection *from, int fd);

/* A string with its percent escapes decoded, and in a query its plus signs. */
cubby_value *http_decode(cubby_text text, bool in_query);

/* Such as "Not Found". */
const char *http_reason(int status);

#endif

/* One connection from a box: one tunnel, or one request. */
#ifndef BOX_PROXY_CONNECTION_H
#define BOX_PROXY_CONNECTION_H

#include "box/proxy/proxy.h"
#include "box/proxy/tls.h"

/* What a connection needs of its gate. */
typedef struct connection_owner {
    const proxy_settings *settings;
    cubby_cancel *cancel;
    void *user;

    /* The policy of the moment, as a new reference. */
    cubby_value *(*policy)(void *user);

    /* Notes where the connection went, so that a later policy can end it. Fails if one already has.
     */
    int (*connected)(void *user, const endpoint *place, const ip_address *address,
                     cubby_error *error);

    /* Told of a refusal before the box is. */
    void (*denied)(void *user, const cubby_error *reason);

    /* The same, of an allowed host that could not be resolved or reached. */
    void (*missed)(void *user, const cubby_error *reason);

    int (*tls)(void *user, tls **shared, cubby_error *error);
} connection_owner;

/* Serves a non-blocking socket to its end, on the calling thread. */
void connection_serve_take(int fd, const connection_owner *owner);

/* Answers on a socket that will not be served. Does not block. */
void connection_refuse(int fd, const cubby_error *reason);

#endif

/* What proxy.c and gate.c share. */
#ifndef BOX_PROXY_SHARED_H
#define BOX_PROXY_SHARED_H

#include "box/proxy/proxy.h"
#include "box/proxy/tls.h"

#include <sys/queue.h>

struct proxy {
    proxy_settings settings; /* With `allow_private` below in place of the operator's. */
    cubby_value *allow_private;
    cubby_value *variables; /* For every box whose network is on. */
    int state_fd;

    pthread_mutex_t trust_mutex;
    int trust_fd;
    tls *tls;

    pthread_mutex_t mutex; /* Guards the rest, and every gate. */
    pthread_cond_t idle;
    LIST_HEAD(, proxy_gate) gates;
    bool accepting;
    pthread_t acceptor;
    int epoll_fd;
    cubby_cancel *closing;
    uint64_t last_gate_id;
    int64_t allowed, denied, open_connections;
};

/* The TLS state, made on first use, when our root also enters the trust bundle. */
int proxy_tls(proxy *self, tls **shared, cubby_error *error);

/* Ends the thread that accepts, and waits for the connections. */
void gates_finish(proxy *self);

#endif

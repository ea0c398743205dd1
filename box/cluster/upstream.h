/* One HTTP exchange with another replica, on a connection that is kept for the next. One thread
 * at a time; the calls block. */
#ifndef BOX_CLUSTER_UPSTREAM_H
#define BOX_CLUSTER_UPSTREAM_H

#include "box/cluster/cluster.h"

#define UPSTREAM_MAX_IDLE 16

/* Starts as all zeros. Any thread. */
typedef struct upstream_pool {
    pthread_mutex_t mutex;
    size_t count;
    struct {
        int fd;
        int64_t since_ms;
    } idle[UPSTREAM_MAX_IDLE];
} upstream_pool;

void upstream_pool_clear(upstream_pool *pool);

typedef struct upstream upstream;

/* Takes a connection that has been idle for less than `max_idle_ms`, or dials one. */
int upstream_open(replica *other, int64_t max_idle_ms, cubby_wait wait, upstream **opened,
                  cubby_error *error);

/* Keeps the connection if a whole answer was read from it. */
#define AUTO_UPSTREAM CUBBY_CLEANUP(upstream_clear)
void upstream_clear(upstream **slot);

/* The socket, to write the request to. */
int upstream_fd(const upstream *self);

typedef struct upstream_head {
    int status;
    const cubby_value *headers; /* {name: value}, without those that frame the message. */
    int64_t size;               /* -1 if it is unknown. */
} upstream_head;

/* `bodiless` is for the answer to HEAD. */
int upstream_read_head(upstream *self, bool bodiless, cubby_wait wait, upstream_head *head,
                       cubby_error *error);

/* The body's next piece, which lasts until the next call and is empty at the end. */
int upstream_read(upstream *self, cubby_wait wait, cubby_text *piece, cubby_error *error);

/* Whether a header concerns only one connection, and so is not passed on. */
bool upstream_is_framing(const char *name);

#endif

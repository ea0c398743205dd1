/* Each of a bridge's threads accepts a connection and relays it. One always waits for the next. */
#include "box/episode/bridge.h"

#include "box/engine/process.h"
#include "box/proxy/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#define MAX_CONNECTIONS 32 /* At once; more wait to be accepted. */

struct bridge {
    box *to;
    uint16_t port;
    int listener;
    cubby_cancel *closing;

    pthread_mutex_t mutex;
    pthread_t threads[MAX_CONNECTIONS];
    size_t thread_count, idle_count;
};

static void *connections_serve(void *user);

/* Counts a thread as idle or busy, and adds one if none is left idle. False if none is. */
static bool idle_add(bridge *self, int count) {
    CUBBY_LOCK(&self->mutex);
    self->idle_count += (size_t)count;
    if (self->idle_count == 0 && self->thread_count < MAX_CONNECTIONS &&
        pthread_create(&self->threads[self->thread_count], NULL, connections_serve, self) == 0) {
        self->thread_count++;
        self->idle_count++;
    }
    return self->idle_count > 0;
}

static void *connections_serve(void *user) {
    bridge *self = user;
    cubby_wait wait = {CUBBY_NEVER, self->closing};
    while (cubby_wait_fd(wait, self->listener, POLLIN, "a connection", NULL) == 0 &&
           !cubby_cancel_is_set(self->closing)) {
        CUBBY_CLEANUP(channel_clear)
        channel client = {.fd = accept4(self->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)};
        CUBBY_CLEANUP(channel_clear) channel server = {.fd = -1};
        if (client.fd < 0) {
            cubby_wait_sleep(wait, errno == EAGAIN ? 0 : 10, "a free descriptor", NULL);
            continue;
        }
        cubby_error ignored; /* The client sees its connection end. */
        idle_add(self, -1);
        if (box_port_connect(self->to, self->port, wait, &server.fd, &ignored) == 0) {
            relay(&client, &server, NULL, NULL, self->closing, &ignored);
        }
        idle_add(self, 1);
    }
    return NULL;
}

int bridge_open(box *from, box *to, uint16_t port, cubby_wait wait, bridge **opened,
                cubby_error *error) {
    AUTO_BRIDGE bridge *self = malloc(sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    *self = (bridge){to, port, -1, cubby_cancel_new(NULL), PTHREAD_MUTEX_INITIALIZER};
    CUBBY_TRY(box_port_listen(from, port, wait, &self->listener, error));
    if (!self->closing || fcntl(self->listener, F_SETFL, O_NONBLOCK) < 0 || !idle_add(self, 0)) {
        return cubby_fail(error, CUBBY_LIMIT, "cannot start a thread to join two boxes");
    }
    *opened = CUBBY_MOVE(self);
    return 0;
}

static bool thread_at(bridge *self, size_t index, pthread_t *thread) {
    CUBBY_LOCK(&self->mutex);
    if (index < self->thread_count) {
        *thread = self->threads[index];
    }
    return index < self->thread_count;
}

void bridge_clear(bridge **slot) {
    CUBBY_AUTO_FREE bridge *self = CUBBY_MOVE(*slot);
    if (!self) {
        return;
    }
    if (self->closing) {
        cubby_cancel_set(self->closing);
    }
    pthread_t thread;
    for (size_t i = 0; thread_at(self, i, &thread); i++) {
        pthread_join(thread, NULL);
    }
    /* A box that is just starting may hold a copy of the descriptor, and so of the port. */
    if (self->listener >= 0) {
        shutdown(self->listener, SHUT_RDWR);
    }
    cubby_fd_clear(&self->listener);
    cubby_cancel_free(self->closing);
}

/* The HTTP library has read the request and keeps the socket, while the websocket library wants
 * both. So the request is written again into a socket pair, and the bytes after it are relayed. */
#include "box/service/late_upgrade.h"

#include "box/service/request.h"
#include "box/service/tunnel.h"

#include <sys/socket.h>

typedef struct upgrade {
    service *service;
    connection *from;
    const cubby_value *head;
    int far_fd;
} upgrade;

static void *serve(void *user) {
    upgrade *self = user;
    request_serve_websocket_take(self->service, self->from, self->far_fd,
                                 cubby_value_ref(self->head));
    return NULL;
}

void late_upgrade_serve(service *served, connection *from, int client_fd, const cubby_value *head) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
        return;
    }
    CUBBY_AUTO_CLOSE int near_fd = pair[0];
    upgrade self = {served, from, head, pair[1]};
    pthread_t handler;
    if (tunnel_write_head(near_fd, head, cubby_wait_for(1000), NULL) < 0 ||
        pthread_create(&handler, NULL, serve, &self) != 0) {
        close(self.far_fd);
        return;
    }
    tunnel_run(client_fd, near_fd, NULL);
    shutdown(client_fd, SHUT_RDWR);
    shutdown(near_fd, SHUT_RDWR);
    pthread_join(handler, NULL);
}

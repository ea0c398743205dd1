/* The HTTP library has read the request and keeps the socket, while the websocket library wants
 * both. So the request is written again into a socket pair, and the bytes after it are relayed. */
#include "box/service/late_upgrade.h"

#include "box/service/request.h"
#include "sdk/core/file.h"

#include <poll.h>
#include <sys/socket.h>

enum {
    MAX_HEAD_BYTES = 64 << 10,
    BLOCK_BYTES = 64 << 10,
};

typedef struct upgrade {
    service *service;
    connection *from;
    const cubby_value *head;
    int client_fd, near_fd, far_fd;
} upgrade;

static int write_head(int fd, const cubby_value *head) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_HEAD_BYTES);
    const char *query = cubby_get_string(head, "query", "");
    cubby_buffer_printf(&text, "%s %s%s%s HTTP/1.1\r\n", cubby_get_string(head, "method", ""),
                        cubby_get_string(head, "path", ""), *query ? "?" : "", query);
    const cubby_value *headers = cubby_get(head, "headers");
    for (size_t i = 0; i < cubby_count(headers); i++) {
        cubby_buffer_printf(&text, "%s: %s\r\n", cubby_key_at(headers, i).data,
                            cubby_as_string(cubby_at(headers, i), ""));
    }
    CUBBY_TRY(cubby_buffer_append_string(&text, "\r\n"));
    return fd_write_all(fd, cubby_buffer_text(&text), cubby_wait_for(1000), "a socket", NULL);
}

/* Until either socket ends, which a stopping service sees to. */
static void relay(int from_fd, int to_fd) {
    char block[BLOCK_BYTES];
    while (cubby_wait_fd(cubby_wait_forever(), from_fd, POLLIN, "a socket", NULL) == 0) {
        ssize_t size = recv(from_fd, block, sizeof block, MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN) {
            continue;
        }
        if (size <= 0 || fd_write_all(to_fd, (cubby_text){block, (size_t)size},
                                      cubby_wait_forever(), "a socket", NULL) < 0) {
            break;
        }
    }
}

static void *relay_inward(void *user) {
    upgrade *self = user;
    relay(self->client_fd, self->near_fd);
    shutdown(self->near_fd, SHUT_WR);
    return NULL;
}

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
    upgrade self = {served, from, head, client_fd, near_fd, pair[1]};
    pthread_t handler;
    if (write_head(near_fd, head) < 0 || pthread_create(&handler, NULL, serve, &self) != 0) {
        close(self.far_fd);
        return;
    }
    pthread_t inward;
    bool relaying = pthread_create(&inward, NULL, relay_inward, &self) == 0;
    if (relaying) {
        relay(near_fd, client_fd);
    }
    shutdown(client_fd, SHUT_RDWR);
    shutdown(near_fd, SHUT_RDWR);
    if (relaying) {
        pthread_join(inward, NULL);
    }
    pthread_join(handler, NULL);
}

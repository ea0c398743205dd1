/* Both directions on one thread. Each reads only when it has nothing left to write. */
#include "box/service/tunnel.h"

#include "sdk/core/file.h"

#include <poll.h>
#include <sys/socket.h>

enum {
    MAX_HEAD_BYTES = 256 << 10,
    BLOCK_BYTES = 64 << 10,
};

typedef struct direction {
    int from_fd, to_fd;
    bool ended;
    size_t start, end;
    char block[BLOCK_BYTES];
} direction;

int tunnel_write_head(int fd, const cubby_value *head, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_HEAD_BYTES);
    const char *query = cubby_get_string(head, "query", "");
    cubby_buffer_printf(&text, "%s %s%s%s HTTP/1.1\r\n", cubby_get_string(head, "method", ""),
                        cubby_get_string(head, "path", ""), *query ? "?" : "", query);
    const cubby_value *headers = cubby_get(head, "headers");
    for (size_t i = 0; i < cubby_count(headers); i++) {
        cubby_buffer_printf(&text, "%s: %s\r\n", cubby_key_at(headers, i).data,
                            cubby_as_string(cubby_at(headers, i), ""));
    }
    cubby_buffer_append_string(&text, "\r\n");
    CUBBY_TRY(cubby_buffer_check(&text, "the request's head", error));
    return fd_write_all(fd, cubby_buffer_text(&text), wait, "a request", error);
}

static struct pollfd awaited_by(const direction *way) {
    return way->ended              ? (struct pollfd){-1}
           : way->start < way->end ? (struct pollfd){way->to_fd, POLLOUT}
                                   : (struct pollfd){way->from_fd, POLLIN};
}

static void advance(direction *way) {
    ssize_t size = 0;
    if (way->start == way->end) {
        size = recv(way->from_fd, way->block, sizeof way->block, MSG_DONTWAIT);
        way->start = 0;
        way->end = size > 0 ? (size_t)size : 0;
    }
    if (way->start < way->end) {
        size = send(way->to_fd, way->block + way->start, way->end - way->start,
                    MSG_DONTWAIT | MSG_NOSIGNAL);
        way->start += size > 0 ? (size_t)size : 0;
    }
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) {
        way->ended = true;
        shutdown(way->to_fd, SHUT_WR);
    }
}

void tunnel_run(int client_fd, int far_fd, cubby_cancel *stop) {
    CUBBY_AUTO_FREE direction *ways = malloc(2 * sizeof *ways);
    for (size_t i = 0; ways && i < 2; i++) {
        ways[i].from_fd = i ? client_fd : far_fd;
        ways[i].to_fd = i ? far_fd : client_fd;
        ways[i].ended = false;
        ways[i].start = ways[i].end = 0;
    }
    while (ways && !ways[0].ended && !cubby_cancel_is_set(stop)) {
        struct pollfd watched[] = {
            awaited_by(&ways[0]), awaited_by(&ways[1]), {cubby_cancel_fd(stop), POLLIN}};
        poll(watched, CUBBY_COUNT(watched), -1);
        for (size_t i = 0; i < 2; i++) {
            if (watched[i].revents) {
                advance(&ways[i]);
            }
        }
    }
}

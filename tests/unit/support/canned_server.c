/* The canned server's socket and thread. */
#include "tests/unit/support/canned_server.h"

#include <arpa/inet.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static void converse(canned *self, int fd, size_t *next) {
    char piece[65536];
    for (ssize_t count; (count = read(fd, piece, sizeof piece)) > 0;) {
        cubby_buffer_append(&self->log, piece, (size_t)count);
        if (self->on_read) {
            self->on_read(self->log.size);
        }
        if (cubby_text_ends_with(cubby_buffer_text(&self->log), self->last)) {
            const char *answer = self->answers[*next];
            *next += *next + 1 < CUBBY_COUNT(self->answers) && self->answers[*next + 1];
            self->requests++;
            send(fd, answer, strlen(answer), MSG_NOSIGNAL);
            if (!*answer || strstr(answer, "Connection: close")) {
                return;
            }
        }
    }
}

static void *serve(void *user) {
    canned *self = user;
    size_t next = 0;
    for (int fd; (fd = accept(self->fd, NULL, NULL)) >= 0; close(fd)) {
        self->connections++;
        converse(self, fd, &next);
    }
    return NULL;
}

http_request canned_open(canned *self) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {inet_addr("127.0.0.2")}};
    socklen_t size = sizeof address;
    self->log = cubby_buffer_init(64 << 20);
    self->fd = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(self->fd, SOL_SOCKET, SO_RCVBUF, &(int){128 << 10}, sizeof(int));
    assert_int_equal(bind(self->fd, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(self->fd, 4), 0);
    assert_int_equal(getsockname(self->fd, (struct sockaddr *)&address, &size), 0);
    self->port = ntohs(address.sin_port);
    snprintf(self->url, sizeof self->url, "http://127.0.0.2:%d/secret", self->port);
    assert_int_equal(pthread_create(&self->thread, NULL, serve, self), 0);
    return (http_request){"the peer", self->url, 5, cubby_wait_for(60000), .direct = true};
}

void canned_close(canned *self) {
    http_client_clear(&self->client);
    shutdown(self->fd, SHUT_RDWR);
    pthread_join(self->thread, NULL);
    close(self->fd);
    self->size = self->log.size;
    snprintf(self->heard, sizeof self->heard, "%s", cubby_buffer_text(&self->log).data);
    cubby_buffer_clear(&self->log);
}

/* Reading and writing one side of a proxied connection. */
#include "box/proxy/channel.h"

#include <poll.h>

#define LINGER_MS 2000

cubby_text channel_unread(const channel *self) {
    return (cubby_text){self->bytes + self->start, self->end - self->start};
}

void channel_keep(channel *self, cubby_text rest) {
    self->start = self->end - rest.size;
}

static ssize_t socket_progress(channel *self, ssize_t count, short event) {
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
        self->wanted = (short)(self->wanted | event);
        return 0;
    }
    self->cut |= count < 0;
    return count > 0 ? count : -1;
}

ssize_t channel_fill(channel *self) {
    if (self->start < self->end) {
        return 1;
    }
    ssize_t count =
        self->tls != NULL
            ? tls_read(self->tls, self->bytes, sizeof self->bytes, &self->wanted, &self->cut)
            : socket_progress(self, recv(self->fd, self->bytes, sizeof self->bytes, 0), POLLIN);
    self->start = 0;
    self->end = count > 0 ? (size_t)count : 0;
    return count;
}

ssize_t channel_write(channel *self, cubby_text bytes) {
    if (self->tls != NULL) {
        return tls_write(self->tls, bytes, &self->wanted, &self->cut);
    }
    return socket_progress(self, send(self->fd, bytes.data, bytes.size, MSG_NOSIGNAL), POLLOUT);
}

static int await_progress(channel *self, ssize_t progress, cubby_wait wait, cubby_error *error) {
    short wanted = self->wanted;
    self->wanted = 0;
    if (progress < 0) {
        return cubby_fail(error, CUBBY_DISCONNECTED, "the connection was closed");
    }
    return progress > 0 ? cubby_wait_check(wait, "the other side", error)
                        : cubby_wait_fd(wait, self->fd, wanted, "the other side", error);
}

int channel_write_all(channel *self, cubby_text bytes, cubby_wait wait, cubby_error *error) {
    while (bytes.size > 0) {
        ssize_t count = channel_write(self, bytes);
        CUBBY_TRY(await_progress(self, count, wait, error));
        bytes = (cubby_text){bytes.data + count, bytes.size - (size_t)count};
    }
    return 0;
}

int channel_read_head(channel *self, message *head, cubby_wait wait, cubby_error *error) {
    int whole = head == NULL ? cubby_fail_memory(error) : 0;
    while (whole == 0) {
        CUBBY_TRY(await_progress(self, channel_fill(self), wait, error));
        cubby_text rest = channel_unread(self);
        whole = message_read_head(head, &rest, error);
        channel_keep(self, rest);
    }
    return whole < 0 ? whole : 0;
}

void channel_finish(channel *self, bool whole, cubby_wait wait) {
    if (self->tls != NULL && whole) {
        tls_finish(self->tls);
    }
    tls_stream_free(CUBBY_MOVE(self->tls));
    shutdown(self->fd, SHUT_WR);
    /* Closing with unread input would reset the connection, and lose the end of the answer. */
    wait = cubby_wait_within(wait, LINGER_MS);
    do {
        self->start = self->end;
    } while (await_progress(self, channel_fill(self), wait, NULL) == 0);
}

void channel_clear(channel *self) {
    tls_stream_free(CUBBY_MOVE(self->tls));
    cubby_fd_clear(&self->fd);
}

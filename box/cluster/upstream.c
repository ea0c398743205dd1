/* Dialling, the pool, and reading an answer. */
#include "box/cluster/internal.h"
#include "box/proxy/message.h"
#include "sdk/net/address.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

enum {
    BLOCK_BYTES = 64 << 10,
    KEEPALIVE_SECONDS = 10, /* With the kernel's nine probes, a lost machine shows in 100 s. */
};

struct upstream {
    replica *other;
    int fd;
    message *answer;
    bool bodiless, has_head, complete, reusable, body_given;
    cubby_buffer body;
    cubby_value *headers;
};

void upstream_pool_clear(upstream_pool *pool) {
    while (pool->count > 0) {
        close(pool->idle[--pool->count].fd);
    }
}

/* An idle connection with something to read has been closed by the far side. */
static int pool_take(upstream_pool *pool, int64_t max_idle_ms) {
    CUBBY_LOCK(&pool->mutex);
    while (pool->count > 0) {
        int fd = pool->idle[--pool->count].fd;
        if (cubby_now_ms() - pool->idle[pool->count].since_ms < max_idle_ms &&
            poll(&(struct pollfd){fd, POLLIN}, 1, 0) == 0) {
            return fd;
        }
        close(fd);
    }
    return -1;
}

static void pool_offer(upstream_pool *pool, int *fd) {
    CUBBY_LOCK(&pool->mutex);
    if (pool->count < UPSTREAM_MAX_IDLE) {
        pool->idle[pool->count].fd = cubby_fd_move(fd);
        pool->idle[pool->count++].since_ms = cubby_now_ms();
    }
}

static int dial(const char *address, cubby_wait wait, int *fd, cubby_error *error) {
    net_address parsed;
    AUTO_ADDRESSES struct addrinfo *found = NULL;
    CUBBY_TRY(address_parse_listen(address, &parsed, error));
    CUBBY_TRY(address_resolve(parsed.host, parsed.port, &found, error));
    int result = CUBBY_UNAVAILABLE;
    for (const struct addrinfo *each = found; each && result < 0; each = each->ai_next) {
        result = address_connect(each, cubby_wait_within(wait, LINE_PATIENCE_MS), fd, error);
    }
    CUBBY_TRY(result);
    setsockopt(*fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(*fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    setsockopt(*fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    return 0;
}

int upstream_open(replica *other, int64_t max_idle_ms, cubby_wait wait, upstream **opened,
                  cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd = pool_take(&other->pool, max_idle_ms);
    if (fd < 0 && dial(other->address, wait, &fd, error) < 0) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "the replica %s is down: %s", other->address,
                          error->message);
    }
    AUTO_MESSAGE message *answer = message_new(false);
    upstream *self = answer ? malloc(sizeof *self) : NULL;
    if (!self) {
        return cubby_fail_memory(error);
    }
    *self = (upstream){.other = other,
                       .fd = cubby_fd_move(&fd),
                       .answer = CUBBY_MOVE(answer),
                       .body = cubby_buffer_init(BLOCK_BYTES),
                       .headers = cubby_object()};
    *opened = self;
    return 0;
}

void upstream_clear(upstream **slot) {
    upstream *self = CUBBY_MOVE(*slot);
    if (!self) {
        return;
    }
    if (self->reusable) {
        pool_offer(&self->other->pool, &self->fd);
    }
    cubby_fd_clear(&self->fd);
    message_free(self->answer);
    cubby_buffer_clear(&self->body);
    cubby_value_free(self->headers);
    free(self);
}

int upstream_fd(const upstream *self) {
    return self->fd;
}

bool upstream_is_framing(const char *name) {
    static const char *const names[] = {"connection", "content-length",    "date",   "expect",
                                        "keep-alive", "transfer-encoding", "upgrade"};
    for (size_t i = 0; i < CUBBY_COUNT(names); i++) {
        if (strcasecmp(names[i], name) == 0) {
            return true;
        }
    }
    return false;
}

static bool is_empty(const message *answer) {
    return message_status(answer) == 204 || message_status(answer) == 304;
}

/* Gives 1 once the answer is whole. */
static int parse(upstream *self, cubby_text *input) {
    if (!self->has_head) {
        int whole = message_read_head(self->answer, input, NULL);
        if (whole <= 0) {
            return whole;
        }
        self->has_head = true;
    }
    return self->bodiless || is_empty(self->answer)
               ? 1
               : message_read_body(self->answer, input, &self->body, NULL);
}

static int read_more(upstream *self, cubby_wait wait, cubby_error *error) {
    char block[BLOCK_BYTES];
    CUBBY_TRY(cubby_wait_fd(wait, self->fd, POLLIN, "another replica", error));
    ssize_t size = recv(self->fd, block, sizeof block, 0);
    if (size < 0 && errno == EAGAIN) {
        return 0;
    }
    if (size <= 0) {
        return cubby_fail(error, CUBBY_DISCONNECTED, "the connection was lost");
    }
    cubby_text input = {block, (size_t)size};
    int whole = parse(self, &input);
    if (whole < 0) {
        return cubby_fail(error, CUBBY_REMOTE, "its answer is not HTTP");
    }
    self->complete = whole > 0;
    self->reusable = self->complete && input.size == 0 && message_keeps_connection(self->answer);
    return 0;
}

int upstream_read_head(upstream *self, bool bodiless, cubby_wait wait, upstream_head *head,
                       cubby_error *error) {
    self->bodiless = bodiless;
    while (!self->has_head) {
        CUBBY_TRY(read_more(self, wait, error));
    }
    const cubby_value *headers = message_headers(self->answer);
    for (size_t i = 0; i < cubby_count(headers); i++) {
        const char *name = cubby_get_string(cubby_at(headers, i), "name", "");
        if (!upstream_is_framing(name)) {
            cubby_object_set_take(self->headers, name,
                                  cubby_value_ref(cubby_get(cubby_at(headers, i), "value")));
        }
    }
    *head = (upstream_head){(int)message_status(self->answer), self->headers,
                            is_empty(self->answer) ? 0 : message_body_size(self->answer)};
    return 0;
}

int upstream_read(upstream *self, cubby_wait wait, cubby_text *piece, cubby_error *error) {
    if (self->body_given) {
        cubby_buffer_truncate(&self->body, 0);
    }
    while (self->body.size == 0 && !self->complete) {
        CUBBY_TRY(read_more(self, wait, error));
    }
    self->body_given = true;
    *piece = cubby_buffer_text(&self->body);
    return 0;
}

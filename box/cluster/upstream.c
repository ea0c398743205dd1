/* Dialling, the pool, and reading an answer with http-parser. */
#include "box/cluster/internal.h"
#include "sdk/net/address.h"

#include <http_parser.h>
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
    http_parser parser;
    bool bodiless, has_head, complete;
    int64_t size;
    cubby_buffer name, value, body;
    bool in_value, body_given;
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

static int dial_one(const struct addrinfo *place, cubby_wait wait, int *dialled,
                    cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd =
        socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int failure = fd < 0 || connect(fd, place->ai_addr, place->ai_addrlen) < 0 ? errno : 0;
    if (failure == EINPROGRESS) {
        CUBBY_TRY(cubby_wait_fd(wait, fd, POLLOUT, "a connection", error));
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    }
    if (failure != 0) {
        errno = failure;
        return cubby_fail_errno(error, "cannot connect");
    }
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *dialled = cubby_fd_move(&fd);
    return 0;
}

static int dial(const char *address, cubby_wait wait, int *fd, cubby_error *error) {
    net_address parsed;
    AUTO_ADDRESSES struct addrinfo *found = NULL;
    CUBBY_TRY(address_parse_listen(address, &parsed, error));
    CUBBY_TRY(address_resolve(&parsed, &found, error));
    int result = CUBBY_UNAVAILABLE;
    for (const struct addrinfo *each = found; each && result < 0; each = each->ai_next) {
        result = dial_one(each, cubby_wait_within(wait, LINE_PATIENCE_MS), fd, error);
    }
    return result;
}

int upstream_open(replica *other, int64_t max_idle_ms, cubby_wait wait, upstream **opened,
                  cubby_error *error) {
    CUBBY_AUTO_CLOSE int fd = pool_take(&other->pool, max_idle_ms);
    if (fd < 0 && dial(other->address, wait, &fd, error) < 0) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "the replica %s is down: %s", other->address,
                          error->message);
    }
    upstream *self = malloc(sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    *self = (upstream){.other = other,
                       .fd = cubby_fd_move(&fd),
                       .name = cubby_buffer_init(BLOCK_BYTES),
                       .value = cubby_buffer_init(BLOCK_BYTES),
                       .body = cubby_buffer_init(BLOCK_BYTES),
                       .headers = cubby_object()};
    http_parser_init(&self->parser, HTTP_RESPONSE);
    self->parser.data = self;
    *opened = self;
    return 0;
}

void upstream_clear(upstream **slot) {
    upstream *self = CUBBY_MOVE(*slot);
    if (!self) {
        return;
    }
    if (self->complete && http_should_keep_alive(&self->parser)) {
        pool_offer(&self->other->pool, &self->fd);
    }
    cubby_fd_clear(&self->fd);
    cubby_buffer_clear(&self->name);
    cubby_buffer_clear(&self->value);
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

static void finish_header(upstream *self) {
    const char *name = cubby_buffer_text(&self->name).data;
    if (self->in_value && !upstream_is_framing(name)) {
        cubby_object_set_take(self->headers, name, cubby_string_take(&self->value));
    }
    cubby_buffer_truncate(&self->name, 0);
    cubby_buffer_truncate(&self->value, 0);
    self->in_value = false;
}

static int on_name(http_parser *parser, const char *data, size_t size) {
    upstream *self = parser->data;
    if (self->in_value) {
        finish_header(self);
    }
    return cubby_buffer_append(&self->name, data, size);
}

static int on_value(http_parser *parser, const char *data, size_t size) {
    upstream *self = parser->data;
    self->in_value = true;
    return cubby_buffer_append(&self->value, data, size);
}

static int on_head(http_parser *parser) {
    upstream *self = parser->data;
    finish_header(self);
    self->has_head = true;
    self->size = parser->content_length > INT64_MAX ? -1 : (int64_t)parser->content_length;
    bool empty = parser->status_code == 204 || parser->status_code == 304;
    self->size = empty ? 0 : self->size;
    return self->bodiless || empty;
}

static int on_body(http_parser *parser, const char *data, size_t size) {
    return cubby_buffer_append(&((upstream *)parser->data)->body, data, size);
}

static int on_complete(http_parser *parser) {
    ((upstream *)parser->data)->complete = true;
    return 0;
}

static int read_more(upstream *self, cubby_wait wait, cubby_error *error) {
    static const http_parser_settings callbacks = {.on_header_field = on_name,
                                                   .on_header_value = on_value,
                                                   .on_headers_complete = on_head,
                                                   .on_body = on_body,
                                                   .on_message_complete = on_complete};
    char block[BLOCK_BYTES];
    CUBBY_TRY(cubby_wait_fd(wait, self->fd, POLLIN, "another replica", error));
    ssize_t size = recv(self->fd, block, sizeof block, 0);
    if (size < 0 && errno == EAGAIN) {
        return 0;
    }
    if (size <= 0) {
        return cubby_fail(error, CUBBY_DISCONNECTED, "the connection was lost");
    }
    if (http_parser_execute(&self->parser, &callbacks, block, (size_t)size) != (size_t)size ||
        HTTP_PARSER_ERRNO(&self->parser) != HPE_OK) {
        self->complete = false;
        return cubby_fail(error, CUBBY_REMOTE, "its answer is not HTTP");
    }
    return 0;
}

int upstream_read_head(upstream *self, bool bodiless, cubby_wait wait, upstream_head *head,
                       cubby_error *error) {
    self->bodiless = bodiless;
    while (!self->has_head) {
        CUBBY_TRY(read_more(self, wait, error));
    }
    *head = (upstream_head){(int)self->parser.status_code, self->headers, self->size};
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

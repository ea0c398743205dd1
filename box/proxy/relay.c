/* The two flows of a proxied connection, driven by one thread. */
#include "box/proxy/relay.h"

#include <poll.h>

#define IDLE_MS (10 * 60 * 1000)
#define MAX_PENDING_BYTES ((size_t)4 << 20) /* Room for a head and every header a rule may add. */

typedef struct flow {
    channel *from, *to;
    cubby_buffer pending;
    bool ended;
} flow;

typedef struct exchange {
    flow up, down;
    message *request;  /* NULL once the box's bytes pass as they are. */
    message *response; /* NULL once the server's do. */
    bool answered;
} exchange;

static void exchange_clear(exchange *self) {
    cubby_buffer_clear(&self->up.pending);
    cubby_buffer_clear(&self->down.pending);
    message_free(self->response);
}

static void pass_as_is(cubby_text *input, cubby_buffer *out) {
    cubby_buffer_append_text(out, *input);
    input->size = 0;
}

static int pass_up(exchange *self, cubby_text *input, cubby_error *error) {
    if (self->request == NULL) {
        pass_as_is(input, &self->up.pending);
        return 0;
    }
    int whole = message_read_body(self->request, input, &self->up.pending, error);
    /* Early websocket frames wait for the answer. Anything else would be a second request. */
    if (whole > 0 && !(self->response != NULL && message_is_websocket(self->request))) {
        input->size = 0;
    }
    return whole < 0 ? whole : 0;
}

static int pass_down(exchange *self, cubby_text *input, cubby_error *error) {
    if (self->response == NULL) {
        pass_as_is(input, &self->down.pending);
        return 0;
    }
    cubby_error cause;
    int whole = message_read_head(self->response, input, &cause);
    if (whole <= 0) {
        return whole == 0 ? 0
                          : cubby_fail(error, CUBBY_REMOTE, "the server sent %s", cause.message);
    }
    message_write_head(self->response, NULL, &self->down.pending);
    self->answered = true;
    bool upgraded = message_is_websocket(self->response) && message_is_websocket(self->request);
    bool interim = message_status(self->response) < 200 && !upgraded;
    message_clear(&self->response);
    self->request = upgraded ? NULL : self->request;
    self->response = interim ? message_new(false) : NULL;
    return interim && self->response == NULL ? cubby_fail_memory(error) : 0;
}

/* Gives 1 if anything moved, 0 if not, or an error. */
static int flow_step(exchange *self, flow *way, cubby_error *error) {
    if (way->pending.size > 0) {
        ssize_t count = channel_write(way->to, cubby_buffer_text(&way->pending));
        cubby_buffer_consume(&way->pending, count < 0 ? SIZE_MAX : (size_t)count);
        /* A server may answer and stop reading; its answer still has to pass. */
        way->ended |= count < 0;
        return count != 0;
    }
    ssize_t progress = way->ended ? 0 : channel_fill(way->from);
    if (progress < 0) {
        way->ended = true;
        /* Only a tunnel has a use for a half-closed connection. */
        if (way == &self->up && (self->request != NULL || way->to->tls != NULL || way->from->cut)) {
            return cubby_fail(error, CUBBY_DISCONNECTED, "the box closed the connection");
        }
        if (way == &self->up) {
            shutdown(way->to->fd, SHUT_WR);
        }
    }
    if (progress <= 0) {
        return progress < 0;
    }
    cubby_text rest = channel_unread(way->from);
    size_t before = rest.size;
    CUBBY_TRY((way == &self->up ? pass_up : pass_down)(self, &rest, error));
    channel_keep(way->from, rest);
    CUBBY_TRY(cubby_buffer_check(&way->pending, "the request", error));
    return rest.size < before;
}

static int await_either(channel *client, channel *server, cubby_cancel *cancel,
                        cubby_error *error) {
    struct pollfd watched[] = {
        {client->wanted != 0 ? client->fd : -1, client->wanted, 0},
        {server->wanted != 0 ? server->fd : -1, server->wanted, 0},
        {cubby_cancel_fd(cancel), POLLIN, 0},
    };
    return poll(watched, CUBBY_COUNT(watched), IDLE_MS) == 0
               ? cubby_fail(error, CUBBY_TIMED_OUT, "the server said nothing for ten minutes")
               : 0;
}

static int exchange_run(exchange *self, cubby_cancel *cancel, cubby_error *error) {
    while (!self->down.ended) {
        CUBBY_TRY(cubby_wait_check((cubby_wait){CUBBY_NEVER, cancel}, "the server", error));
        self->up.from->wanted = self->up.to->wanted = 0;
        int sent = flow_step(self, &self->up, error);
        CUBBY_TRY(sent);
        int received = flow_step(self, &self->down, error);
        CUBBY_TRY(received);
        if (sent + received == 0) {
            CUBBY_TRY(await_either(self->up.from, self->up.to, cancel, error));
        }
    }
    return self->answered
               ? 0
               : cubby_fail(error, CUBBY_REMOTE, "the server closed the connection unanswered");
}

int relay(channel *client, channel *server, message *request, const cubby_value *added,
          cubby_cancel *cancel, cubby_error *error) {
    CUBBY_CLEANUP(exchange_clear)
    exchange self = {
        .up = {client, server, cubby_buffer_init(MAX_PENDING_BYTES)},
        .down = {server, client, cubby_buffer_init(MAX_PENDING_BYTES)},
        .request = request,
        .response = request == NULL ? NULL : message_new(false),
        .answered = request == NULL,
    };
    if (request != NULL && self.response == NULL) {
        return cubby_fail_memory(error);
    }
    if (request != NULL) {
        message_write_head(request, added, &self.up.pending);
        CUBBY_TRY(cubby_buffer_check(&self.up.pending, "the request", error));
    }
    int result = exchange_run(&self, cancel, error);
    server->cut |= result < 0;
    return self.answered ? 0 : result;
}

/* Serving one connection from a box: read the request, decide, connect, relay. */
#include "box/proxy/connection.h"

#include "box/proxy/dial.h"
#include "box/proxy/relay.h"
#include "box/proxy/rules.h"

#include <string.h>

#define STEP_MS 30000

typedef struct served {
    const connection_owner *owner;
    channel client, server;
    bool can_answer; /* The box is waiting for an HTTP response. */
} served;

static cubby_wait step_wait(const served *self) {
    return cubby_wait_within((cubby_wait){CUBBY_NEVER, self->owner->cancel}, STEP_MS);
}

/* The reason also stands in the status line, which is all that most programs show of a CONNECT. */
static void refusal_write(const cubby_error *reason, cubby_buffer *out) {
    int status = reason->code == CUBBY_DENIED      ? 403
                 : reason->code == CUBBY_INVALID   ? 400
                 : reason->code == CUBBY_TOO_LARGE ? 431
                 : reason->code == CUBBY_BUSY      ? 503
                 : reason->code == CUBBY_TIMED_OUT ? 504
                                                   : 502;
    cubby_buffer_printf(out,
                        "HTTP/1.1 %d %.*s\r\nContent-Type: text/plain; charset=utf-8\r\n"
                        "Content-Length: %zu\r\nConnection: close\r\n\r\n%s\n",
                        status, (int)strcspn(reason->message, "\r\n"), reason->message,
                        strlen(reason->message) + 1, reason->message);
}

void connection_refuse(int fd, const cubby_error *reason) {
    CUBBY_AUTO_BUFFER cubby_buffer answer = cubby_buffer_init(MAX_HEAD_BYTES);
    refusal_write(reason, &answer);
    send(fd, answer.data, answer.size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* Opens TLS on both sides, and passes on one request with its rule's headers. */
static int serve_inside_tls(served *self, const endpoint *place, cubby_error *error) {
    const connection_owner *owner = self->owner;
    tls *shared = NULL;
    CUBBY_TRY(owner->tls(owner->user, &shared, error));
    CUBBY_TRY(
        tls_open(shared, self->client.fd, true, place, step_wait(self), &self->client.tls, error));
    self->can_answer = true;
    AUTO_MESSAGE message *request = message_new(true);
    endpoint named;
    CUBBY_TRY(channel_read_head(&self->client, request, step_wait(self), error));
    CUBBY_TRY(message_locate(request, true, &named, error));
    if (!endpoint_equals(&named, place)) {
        return cubby_fail(error, CUBBY_DENIED,
                          "Cubby blocked a request to %s: its Host header names another host",
                          endpoint_show(place).text);
    }
    if (tls_open(shared, self->server.fd, false, place, step_wait(self), &self->server.tls, error) <
        0) {
        return cubby_error_prefix(error, "cannot reach %s", endpoint_show(place).text);
    }
    CUBBY_AUTO_VALUE cubby_value *policy = owner->policy(owner->user);
    const cubby_value *added = rules_headers_for(cubby_get(policy, "rules"), place, request);
    return relay(&self->client, &self->server, request, added, owner->cancel, error);
}

static int serve(served *self, cubby_error *error) {
    const connection_owner *owner = self->owner;
    AUTO_MESSAGE message *request = message_new(true);
    endpoint place;
    CUBBY_TRY(channel_read_head(&self->client, request, step_wait(self), error));
    CUBBY_TRY(message_locate(request, false, &place, error));
    CUBBY_AUTO_VALUE cubby_value *policy = owner->policy(owner->user);
    ip_address reached;
    int dialled =
        dial(owner->settings, policy, &place, step_wait(self), &self->server, &reached, error);
    if (dialled < 0 && dialled != CUBBY_DENIED) {
        owner->missed(owner->user, error);
    }
    CUBBY_TRY(dialled);
    CUBBY_TRY(owner->connected(owner->user, &place, &reached, error));
    if (strcmp(message_method(request), "CONNECT") != 0) {
        return relay(&self->client, &self->server, request, NULL, owner->cancel, error);
    }
    self->can_answer = false;
    CUBBY_TRY(channel_write_all(&self->client, cubby_text_of("HTTP/1.1 200 Connected\r\n\r\n"),
                                step_wait(self), error));
    if (place.port != 80 && rules_cover(cubby_get(policy, "rules"), &place)) {
        return serve_inside_tls(self, &place, error);
    }
    return relay(&self->client, &self->server, NULL, NULL, owner->cancel, error);
}

void connection_serve_take(int fd, const connection_owner *owner) {
    served self = {owner, .client = {.fd = fd}, .server = {.fd = -1}, .can_answer = true};
    cubby_error error;
    int result = serve(&self, &error);
    if (result == CUBBY_DENIED) {
        owner->denied(owner->user, &error);
    }
    if (result < 0 && self.can_answer) {
        CUBBY_AUTO_BUFFER cubby_buffer answer = cubby_buffer_init(MAX_HEAD_BYTES);
        refusal_write(&error, &answer);
        channel_write_all(&self.client, cubby_buffer_text(&answer), step_wait(&self), NULL);
    }
    channel_clear(&self.server);
    channel_finish(&self.client, result < 0 || !self.server.cut, step_wait(&self));
    channel_clear(&self.client);
}

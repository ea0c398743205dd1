/* The one module that uses libmicrohttpd. Its callbacks run on a connection's thread, and meet
 * the request's handler, which has a thread of its own, at an exchange. */
#include "box/service/http.h"

#include "box/service/late_upgrade.h"
#include "box/service/microhttpd.h"
#include "box/service/request.h"

#include <ctype.h>
#include <string.h>

enum {
    CONNECTION_MEMORY_BYTES = 256 << 10, /* Also bounds a request's head. */
    BLOCK_BYTES = 64 << 10,
    FORM_BYTES = CONNECTION_MEMORY_BYTES, /* So that a piece reaches the sink whole. */
    MAX_DROPPED_GUEST_BYTES = 1 << 20,
    NO_CONNECTION_LIMIT = 1 << 20, /* The service has limits of its own. */
};

struct http_server {
    service *service;
    struct MHD_Daemon *daemon;
};

/* A multipart body that a handler is reading. */
typedef struct form {
    struct MHD_PostProcessor *parser;
    door_form_sink *sink;
    void *user;
    cubby_error *error;
    int result; /* The sink's. */
    bool broken;
} form;

/* One request, from its first line to its last byte. */
typedef struct call {
    http_server *server;
    struct MHD_Connection *http;
    char *target;
    door_request *request;
    pthread_t handler;
    bool has_handler;
    form *form; /* The connection's thread may use it while the handler waits for the body. */
} call;

static _Thread_local call *handled;

cubby_value *http_decode(cubby_text text, bool in_query) {
    CUBBY_AUTO_FREE char *copy = strndup(text.data, text.size);
    if (!copy) {
        return cubby_null();
    }
    for (char *plus = copy; in_query && (plus = strchr(plus, '+'));) {
        *plus = ' ';
    }
    return cubby_string_text((cubby_text){copy, microhttpd.http_unescape(copy)});
}

const char *http_reason(int status) {
    return microhttpd.get_reason_phrase_for((unsigned)status);
}

static unsigned timeout_seconds(const service *served) {
    return (unsigned)((served->settings.client_timeout_ms + 999) / 1000);
}

/* The client is not to blame for the time that a handler takes. */
static void run_clock(const call *self, bool running) {
    microhttpd.set_connection_option(self->http, MHD_CONNECTION_OPTION_TIMEOUT,
                                     running ? timeout_seconds(self->server->service) : 0U);
}

static int socket_of(struct MHD_Connection *http) {
    return microhttpd.get_connection_info(http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static enum MHD_Result add_header(void *headers, enum MHD_ValueKind kind, const char *name,
                                  const char *value) {
    (void)kind;
    CUBBY_AUTO_FREE char *key = strdup(name);
    for (char *letter = key; letter && *letter; letter++) {
        *letter = (char)tolower((unsigned char)*letter);
    }
    if (key && value) {
        const char *earlier = cubby_get_string(headers, key, NULL);
        cubby_object_set_take(headers, key,
                              earlier ? cubby_string_printf("%s, %s", earlier, value)
                                      : cubby_string(value));
    }
    return MHD_YES;
}

static cubby_value *head_of(const call *self, const char *method) {
    cubby_value *headers = cubby_object();
    microhttpd.get_connection_values(self->http, MHD_HEADER_KIND, add_header, headers);
    cubby_text path = {self->target, strcspn(self->target, "?")};
    const char *query = path.data + path.size;
    cubby_value *head =
        CUBBY_OBJECT_OF({"method", cubby_string(method)}, {"path", cubby_string_text(path)},
                        {"query", cubby_string(*query ? query + 1 : query)}, {"headers", headers});
    cubby_object_set_take(head, "upgrade", cubby_bool(request_wants_websocket(head)));
    return head;
}

static ssize_t pull_body(void *user, uint64_t position, char *out, size_t max_bytes) {
    (void)position;
    call *self = user;
    run_clock(self, false);
    ssize_t size = exchange_pull(self->request->exchange, out, max_bytes);
    run_clock(self, true);
    return size > 0    ? size
           : size == 0 ? MHD_CONTENT_READER_END_OF_STREAM
                       : MHD_CONTENT_READER_END_WITH_ERROR;
}

static enum MHD_Result queue_answer(call *self, const exchange_answer *answer) {
    cubby_text body = cubby_as_text(answer->body);
    uint64_t size = answer->stream_size < 0 ? MHD_SIZE_UNKNOWN : (uint64_t)answer->stream_size;
    struct MHD_Response *response =
        answer->body
            ? microhttpd.create_response_from_buffer(body.size, (void *)body.data,
                                                     MHD_RESPMEM_PERSISTENT)
            : microhttpd.create_response_from_callback(size, BLOCK_BYTES, pull_body, self, NULL);
    if (!response) {
        return MHD_NO;
    }
    for (size_t i = 0; i < cubby_count(answer->headers); i++) {
        microhttpd.add_response_header(response, cubby_key_at(answer->headers, i).data,
                                       cubby_as_string(cubby_at(answer->headers, i), ""));
    }
    if (cubby_cancel_is_set(self->server->service->context.draining) || answer->status == 503) {
        microhttpd.add_response_header(response, "Connection", "close");
    }
    enum MHD_Result result =
        microhttpd.queue_response(self->http, (unsigned)answer->status, response);
    microhttpd.destroy_response(response);
    return result;
}

static void *run_handler(void *user) {
    handled = user;
    request_run(handled->request);
    return NULL;
}

/* An answer that comes before the body has been read closes the connection, and a client that is
 * still sending may never see it. So the body is dropped first, unless that could cost much. */
static bool answers_before_body(const door_request *request) {
    const char *length = door_header(request, "content-length");
    bool large = door_header(request, "transfer-encoding") ||
                 (length && strtoull(length, NULL, 10) > MAX_DROPPED_GUEST_BYTES);
    return door_header(request, "expect") || (large && !request->authorised);
}

static enum MHD_Result begin_request(call *self, const char *method) {
    service *served = self->server->service;
    connection *from =
        microhttpd.get_connection_info(self->http, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
            ->socket_context;
    CUBBY_AUTO_VALUE cubby_value *head = head_of(self, method);
    if (request_wants_websocket(head)) {
        late_upgrade_serve(served, from, socket_of(self->http), head);
        return MHD_NO;
    }
    door_request *request = self->request = request_new_take(served, CUBBY_MOVE(head));
    if (!request || !(request->exchange = exchange_new(socket_of(self->http), request->cancel))) {
        return MHD_NO;
    }
    request->http = self->http;
    cubby_error error;
    if (request_check(request, from, &error) == 0) {
        self->has_handler = pthread_create(&self->handler, NULL, run_handler, self) == 0;
        cubby_fail(&error, CUBBY_BUSY, "the service cannot start another thread");
    }
    if (!self->has_handler) {
        request_reject(request, &error);
    }
    const exchange_answer *answer = exchange_await_turn(request->exchange);
    return answer && answers_before_body(request) ? queue_answer(self, answer) : MHD_YES;
}

static bool form_feed(form *reading, cubby_text piece) {
    reading->broken = reading->broken ||
                      microhttpd.post_process(reading->parser, piece.data, piece.size) != MHD_YES;
    return !reading->broken;
}

/* A form is parsed here, and its handler woken only at the end or by a failure: two wake-ups for
 * each piece cost more than all the copying. */
static void offer_body(call *self, cubby_text piece) {
    exchange *meeting = self->request->exchange;
    if (!exchange_await_turn(meeting) && !(self->form && form_feed(self->form, piece))) {
        exchange_offer(meeting, piece);
    }
}

static enum MHD_Result on_request(void *user, struct MHD_Connection *http, const char *url,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **slot) {
    (void)user, (void)http, (void)url, (void)version;
    call *self = *slot;
    if (!self || !self->target) {
        return MHD_NO;
    }
    enum MHD_Result result = MHD_YES;
    run_clock(self, false);
    if (!self->request) {
        result = begin_request(self, method);
    } else if (*upload_size > 0) {
        offer_body(self, (cubby_text){upload, *upload_size});
        *upload_size = 0;
    } else {
        result = queue_answer(self, exchange_await_answer(self->request->exchange));
    }
    run_clock(self, true);
    return result;
}

/* Only here is the target seen before the library decodes it. */
static void *on_first_line(void *server, const char *target, struct MHD_Connection *http) {
    call *self = malloc(sizeof *self);
    if (self) {
        *self = (call){.server = server, .http = http, .target = strdup(target ? target : "")};
    }
    return self;
}

static void on_completed(void *user, struct MHD_Connection *http, void **slot,
                         enum MHD_RequestTerminationCode ending) {
    (void)user, (void)http;
    call *self = CUBBY_MOVE(*slot);
    if (!self) {
        return;
    }
    if (self->has_handler) {
        if (ending != MHD_REQUEST_TERMINATED_COMPLETED_OK) {
            cubby_cancel_set(self->request->cancel);
        }
        exchange_abandon(self->request->exchange);
        pthread_join(self->handler, NULL);
    }
    if (self->request) {
        request_free(self->request);
    }
    free(self->target);
    free(self);
}

static void on_connection(void *user, struct MHD_Connection *http, void **slot,
                          enum MHD_ConnectionNotificationCode event) {
    http_server *server = user;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *slot = connections_unpark(server->service->connections, socket_of(http));
    } else if (*slot) {
        connection_release(CUBBY_MOVE(*slot));
    }
}

int http_server_open(service *served, http_server **opened, cubby_error *error) {
    CUBBY_TRY(microhttpd_load(error));
    CUBBY_AUTO_FREE http_server *server = malloc(sizeof *server);
    if (!server) {
        return cubby_fail_memory(error);
    }
    server->service = served;
    server->daemon = microhttpd.start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_NO_LISTEN_SOCKET |
            MHD_USE_ITC,
        0, NULL, NULL, on_request, NULL, MHD_OPTION_URI_LOG_CALLBACK, on_first_line, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL, MHD_OPTION_NOTIFY_CONNECTION,
        on_connection, server, MHD_OPTION_CONNECTION_LIMIT, (unsigned)NO_CONNECTION_LIMIT,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, timeout_seconds(served), MHD_OPTION_END);
    if (!server->daemon) {
        return cubby_fail_errno(error, "cannot start the HTTP server");
    }
    *opened = CUBBY_MOVE(server);
    return 0;
}

void http_server_close(http_server *server) {
    if (server) {
        microhttpd.stop_daemon(server->daemon);
        free(server);
    }
}

void http_server_add_take(http_server *server, connection *from, int fd) {
    struct sockaddr_storage own = {0};
    socklen_t size = sizeof own;
    getsockname(fd, (struct sockaddr *)&own, &size); /* The library wants only its family. */
    connection_park(from, fd);
    if (microhttpd.add_connection(server->daemon, fd, (struct sockaddr *)&own, size) != MHD_YES) {
        connection_release(from);
    }
}

static enum MHD_Result on_form_piece(void *user, enum MHD_ValueKind kind, const char *field,
                                     const char *file_name, const char *content_type,
                                     const char *encoding, const char *data, uint64_t offset,
                                     size_t size) {
    (void)kind, (void)file_name, (void)content_type, (void)encoding, (void)offset;
    form *reading = user;
    if (reading->result == 0) {
        reading->result = reading->sink(reading->user, field ? field : "", (cubby_text){data, size},
                                        reading->error);
    }
    return reading->result < 0 ? MHD_NO : MHD_YES;
}

int door_read_form(door_request *request, door_form_sink *sink, void *user, cubby_error *error) {
    form reading = {.sink = sink, .user = user, .error = error};
    reading.parser = request->http ? microhttpd.create_post_processor(request->http, FORM_BYTES,
                                                                      on_form_piece, &reading)
                                   : NULL;
    if (!reading.parser) {
        return cubby_fail(error, CUBBY_INVALID, "the body must be multipart/form-data");
    }
    handled->form = &reading;
    cubby_text piece;
    int result;
    do {
        result = door_read(request, &piece, error);
    } while (result == 0 && piece.size > 0 && form_feed(&reading, piece));
    handled->form = NULL;
    reading.broken |= microhttpd.destroy_post_processor(reading.parser) != MHD_YES;
    CUBBY_TRY(result);
    CUBBY_TRY(reading.result);
    return reading.broken ? cubby_fail(error, CUBBY_INVALID, "the form is broken or cut short") : 0;
}

/* A request's body, and the ways to answer it: whole, streamed, refused or upgraded. */
#include "box/service/http.h"
#include "box/service/request.h"
#include "sdk/core/file.h"

#include <assert.h>
#include <cubby/encoding.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

enum {
    MAX_ANSWER_BYTES = 64 << 20,
    MAX_HEAD_BYTES = 64 << 10,
    RAW_ANSWER_TIMEOUT_MS = 1000,
    CLOSE_GOING_AWAY = 1001,
};

static const struct {
    int code, status;
} statuses[] = {
    {CUBBY_INVALID, 400}, {CUBBY_DENIED, 403},    {CUBBY_NOT_FOUND, 404},   {CUBBY_TIMED_OUT, 408},
    {CUBBY_EXISTS, 409},  {CUBBY_TOO_LARGE, 413}, {CUBBY_LIMIT, 429},       {CUBBY_REMOTE, 502},
    {CUBBY_BUSY, 503},    {CUBBY_CANCELLED, 503}, {CUBBY_UNAVAILABLE, 503},
};

static int status_of_code(int code) {
    for (size_t i = 0; i < CUBBY_COUNT(statuses); i++) {
        if (statuses[i].code == code) {
            return statuses[i].status;
        }
    }
    return 500;
}

static int code_of_status(int status) {
    for (size_t i = 0; i < CUBBY_COUNT(statuses); i++) {
        if (statuses[i].status == status) {
            return statuses[i].code;
        }
    }
    return status == 401 ? CUBBY_DENIED : status < 500 ? CUBBY_INVALID : CUBBY_SYSTEM;
}

int door_refuse(door_request *request, int status, cubby_error *error, const char *format, ...) {
    CUBBY_AUTO_BUFFER cubby_buffer message = cubby_buffer_init(MAX_HEAD_BYTES);
    va_list arguments;
    va_start(arguments, format);
    cubby_buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    request->refusal_status = status;
    return cubby_fail(error, code_of_status(status), "%s", cubby_buffer_text(&message).data);
}

void request_reject(door_request *request, const cubby_error *error) {
    int status = request->refusal_status ? request->refusal_status : status_of_code(error->code);
    CUBBY_AUTO_VALUE cubby_value *body =
        request->door && request->door->refusal
            ? request->door->refusal(status, error)
            : CUBBY_OBJECT_OF(
                  {"error", CUBBY_OBJECT_OF({"code", cubby_string(cubby_code_name(error->code))},
                                            {"message", cubby_string(error->message)})});
    if (door_reply_json(request, status, body, NULL) < 0 && !request->answered) {
        door_reply(request, status, NULL, cubby_text_of(""), NULL);
    }
}

int door_read(door_request *request, cubby_text *piece, cubby_error *error) {
    if (request->replays) {
        request->replays = false;
        *piece = cubby_buffer_text(&request->body);
        return 0;
    }
    if (!request->exchange || request->answered) {
        *piece = cubby_text_of("");
        return 0;
    }
    return exchange_read(request->exchange, piece, error);
}

int door_read_all(door_request *request, cubby_buffer *body, cubby_error *error) {
    cubby_text piece;
    do {
        CUBBY_TRY(door_read(request, &piece, error));
    } while (piece.size > 0 && cubby_buffer_append_text(body, piece) == 0);
    return cubby_buffer_check(body, "the request's body", error);
}

static int parse_body(const cubby_buffer *body, cubby_value **value, cubby_error *error) {
    cubby_text text = cubby_text_trim(cubby_text_skip_bom(cubby_buffer_text(body)));
    *value = NULL;
    return text.size == 0 ? 0 : cubby_json_parse(text, value, error);
}

int door_read_json(door_request *request, cubby_value **value, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer body = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(door_read_all(request, &body, error));
    return parse_body(&body, value, error);
}

int door_peek_json(door_request *request, cubby_value **value, cubby_error *error) {
    if (!request->replays) {
        CUBBY_TRY(door_read_all(request, &request->body, error));
        request->replays = true;
    }
    return parse_body(&request->body, value, error);
}

void door_set_header(door_request *request, const char *name, const char *value) {
    if (!request->answered && !strpbrk(value, "\r\n")) {
        cubby_object_set_take(request->answer_headers, name, cubby_string(value));
    }
}

/* A websocket request never reaches the HTTP library, so its refusal is written here. */
static int reply_raw(door_request *request, int status, cubby_text body, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_ANSWER_BYTES);
    cubby_buffer_printf(&out, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: %zu\r\n",
                        status, http_reason(status), body.size);
    const cubby_value *headers = request->answer_headers;
    for (size_t i = 0; i < cubby_count(headers); i++) {
        cubby_buffer_printf(&out, "%s: %s\r\n", cubby_key_at(headers, i).data,
                            cubby_as_string(cubby_at(headers, i), ""));
    }
    cubby_buffer_append_string(&out, "\r\n");
    cubby_buffer_append_text(&out, body);

    /* Closing with the request unread would reset the connection and lose the answer. */
    char unread[MAX_HEAD_BYTES];
    recv(request->upgrade_fd, unread, sizeof unread, MSG_DONTWAIT);
    return fd_write_all(request->upgrade_fd, cubby_buffer_text(&out),
                        cubby_wait_for(RAW_ANSWER_TIMEOUT_MS), "the client", error);
}

static int answer_take(door_request *request, const char *content_type, exchange_answer answer,
                       cubby_error *error) {
    assert(!request->answered);
    if (content_type) {
        door_set_header(request, "Content-Type", content_type);
    }
    request->answered = true;
    if (!request->exchange) {
        CUBBY_AUTO_VALUE cubby_value *body = answer.body;
        return reply_raw(request, answer.status, cubby_as_text(body), error);
    }
    answer.headers = CUBBY_MOVE(request->answer_headers);
    exchange_answer_take(request->exchange, answer);
    return 0;
}

static int reply_take(door_request *request, int status, const char *content_type,
                      cubby_value *body, cubby_error *error) {
    if (cubby_value_failed(body)) {
        cubby_value_free(body);
        return cubby_fail_memory(error);
    }
    return answer_take(request, content_type, (exchange_answer){.status = status, .body = body},
                       error);
}

int door_reply(door_request *request, int status, const char *content_type, cubby_text body,
               cubby_error *error) {
    return reply_take(request, status, content_type, cubby_bytes(body.data, body.size), error);
}

int door_reply_json(door_request *request, int status, const cubby_value *body,
                    cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_ANSWER_BYTES);
    CUBBY_TRY(cubby_json_write(&text, body, error));
    return reply_take(request, status, "application/json", cubby_bytes_take(&text), error);
}

int door_reply_stream(door_request *request, int status, const char *content_type, int64_t size,
                      cubby_error *error) {
    if (!request->exchange) {
        return cubby_fail(error, CUBBY_INVALID, "this route takes no websocket");
    }
    return answer_take(request, content_type,
                       (exchange_answer){.status = status, .stream_size = size}, error);
}

int door_write(door_request *request, cubby_text bytes, cubby_error *error) {
    assert(request->answered && request->exchange);
    return exchange_write(request->exchange, bytes, error);
}

size_t door_max_reply_bytes(const door_request *request) {
    return (size_t)request->service->settings.max_reply_bytes;
}

int door_upgrade(door_request *request, const websocket_options *options, websocket **socket,
                 cubby_error *error) {
    if (request->upgrade_fd < 0) {
        return door_refuse(request, 426, error, "this route takes only a websocket");
    }
    request->answered = true;
    service *served = request->service;
    cubby_wait wait = cubby_wait_within(door_wait(request), served->settings.client_timeout_ms);
    return websocket_adopt_take(served->loop, cubby_fd_move(&request->upgrade_fd), options, wait,
                                socket, error);
}

int door_serve_rpc(door_request *request, const rpc_options *options, cubby_error *error) {
    websocket *socket = NULL;
    websocket_options limits = {.subprotocol = RPC_SUBPROTOCOL,
                                .max_send_bytes = door_max_reply_bytes(request)};
    CUBBY_TRY(door_upgrade(request, &limits, &socket, error));
    rpc *link = NULL;
    CUBBY_TRY(rpc_open_take(socket, options, &link, error));
    if (door_await_drain(request, rpc_ended(link))) {
        rpc_drain(link, door_wait(request), error);
        websocket_close(socket, CLOSE_GOING_AWAY, "the service is stopping");
    }
    rpc_free(link);
    return 0;
}

cubby_value *door_time(int64_t epoch_ms) {
    time_t seconds = (time_t)(epoch_ms / 1000);
    struct tm parts;
    char text[32];
    if (epoch_ms <= 0 || !gmtime_r(&seconds, &parts) ||
        !strftime(text, sizeof text, "%FT%T", &parts)) {
        return cubby_null();
    }
    return cubby_string_printf("%s.%03dZ", text, (int)(epoch_ms % 1000));
}

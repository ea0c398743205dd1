/* Passes a request to another replica and its answer back, a piece at a time. */
#include "box/service/forward.h"

#include "box/cluster/upstream.h"
#include "box/service/request.h"
#include "box/service/tunnel.h"
#include "sdk/core/file.h"
#include "sdk/net/listener.h"

#include <cubby/encoding.h>

enum {
    MAX_WHOLE_ANSWER_BYTES = 64 << 10, /* A stream costs more hand-overs between threads. */
    FETCH_TIMEOUT_MS = 30000,
};

static cubby_value *onward_headers(const door_request *request, bool keep_framing) {
    const cubby_value *given = cubby_get(request->head, "headers");
    cubby_value *headers = CUBBY_OBJECT_OF({FORWARDED_HEADER, cubby_string("1")});
    for (size_t i = 0; i < cubby_count(given); i++) {
        cubby_text name = cubby_key_at(given, i);
        if (keep_framing || !upstream_is_framing(name.data)) {
            cubby_object_set_text_take(headers, name, cubby_value_ref(cubby_at(given, i)));
        }
    }
    return headers;
}

static int send_head_take(const door_request *request, upstream *far, cubby_value *headers,
                          cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *head = cubby_value_copy(request->head);
    cubby_object_set_take(head, "headers", headers);
    return tunnel_write_head(upstream_fd(far), head, door_wait(request), error);
}

/* The far side closes a connection that is idle for its client timeout, taken to be ours. */
static int connect_to(const door_request *request, replica *other, upstream **far,
                      cubby_error *error) {
    return upstream_open(other, request->service->settings.client_timeout_ms / 2,
                         door_wait(request), far, error);
}

static int pass_websocket(door_request *request, upstream *far, cubby_error *error) {
    CUBBY_TRY(send_head_take(request, far, onward_headers(request, true), error));
    CUBBY_AUTO_VALUE cubby_value *consumed = NULL;
    CUBBY_TRY(request_read(request->upgrade_fd, door_wait(request), &consumed, error));
    request->answered = true;
    tunnel_run(request->upgrade_fd, upstream_fd(far), request->service->context.draining);
    return 0;
}

static int send_piece(upstream *far, cubby_text piece, bool chunked, cubby_wait wait,
                      cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer chunk = cubby_buffer_init(piece.size + 32);
    if (chunked) {
        cubby_buffer_printf(&chunk, "%zx\r\n", piece.size);
        cubby_buffer_append_text(&chunk, piece);
        cubby_buffer_append_string(&chunk, "\r\n");
        CUBBY_TRY(cubby_buffer_check(&chunk, "the request's body", error));
        piece = cubby_buffer_text(&chunk);
    }
    return fd_write_all(upstream_fd(far), piece, wait, "a request", error);
}

static int send_request(door_request *request, upstream *far, cubby_error *error) {
    bool chunked = door_header(request, "transfer-encoding") != NULL;
    const char *framing = chunked ? "transfer-encoding" : "content-length";
    const char *value = chunked ? "chunked" : door_header(request, framing);
    cubby_value *headers = onward_headers(request, false);
    if (value) {
        cubby_object_set_take(headers, framing, cubby_string(value));
    }
    CUBBY_TRY(send_head_take(request, far, headers, error));
    for (cubby_text piece = {.size = value != NULL}; piece.size > 0;) {
        CUBBY_TRY(door_read(request, &piece, error));
        CUBBY_TRY(send_piece(far, piece, chunked, door_wait(request), error));
    }
    return 0;
}

static int read_whole(upstream *far, cubby_wait wait, cubby_buffer *body, cubby_error *error) {
    cubby_text piece;
    do {
        CUBBY_TRY(upstream_read(far, wait, &piece, error));
    } while (piece.size > 0 && cubby_buffer_append_text(body, piece) == 0);
    return cubby_buffer_check(body, "another replica's answer", error);
}

static int pass_answer(door_request *request, upstream *far, cubby_error *error) {
    cubby_wait wait = door_wait(request);
    bool bodiless = cubby_text_equals(cubby_get_text(request->head, "method"), "HEAD");
    upstream_head head;
    CUBBY_TRY(upstream_read_head(far, bodiless, wait, &head, error));
    bool whole = !bodiless && head.size >= 0 && head.size <= MAX_WHOLE_ANSWER_BYTES;
    CUBBY_AUTO_BUFFER cubby_buffer body = cubby_buffer_init(MAX_WHOLE_ANSWER_BYTES);
    CUBBY_TRY(whole ? read_whole(far, wait, &body, error) : 0);
    cubby_object_merge(request->answer_headers, head.headers);
    if (whole) {
        return door_reply(request, head.status, NULL, cubby_buffer_text(&body), error);
    }
    CUBBY_TRY(door_reply_stream(request, head.status, NULL, head.size, error));
    for (;;) {
        cubby_text piece;
        CUBBY_TRY(upstream_read(far, wait, &piece, error));
        if (piece.size == 0) {
            return 0;
        }
        CUBBY_TRY(door_write(request, piece, error));
    }
}

int door_forward_to(door_request *request, replica *other, cubby_error *error) {
    if (!other) {
        return 0;
    }
    request->service->forwarded_total++;
    AUTO_UPSTREAM upstream *far = NULL;
    CUBBY_TRY(connect_to(request, other, &far, error));
    if (request->upgrade_fd >= 0) {
        return pass_websocket(request, far, error);
    }
    if (send_request(request, far, error) < 0 || pass_answer(request, far, error) < 0) {
        /* Not 502 or 503, on which clients repeat a call. */
        return door_refuse(request, 500, error,
                           "the replica %s went down during the call, which may have run: %s",
                           replica_address(other), error->message);
    }
    return 0;
}

int door_forward(door_request *request, const cluster_target *target, cubby_error *error) {
    replica *owner = NULL;
    CUBBY_TRY(cluster_locate(request->service->context.cluster, target, door_wait(request), &owner,
                             error));
    return door_forward_to(request, owner, error);
}

static int fetch(door_request *request, replica *other, const cubby_value *head, int *status,
                 cubby_value **body, cubby_error *error) {
    cubby_wait wait = cubby_wait_within(door_wait(request), FETCH_TIMEOUT_MS);
    AUTO_UPSTREAM upstream *far = NULL;
    CUBBY_TRY(connect_to(request, other, &far, error));
    CUBBY_TRY(tunnel_write_head(upstream_fd(far), head, wait, error));
    upstream_head answer;
    CUBBY_TRY(upstream_read_head(far, false, wait, &answer, error));
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(read_whole(far, wait, &text, error));
    *status = answer.status;
    return answer.status == 200 ? cubby_json_parse(cubby_buffer_text(&text), body, error)
                                : cubby_fail(error, CUBBY_REMOTE, "it answered HTTP %d: %.500s",
                                             answer.status, cubby_buffer_text(&text).data);
}

int door_fetch(door_request *request, replica *other, const char *path, const char *query,
               cubby_value **body, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *head = CUBBY_OBJECT_OF(
        {"method", cubby_string("GET")}, {"path", cubby_string(path)},
        {"query", cubby_string(query)}, {"headers", onward_headers(request, false)});
    int status = 0;
    other = other ?: cluster_own_replica(request->service->context.cluster);
    if (fetch(request, other, head, &status, body, error) < 0) {
        return cubby_fail(error, status == 404 ? CUBBY_NOT_FOUND : CUBBY_UNAVAILABLE,
                          "cannot ask the replica %s: %s", replica_address(other), error->message);
    }
    return 0;
}

int door_mirror(door_request *request, const char *const *header_names, bool carry_codes,
                mirror **made, cubby_error *error) {
    *made = NULL;
    if (!request_may_forward(request)) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *headers = CUBBY_OBJECT_OF({FORWARDED_HEADER, cubby_string("1")});
    for (const char *const *name = header_names; *name; name++) {
        cubby_object_set_take(headers, *name, cubby_string(door_header(request, *name) ?: ""));
    }
    *made =
        mirror_new(request->service->context.cluster, request->route->path, headers, carry_codes);
    return *made ? 0 : cubby_fail_memory(error);
}

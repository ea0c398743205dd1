/* What libwebsockets reports of a connection: its handshake, its messages and its end. */
#include "sdk/net/websocket_loop.h"

#include <string.h>
#include <time.h>

#define CUT_HEAD_BYTES 256

void websocket_note_ending(websocket *socket, int code, const char *message) {
    CUBBY_LOCK(&socket->mutex);
    if (socket->ending.code == 0 && code != 0) {
        cubby_fail(&socket->ending, code, "%s", message);
    }
}

void websocket_finish(websocket *socket) {
    if (socket->connection) {
        lws_set_opaque_user_data(CUBBY_MOVE(socket->connection), NULL);
    }
    if (socket->established || socket->upgrade) {
        websocket_note_ending(socket, CUBBY_DISCONNECTED, "the connection was lost");
    } else {
        websocket_note_ending(socket, CUBBY_UNAVAILABLE, "nothing answers there");
    }
    {
        CUBBY_LOCK(&socket->mutex);
        socket->finished = true;
        pthread_cond_broadcast(&socket->incoming.changed);
        pthread_cond_broadcast(&socket->outgoing.changed);
    }
    cubby_cancel_set(socket->ended);
    websocket_release(socket);
}

static int on_headers(websocket *socket, unsigned char **at, size_t room) {
    unsigned char *end = *at + room;
    for (size_t i = 0; i < cubby_count(socket->dial.headers); i++) {
        char name[128];
        lws_snprintf(name, sizeof name, "%s:", cubby_key_at(socket->dial.headers, i).data);
        cubby_text text = cubby_as_text(cubby_at(socket->dial.headers, i));
        if (text.size > room ||
            lws_add_http_header_by_name(socket->connection, (uint8_t *)name,
                                        (const uint8_t *)text.data, (int)text.size, at, end)) {
            websocket_note_ending(socket, CUBBY_TOO_LARGE, "the request's headers are too long");
            return -1;
        }
    }
    return 0;
}

/* libwebsockets has refused any subprotocol but ours by now. */
static void on_server_headers(websocket *socket) {
    if (lws_hdr_total_length(socket->connection, WSI_TOKEN_PROTOCOL) > 0) {
        memcpy(socket->agreed, socket->offered, sizeof socket->agreed);
    }
}

static void on_established(websocket *socket) {
    CUBBY_LOCK(&socket->mutex);
    socket->established = true;
    pthread_cond_broadcast(&socket->outgoing.changed);
}

/* Retry-After is a count of seconds, or a date. */
static int64_t retry_after_ms(struct lws *connection) {
    char text[64] = "";
    struct tm date = {0};
    lws_hdr_copy(connection, text, sizeof text, WSI_TOKEN_HTTP_RETRY_AFTER);
    int64_t seconds = strptime(text, "%a, %d %b %Y %T GMT", &date) ? timegm(&date) - time(NULL)
                                                                   : strtoll(text, NULL, 10);
    return seconds <= 0 ? 0 : (seconds < INT32_MAX ? seconds : INT32_MAX) * 1000;
}

static void refusal_note(websocket *socket, unsigned status) {
    static const unsigned passing[] = {408, 409, 425, 429, 500, 502, 503, 504, 529};
    for (size_t i = 0; i < CUBBY_COUNT(passing); i++) {
        if (status == passing[i]) {
            CUBBY_LOCK(&socket->mutex);
            socket->refusal = (dial_refusal){true, retry_after_ms(socket->connection)};
        }
    }
}

static void on_dial_failed(websocket *socket, const char *reason) {
    unsigned status = lws_http_client_http_response(socket->connection);
    refusal_note(socket, status);
    cubby_error cause = {0};
    if (status == HTTP_STATUS_UNAUTHORIZED || status == HTTP_STATUS_FORBIDDEN) {
        cubby_fail(&cause, CUBBY_DENIED, "it refused the token (HTTP %u)", status);
    } else if (status >= HTTP_STATUS_OK) {
        cubby_fail(&cause, CUBBY_UNAVAILABLE, "it answered HTTP %u, not a websocket", status);
    } else if (reason && strcmp(reason, "Unable to connect") != 0) {
        cubby_fail(&cause, CUBBY_UNAVAILABLE, "the websocket handshake failed: %s", reason);
    }
    websocket_note_ending(socket, cause.code, cause.message);
    websocket_finish(socket);
}

static void on_peer_close(websocket *socket, const unsigned char *payload, size_t size) {
    cubby_error cause;
    cubby_fail(&cause, CUBBY_DISCONNECTED, "the peer closed the connection (%d%s%.*s)",
               size >= 2 ? payload[0] << 8 | payload[1] : LWS_CLOSE_STATUS_NO_STATUS,
               size > 2 ? " " : "", size > 2 ? (int)size - 2 : 0,
               size > 2 ? (const char *)payload + 2 : "");
    websocket_note_ending(socket, cause.code, cause.message);
}

static void piece_append(queued_message *message, const void *data, size_t size) {
    cubby_buffer *bytes = &message->bytes;
    if (message->cut) {
        return;
    }
    if (size <= bytes->max_bytes - bytes->size) {
        cubby_buffer_append(bytes, data, size);
        return;
    }
    cubby_text first = bytes->size ? cubby_buffer_text(bytes) : (cubby_text){data, size};
    cubby_buffer head = cubby_buffer_init(CUT_HEAD_BYTES);
    cubby_buffer_append(&head, first.data,
                        first.size < CUT_HEAD_BYTES ? first.size : CUT_HEAD_BYTES);
    cubby_buffer_clear(bytes);
    *bytes = head;
    message->cut = true;
}

static bool shortcut_takes(websocket *socket, const queued_message *message) {
    {
        CUBBY_LOCK(&socket->mutex);
        if (!socket->shortcut || socket->closing || socket->turn_taken ||
            socket->incoming.count > 0 || message->cut || message->bytes.failure) {
            return false;
        }
        socket->turn_taken = true;
    }
    bool taken = socket->shortcut(socket->shortcut_user, message->binary,
                                  cubby_buffer_text(&message->bytes));
    websocket_pass_turn(socket);
    return taken;
}

static int on_piece(websocket *socket, const void *data, size_t size) {
    if (!socket->receiving) {
        socket->receiving = malloc(sizeof *socket->receiving);
        if (!socket->receiving) {
            return -1;
        }
        *socket->receiving = (queued_message){.bytes = cubby_buffer_init(socket->max_receive_bytes),
                                              .binary = lws_frame_is_binary(socket->connection)};
    }
    piece_append(socket->receiving, data, size);
    if (!lws_is_final_fragment(socket->connection)) {
        return 0;
    }
    queued_message *message = CUBBY_MOVE(socket->receiving);
    if (shortcut_takes(socket, message)) {
        queued_message_free(message);
        return 0;
    }
    bool pause = false, wake = false;
    {
        CUBBY_LOCK(&socket->mutex);
        if (!socket->closing) {
            message_queue_push_take(&socket->incoming, CUBBY_MOVE(message));
            pause = socket->reading_paused = message_queue_full(&socket->incoming);
            wake = !socket->turn_taken;
        }
    }
    if (wake) {
        pthread_cond_signal(&socket->incoming.changed);
    }
    queued_message_free(message);
    if (pause) {
        lws_rx_flow_control(socket->connection, 0);
    }
    return 0;
}

/* Gives 1 if that was the message's last fragment. */
static int fragment_write(websocket *socket, const queued_message *message) {
    size_t left = message->bytes.size - socket->sent_bytes;
    size_t size = left < FRAGMENT_BYTES ? left : FRAGMENT_BYTES;
    unsigned char *payload = socket->loop->frame + LWS_PRE;
    memcpy(payload, cubby_buffer_text(&message->bytes).data + socket->sent_bytes, size);
    int flags = lws_write_ws_flags(message->binary ? LWS_WRITE_BINARY : LWS_WRITE_TEXT,
                                   socket->sent_bytes == 0, size == left);
    if (lws_write(socket->connection, payload, size, (enum lws_write_protocol)flags) < 0) {
        return -1;
    }
    socket->sent_bytes = size == left ? 0 : socket->sent_bytes + size;
    return size == left;
}

static int on_writable(websocket *socket) {
    queued_message *message;
    {
        CUBBY_LOCK(&socket->mutex);
        message = STAILQ_FIRST(&socket->outgoing.messages);
        if (!message && socket->closing) {
            lws_close_reason(socket->connection, (enum lws_close_status)socket->close_code,
                             (unsigned char *)socket->close_reason, strlen(socket->close_reason));
            return -1;
        }
    }
    if (!message) {
        return 0;
    }
    int whole = fragment_write(socket, message);
    CUBBY_TRY(whole);
    bool more = true;
    if (whole) {
        {
            CUBBY_LOCK(&socket->mutex);
            message_queue_pop(&socket->outgoing);
            more = socket->outgoing.count > 0 || socket->closing;
            pthread_cond_broadcast(&socket->outgoing.changed);
        }
        queued_message_free(message);
    }
    if (more) {
        lws_callback_on_writable(socket->connection);
    }
    return 0;
}

/* A connection has events before the call that makes it returns, so the first one binds it. */
static websocket *socket_of(struct lws *connection, enum lws_callback_reasons reason) {
    websocket *socket = lws_get_opaque_user_data(connection);
    if (!socket && reason == LWS_CALLBACK_SERVER_NEW_CLIENT_INSTANTIATED) {
        socket = ((websocket_loop *)lws_context_user(lws_get_context(connection)))->adopting;
        lws_set_opaque_user_data(connection, socket);
    }
    if (!socket || socket->finished) {
        return NULL;
    }
    socket->connection = connection;
    return socket;
}

int websocket_on_event(struct lws *connection, enum lws_callback_reasons reason, void *user,
                       void *data, size_t size) {
    (void)user;
    if (reason == LWS_CALLBACK_HTTP) {
        return -1;
    }
    websocket *socket = connection ? socket_of(connection, reason) : NULL;
    if (!socket) {
        return 0;
    }
    switch (reason) {
    case LWS_CALLBACK_CLIENT_APPEND_HANDSHAKE_HEADER:
        return on_headers(socket, data, size);
    case LWS_CALLBACK_OPENSSL_PERFORM_SERVER_CERT_VERIFICATION:
        if (size == 0) { /* OpenSSL's verdict. */
            websocket_note_ending(socket, CUBBY_UNAVAILABLE,
                                  "its TLS certificate is untrusted, expired or for another name");
        }
        return size == 0;
    case LWS_CALLBACK_CLIENT_FILTER_PRE_ESTABLISH:
        on_server_headers(socket);
        return 0;
    case LWS_CALLBACK_CLIENT_ESTABLISHED:
    case LWS_CALLBACK_ESTABLISHED:
        on_established(socket);
        return 0;
    case LWS_CALLBACK_RECEIVE:
    case LWS_CALLBACK_CLIENT_RECEIVE:
        return on_piece(socket, data, size);
    case LWS_CALLBACK_SERVER_WRITEABLE:
    case LWS_CALLBACK_CLIENT_WRITEABLE:
        return on_writable(socket);
    case LWS_CALLBACK_WS_PEER_INITIATED_CLOSE:
        on_peer_close(socket, data, size);
        return 0;
    case LWS_CALLBACK_CLIENT_CONNECTION_ERROR:
        on_dial_failed(socket, data);
        return 0;
    case LWS_CALLBACK_CLOSED:
    case LWS_CALLBACK_CLIENT_CLOSED:
    case LWS_CALLBACK_WSI_DESTROY:
        websocket_finish(socket);
        return 0;
    default:
        return 0;
    }
}

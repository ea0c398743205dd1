/* The I/O thread, and the only user of libwebsockets. */
#include "sdk/net/websocket_state.h"

#include <libwebsockets.h>
#include <signal.h>
#include <string.h>

#define FRAGMENT_BYTES ((size_t)128 << 10) /* 128 to the largest message; LangBot takes 4096. */
#define MAX_HEADER_BYTES 16384
#define CUT_HEAD_BYTES 256
#define MAX_CONNECTIONS 2048 /* Else libwebsockets fills tables as long as `ulimit -n`. */
#define HANDSHAKE_TIMEOUT_S 60
#define PLAIN_PROTOCOL "cubby"

struct websocket_loop {
    struct lws_context *context;
    pthread_t thread;

    pthread_mutex_t mutex;
    STAILQ_HEAD(, websocket) changed;
    bool stopping;

    /* The I/O thread's own. */
    struct lws_vhost *server;
    struct lws_vhost *clients[2][2]; /* By TLS and IPv6, each made on first use. */
    struct lws_protocols protocols[3];
    char subprotocol[WEBSOCKET_SUBPROTOCOL_SIZE]; /* The second one's name. */
    websocket *adopting;
    unsigned char frame[LWS_PRE + FRAGMENT_BYTES];
};

/* A TCP client probes a silent host. A server leaves that to TCP, as clients may stop reading. */
static const lws_retry_bo_t probing = {.secs_since_valid_ping = 30, .secs_since_valid_hangup = 90};
static const lws_retry_bo_t trusting = {0};

static void ending_note(websocket *socket, int code, const char *message) {
    CUBBY_LOCK(&socket->mutex);
    if (socket->ending.code == 0 && code != 0) {
        cubby_fail(&socket->ending, code, "%s", message);
    }
}

/* Parts the socket from its connection, and drops the connection's reference. */
static void socket_finish(websocket *socket) {
    if (socket->connection) {
        lws_set_opaque_user_data(CUBBY_MOVE(socket->connection), NULL);
    }
    if (socket->established || socket->upgrade) {
        ending_note(socket, CUBBY_DISCONNECTED, "the connection was lost");
    } else {
        ending_note(socket, CUBBY_UNAVAILABLE, "nothing answers there");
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
            ending_note(socket, CUBBY_TOO_LARGE, "the request's headers are too long");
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

static void on_dial_failed(websocket *socket, const char *reason) {
    unsigned status = lws_http_client_http_response(socket->connection);
    cubby_error cause = {0};
    if (status == HTTP_STATUS_UNAUTHORIZED || status == HTTP_STATUS_FORBIDDEN) {
        cubby_fail(&cause, CUBBY_DENIED, "it refused the token (HTTP %u)", status);
    } else if (status >= HTTP_STATUS_OK) {
        cubby_fail(&cause, CUBBY_UNAVAILABLE, "it answered HTTP %u, not a websocket", status);
    } else if (reason && strcmp(reason, "Unable to connect") != 0) {
        cubby_fail(&cause, CUBBY_UNAVAILABLE, "the websocket handshake failed: %s", reason);
    }
    ending_note(socket, cause.code, cause.message);
    socket_finish(socket);
}

static void on_peer_close(websocket *socket, const unsigned char *payload, size_t size) {
    cubby_error cause;
    cubby_fail(&cause, CUBBY_DISCONNECTED, "the peer closed the connection (%d%s%.*s)",
               size >= 2 ? payload[0] << 8 | payload[1] : LWS_CLOSE_STATUS_NO_STATUS,
               size > 2 ? " " : "", size > 2 ? (int)size - 2 : 0,
               size > 2 ? (const char *)payload + 2 : "");
    ending_note(socket, cause.code, cause.message);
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
    bool pause = false;
    {
        CUBBY_LOCK(&socket->mutex);
        if (!socket->closing) {
            message_queue_push_take(&socket->incoming, CUBBY_MOVE(message));
            pause = socket->reading_paused = message_queue_full(&socket->incoming);
        }
    }
    pthread_cond_signal(&socket->incoming.changed);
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

static int on_event(struct lws *connection, enum lws_callback_reasons reason, void *user,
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
            ending_note(socket, CUBBY_UNAVAILABLE,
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
        socket_finish(socket);
        return 0;
    default:
        return 0;
    }
}

static struct lws_vhost *vhost_new(websocket_loop *loop, int port, uint64_t options) {
    struct lws_context_creation_info settings = {
        .port = port,
        .protocols = loop->protocols,
        .options = options,
        .http_proxy_address = "", /* NULL would read http_proxy from the environment. */
        .retry_and_idle_policy = &trusting,
    };
    return lws_create_vhost(loop->context, &settings);
}

static struct lws_vhost *client_vhost(websocket_loop *loop, bool tls, bool ipv6) {
    struct lws_vhost **vhost = &loop->clients[tls][ipv6];
    if (!*vhost) {
        *vhost = vhost_new(loop, CONTEXT_PORT_NO_LISTEN,
                           (tls ? LWS_SERVER_OPTION_DO_SSL_GLOBAL_INIT : 0) |
                               (ipv6 ? 0 : LWS_SERVER_OPTION_DISABLE_IPV6));
    }
    return *vhost;
}

static void dial_start(websocket *socket) {
    const cubby_value *plan = socket->dial.plan;
    const char *address = cubby_get_string(plan, "address", "");
    bool local = address[0] == '+';
    bool tls = cubby_get_bool(plan, "tls", false);
    struct lws_client_connect_info settings = {
        .context = socket->loop->context,
        .vhost = client_vhost(socket->loop, tls, !local && strchr(address, ':')),
        .address = address,
        .port = (int)cubby_get_int(plan, "port", 0),
        .host = cubby_get_string(plan, "authority", ""),
        .path = cubby_get_string(plan, "target", ""),
        /* A redirect would carry the token elsewhere. */
        .ssl_connection = LCCSCF_HTTP_NO_FOLLOW_REDIRECT | (tls ? LCCSCF_USE_SSL : 0),
        .alpn = "http/1.1",
        .protocol = *socket->offered ? socket->offered : NULL,
        .local_protocol_name = PLAIN_PROTOCOL,
        .opaque_user_data = socket,
        .retry_and_idle_policy = local ? &trusting : &probing,
    };
    struct lws *connection = settings.vhost ? lws_client_connect_via_info(&settings) : NULL;
    if (socket->finished) {
        return;
    }
    socket->connection = connection;
    if (!connection) {
        socket_finish(socket);
    }
}

/* The whole upgrade happens inside this one call. */
static void adopt_start(websocket *socket) {
    websocket_loop *loop = socket->loop;
    cubby_text request = cubby_as_text(socket->upgrade);
    memcpy(loop->subprotocol, socket->agreed, sizeof loop->subprotocol);
    loop->adopting = socket;
    bool adopted = lws_adopt_socket_vhost_readbuf(loop->server, cubby_fd_move(&socket->fd),
                                                  request.data, request.size) != NULL;
    loop->adopting = NULL;
    if (!adopted && !socket->finished) {
        socket->connection = NULL;
        ending_note(socket, CUBBY_BUSY, "there are too many websockets");
        socket_finish(socket);
    }
}

static void socket_serve(websocket *socket) {
    if (!socket->started) {
        socket->started = true;
        atomic_fetch_add(&socket->references, 1);
        (socket->dial.plan ? dial_start : adopt_start)(socket);
    }
    pthread_mutex_lock(&socket->mutex);
    bool abandoned = socket->abandoned;
    bool paused = socket->reading_paused;
    bool has_output = socket->outgoing.count > 0 || socket->closing;
    pthread_mutex_unlock(&socket->mutex);

    struct lws *connection = socket->connection;
    if (connection && abandoned) {
        socket_finish(socket);
        lws_set_timeout(connection, PENDING_TIMEOUT_USER_OK, LWS_TO_KILL_ASYNC);
    } else if (connection && socket->established) {
        lws_rx_flow_control(connection, !paused);
        if (has_output) {
            lws_callback_on_writable(connection);
        }
    }
}

static websocket *changed_take(websocket_loop *loop, bool *stopping) {
    CUBBY_LOCK(&loop->mutex);
    *stopping = loop->stopping;
    websocket *socket = STAILQ_FIRST(&loop->changed);
    if (socket) {
        STAILQ_REMOVE_HEAD(&loop->changed, next_changed);
        socket->listed = false;
    }
    return socket;
}

static void *loop_main(void *argument) {
    websocket_loop *loop = argument;
    for (bool stopping = false; !stopping;) {
        lws_service(loop->context, 0);
        for (websocket *socket; (socket = changed_take(loop, &stopping));) {
            socket_serve(socket);
            websocket_release(socket);
        }
    }
    return NULL;
}

void websocket_loop_notify(websocket *socket) {
    websocket_loop *loop = socket->loop;
    {
        CUBBY_LOCK(&loop->mutex);
        if (socket->listed) {
            return;
        }
        socket->listed = true;
        atomic_fetch_add(&socket->references, 1);
        STAILQ_INSERT_TAIL(&loop->changed, socket, next_changed);
    }
    lws_cancel_service(loop->context);
}

static void loop_destroy(websocket_loop *loop) {
    if (loop->context) {
        lws_context_destroy(loop->context);
    }
    pthread_mutex_destroy(&loop->mutex);
    free(loop);
}

static struct lws_context *context_new(websocket_loop *loop) {
    struct lws_context_creation_info settings = {
        .user = loop,
        .options = LWS_SERVER_OPTION_EXPLICIT_VHOSTS,
        .fd_limit_per_thread = MAX_CONNECTIONS,
        .pt_serv_buf_size = FRAGMENT_BYTES,
        .max_http_header_data = MAX_HEADER_BYTES,
        .timeout_secs = HANDSHAKE_TIMEOUT_S,
    };
    lws_set_log_level(0, NULL);

    /* libwebsockets ignores SIGPIPE for the whole process, which is not a plugin's to decide. */
    struct sigaction before;
    sigaction(SIGPIPE, NULL, &before);
    struct lws_context *context = lws_create_context(&settings);
    sigaction(SIGPIPE, &before, NULL);
    return context;
}

/* The thread takes no signal, not even the SIGPIPE of its own TLS writes. */
static bool thread_start(websocket_loop *loop) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&loop->thread, NULL, loop_main, loop) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

int websocket_loop_new(websocket_loop **loop, cubby_error *error) {
    websocket_loop *made = calloc(1, sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    pthread_mutex_init(&made->mutex, NULL);
    STAILQ_INIT(&made->changed);
    made->protocols[0] = (struct lws_protocols){.name = PLAIN_PROTOCOL,
                                                .callback = on_event,
                                                .rx_buffer_size = FRAGMENT_BYTES,
                                                .tx_packet_size = FRAGMENT_BYTES};
    made->protocols[1] = made->protocols[0];
    made->protocols[1].name = made->subprotocol;
    made->context = context_new(made);
    made->server = made->context ? vhost_new(made, CONTEXT_PORT_NO_LISTEN_SERVER, 0) : NULL;
    if (!made->server || !thread_start(made)) {
        loop_destroy(made);
        return cubby_fail(error, CUBBY_SYSTEM,
                          "cannot start the websocket thread: it needs /dev/urandom, "
                          "a thread and two descriptors");
    }
    *loop = made;
    return 0;
}

void websocket_loop_free(websocket_loop *loop) {
    if (!loop) {
        return;
    }
    {
        CUBBY_LOCK(&loop->mutex);
        loop->stopping = true;
    }
    lws_cancel_service(loop->context);
    pthread_join(loop->thread, NULL);
    loop_destroy(loop);
}

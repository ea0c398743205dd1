/* The I/O thread: it dials and adopts connections, and wakes them for their callers. */
#include "sdk/net/websocket_loop.h"

#include <signal.h>
#include <string.h>

#define MAX_HEADER_BYTES 16384
#define MAX_CONNECTIONS 2048 /* Else libwebsockets fills tables as long as `ulimit -n`. */
#define HANDSHAKE_TIMEOUT_S 60
#define PLAIN_PROTOCOL "cubby"

/* A TCP client probes a silent host. A server leaves that to TCP, as clients may stop reading. */
static const lws_retry_bo_t probing = {.secs_since_valid_ping = 30, .secs_since_valid_hangup = 90};
static const lws_retry_bo_t trusting = {0};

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
        websocket_finish(socket);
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
        websocket_note_ending(socket, CUBBY_BUSY, "there are too many websockets");
        websocket_finish(socket);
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
        websocket_finish(socket);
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
                                                .callback = websocket_on_event,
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

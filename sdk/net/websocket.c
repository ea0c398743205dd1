/* The callers' side of a websocket: opening, two bounded queues, and closing. */
#include "sdk/net/listener.h"
#include "sdk/net/websocket_state.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

/* A queue is full at either mark, so it holds at most one message more than this. */
#define QUEUE_FULL_BYTES ((size_t)4 << 20)
#define QUEUE_FULL_COUNT 256
#define MAX_POSTED_COUNT 8192
#define WEBSOCKET_KEY_CHARS 24
#define DRAIN_TIMEOUT_MS 1000
#define BACKOFF_MS 500
#define BLIND_ATTEMPTS 3 /* At a server that names no time to come back. */

void queued_message_free(queued_message *message) {
    if (message) {
        cubby_buffer_clear(&message->bytes);
        free(message);
    }
}

void message_queue_push_take(message_queue *queue, queued_message *message) {
    STAILQ_INSERT_TAIL(&queue->messages, message, next);
    queue->count++;
    queue->bytes += message->bytes.size;
}

queued_message *message_queue_pop(message_queue *queue) {
    queued_message *message = STAILQ_FIRST(&queue->messages);
    if (message) {
        STAILQ_REMOVE_HEAD(&queue->messages, next);
        queue->count--;
        queue->bytes -= message->bytes.size;
    }
    return message;
}

bool message_queue_full(const message_queue *queue) {
    return queue->count >= QUEUE_FULL_COUNT || queue->bytes >= QUEUE_FULL_BYTES;
}

static void queue_init(message_queue *queue) {
    STAILQ_INIT(&queue->messages);
    pthread_cond_init(&queue->changed, NULL);
}

static void queue_clear(message_queue *queue) {
    while (queue->count > 0) {
        queued_message_free(message_queue_pop(queue));
    }
    pthread_cond_destroy(&queue->changed);
}

void websocket_release(websocket *socket) {
    if (atomic_fetch_sub(&socket->references, 1) != 1) {
        return;
    }
    queue_clear(&socket->incoming);
    queue_clear(&socket->outgoing);
    queued_message_free(socket->receiving);
    cubby_value_free(socket->upgrade);
    cubby_value_free(socket->dial.plan);
    cubby_value_free(socket->dial.headers);
    cubby_cancel_free(socket->ended);
    cubby_fd_clear(&socket->fd);
    pthread_mutex_destroy(&socket->mutex);
    free(socket);
}

static websocket *websocket_new(websocket_loop *loop, const websocket_options *options) {
    websocket *socket = calloc(1, sizeof *socket);
    cubby_cancel *ended = socket ? cubby_cancel_new(NULL) : NULL;
    if (!ended) {
        free(socket);
        return NULL;
    }
    socket->loop = loop;
    socket->ended = ended;
    socket->fd = -1;
    socket->max_receive_bytes = options->max_receive_bytes ?: CUBBY_MAX_MESSAGE_BYTES;
    socket->max_send_bytes = options->max_send_bytes ?: CUBBY_MAX_MESSAGE_BYTES;
    snprintf(socket->offered, sizeof socket->offered, "%s", options->subprotocol ?: "");
    atomic_init(&socket->references, 1);
    pthread_mutex_init(&socket->mutex, NULL);
    queue_init(&socket->incoming);
    queue_init(&socket->outgoing);
    return socket;
}

static int ending_report(const websocket *socket, cubby_error *error) {
    return cubby_fail(error, socket->ending.code, "%s", socket->ending.message);
}

static int handshake_wait(websocket *socket, cubby_wait wait, cubby_error *error) {
    CUBBY_LOCK(&socket->mutex);
    while (!socket->established) {
        if (socket->finished) {
            return ending_report(socket, error);
        }
        CUBBY_TRY(cubby_wait_cond(wait, &socket->outgoing.changed, &socket->mutex,
                                  "the websocket handshake", error));
    }
    return 0;
}

static int websocket_open_take(websocket *made, cubby_wait wait, websocket **socket,
                               dial_refusal *refusal, cubby_error *error) {
    websocket_loop_notify(made);
    int status = handshake_wait(made, wait, error);
    if (status < 0) {
        pthread_mutex_lock(&made->mutex);
        *refusal = made->refusal;
        pthread_mutex_unlock(&made->mutex);
        websocket_free(made);
        return status;
    }
    *socket = made;
    return 0;
}

typedef struct dialling {
    websocket_loop *loop;
    net_address address;
    const websocket_options *options;
    cubby_wait wait;
    dial_refusal refusal;
} dialling;

/* `where` is numeric, or "+" and a Unix path. `fd` stays open with the socket. */
static int dial_take(dialling *dial, const char *where, int fd, websocket **socket,
                     cubby_error *error) {
    const net_address *address = &dial->address;
    websocket *made = websocket_new(dial->loop, dial->options);
    if (!made) {
        cubby_fd_clear(&fd);
        return cubby_fail_memory(error);
    }
    made->fd = fd;
    made->dial.headers = cubby_value_ref(dial->options->headers);
    made->dial.plan = CUBBY_OBJECT_OF(
        {"address", cubby_string(where)}, {"port", cubby_int(strtol(address->port, NULL, 10))},
        {"authority", cubby_string(address->authority)}, {"target", cubby_string(address->target)},
        {"tls", cubby_bool(address->tls)});
    if (cubby_value_failed(made->dial.plan)) {
        websocket_release(made);
        return cubby_fail_memory(error);
    }
    return websocket_open_take(made, dial->wait, socket, &dial->refusal, error);
}

static int dial_unix(dialling *dial, websocket **socket, cubby_error *error) {
    const net_address *address = &dial->address;
    CUBBY_AUTO_CLOSE int fd = open(address->unix_path, O_PATH | O_CLOEXEC);
    if (fd < 0) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "%m");
    }
    char where[sizeof(((struct sockaddr_un *)NULL)->sun_path)];
    if (address->unix_path[0] == '/' && strlen(address->unix_path) + 1 < sizeof where) {
        snprintf(where, sizeof where, "+%s", address->unix_path);
        cubby_fd_clear(&fd);
    } else {
        snprintf(where, sizeof where, "+" ADDRESS_BY_DESCRIPTOR "%d", fd);
    }
    return dial_take(dial, where, cubby_fd_move(&fd), socket, error);
}

/* Resolves here, since the I/O thread must not wait for a name server. */
static int dial_tcp(dialling *dial, websocket **socket, cubby_error *error) {
    AUTO_ADDRESSES struct addrinfo *found = NULL;
    CUBBY_TRY(address_resolve(dial->address.host, dial->address.port, &found, error));
    int status = CUBBY_UNAVAILABLE;
    for (const struct addrinfo *at = found;
         at && status == CUBBY_UNAVAILABLE && !dial->refusal.passing; at = at->ai_next) {
        char where[NI_MAXHOST] = "";
        getnameinfo(at->ai_addr, at->ai_addrlen, where, sizeof where, NULL, 0, NI_NUMERICHOST);
        status = dial_take(dial, where, -1, socket, error);
    }
    return status;
}

static int dial_patiently(dialling *dial, websocket **socket, cubby_error *error) {
    for (int64_t attempt = 1;; attempt++) {
        dial->refusal = (dial_refusal){0};
        int status = (dial->address.unix_path ? dial_unix : dial_tcp)(dial, socket, error);
        int64_t asked_ms = dial->refusal.retry_after_ms;
        if (status == 0 || !dial->options->patient || !dial->refusal.passing ||
            (asked_ms == 0 && attempt >= BLIND_ATTEMPTS)) {
            return status;
        }
        if (asked_ms > cubby_wait_left_ms(dial->wait)) {
            return cubby_fail(error, CUBBY_BUSY, "it is busy, and asks to be tried again in %lld s",
                              (long long)(asked_ms / 1000));
        }
        CUBBY_TRY(
            cubby_wait_sleep(dial->wait, asked_ms ?: attempt * BACKOFF_MS, "a busy server", error));
    }
}

static int headers_check(const cubby_value *headers, cubby_error *error) {
    for (size_t i = 0; i < cubby_count(headers); i++) {
        const char *name = cubby_key_at(headers, i).data;
        const char *content = cubby_as_string(cubby_at(headers, i), NULL);
        if (!content || strpbrk(content, "\r\n") || strpbrk(name, ": \r\n")) {
            return cubby_fail(error, CUBBY_INVALID, "the header %s must be one line of text", name);
        }
    }
    return 0;
}

int websocket_connect(websocket_loop *loop, const char *address, const websocket_options *options,
                      cubby_wait wait, websocket **socket, cubby_error *error) {
    const websocket_options defaults = {0};
    options = options ?: &defaults;
    dialling dial = {.loop = loop, .options = options, .wait = wait};
    CUBBY_TRY(address_parse_url(address, &dial.address, error));
    CUBBY_TRY(headers_check(options->headers, error));
    const char *shown = dial.address.unix_path ?: dial.address.authority;
    if (options->through) {
        dial.address.unix_path = options->through;
        dial.address.tls = false;
    }
    cubby_error cause;
    int status = dial_patiently(&dial, socket, &cause);
    if (status < 0) {
        return cubby_fail(error, status, "cannot connect to %s: %s", shown, cause.message);
    }
    return 0;
}

static bool list_has(cubby_text list, const char *word) {
    for (size_t at = 0, size; *word && at < list.size; at += size + 1) {
        size = strcspn(list.data + at, ",");
        if (cubby_text_equals(cubby_text_trim((cubby_text){list.data + at, size}), word)) {
            return true;
        }
    }
    return false;
}

/* libwebsockets drops a client that offers only subprotocols it lacks, where the standard says to
 * go on with none. So it is shown a request that holds just what was agreed. */
static int upgrade_prepare(websocket *socket, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *head = NULL;
    CUBBY_TRY(request_read(socket->fd, wait, &head, error));
    const cubby_value *headers = cubby_get(head, "headers");
    const char *key = cubby_get_string(headers, "sec-websocket-key", "");
    if (!cubby_get_bool(head, "upgrade", false) || strlen(key) != WEBSOCKET_KEY_CHARS ||
        !cubby_text_equals(cubby_get_text(headers, "sec-websocket-version"), "13")) {
        const char *reason = "this is not a version 13 websocket request with a key";
        request_refuse(socket->fd, 400, reason);
        return cubby_fail(error, CUBBY_INVALID, "%s", reason);
    }
    if (list_has(cubby_get_text(headers, "sec-websocket-protocol"), socket->offered)) {
        memcpy(socket->agreed, socket->offered, sizeof socket->agreed);
    }
    socket->upgrade = cubby_string_printf(
        "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s%s%s\r\n\r\n",
        key, *socket->agreed ? "\r\nSec-WebSocket-Protocol: " : "", socket->agreed);
    return cubby_value_failed(socket->upgrade) ? cubby_fail_memory(error) : 0;
}

int websocket_adopt_take(websocket_loop *loop, int fd, const websocket_options *options,
                         cubby_wait wait, websocket **socket, cubby_error *error) {
    const websocket_options defaults = {0};
    websocket *made = websocket_new(loop, options ?: &defaults);
    if (!made) {
        cubby_fd_clear(&fd);
        return cubby_fail_memory(error);
    }
    made->fd = fd;
    int status = upgrade_prepare(made, wait, error);
    if (status < 0) {
        websocket_release(made);
        return status;
    }
    return websocket_open_take(made, wait, socket, &(dial_refusal){0}, error);
}

const char *websocket_subprotocol(const websocket *socket) {
    return socket->agreed;
}

cubby_cancel *websocket_ended(websocket *socket) {
    return socket->ended;
}

/* With no `wait` it never blocks. Gives 1 if the I/O thread has to be told. */
static int outgoing_add(websocket *socket, bool binary, cubby_buffer *bytes, const cubby_wait *wait,
                        cubby_error *error) {
    CUBBY_LOCK(&socket->mutex);
    while (wait && !socket->closing && !socket->finished && message_queue_full(&socket->outgoing)) {
        CUBBY_TRY(cubby_wait_cond(*wait, &socket->outgoing.changed, &socket->mutex,
                                  "the peer to read", error));
    }
    if (socket->closing || socket->finished) {
        return ending_report(socket, error);
    }
    if (socket->outgoing.count >= MAX_POSTED_COUNT) {
        return cubby_fail(error, CUBBY_BUSY, "the peer has left %d messages unread",
                          MAX_POSTED_COUNT);
    }
    queued_message *message = malloc(sizeof *message);
    if (!message) {
        return cubby_fail_memory(error);
    }
    *message = (queued_message){.bytes = *bytes, .binary = binary};
    *bytes = cubby_buffer_init(bytes->max_bytes);
    message_queue_push_take(&socket->outgoing, message);
    return socket->outgoing.count == 1;
}

static int message_send(websocket *socket, bool binary, cubby_buffer *bytes, const cubby_wait *wait,
                        cubby_error *error) {
    CUBBY_TRY(cubby_buffer_check(bytes, "the message", error));
    if (bytes->size > socket->max_send_bytes) {
        return cubby_fail(error, CUBBY_TOO_LARGE,
                          "the message is %zu bytes, and the peer takes at most %zu", bytes->size,
                          socket->max_send_bytes);
    }
    int first = outgoing_add(socket, binary, bytes, wait, error);
    CUBBY_TRY(first);
    if (first) {
        websocket_loop_notify(socket);
    }
    return 0;
}

int websocket_send_take(websocket *socket, bool binary, cubby_buffer *bytes, cubby_wait wait,
                        cubby_error *error) {
    return message_send(socket, binary, bytes, &wait, error);
}

int websocket_post_take(websocket *socket, bool binary, cubby_buffer *bytes, cubby_error *error) {
    return message_send(socket, binary, bytes, NULL, error);
}

int websocket_send(websocket *socket, bool binary, cubby_text bytes, cubby_wait wait,
                   cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer copy = cubby_buffer_init(socket->max_send_bytes);
    cubby_buffer_append_text(&copy, bytes);
    return message_send(socket, binary, &copy, &wait, error);
}

/* Gives 1 if the I/O thread should read again. */
static int incoming_take(websocket *socket, cubby_wait wait, bool keeps_turn,
                         queued_message **message, cubby_error *error) {
    CUBBY_LOCK(&socket->mutex);
    while (socket->turn_taken ||
           (socket->incoming.count == 0 && !socket->closing && !socket->finished)) {
        CUBBY_TRY(
            cubby_wait_cond(wait, &socket->incoming.changed, &socket->mutex, "a message", error));
    }
    socket->turn_taken = keeps_turn;
    if (!(*message = message_queue_pop(&socket->incoming))) {
        return ending_report(socket, error);
    }
    bool resume = socket->reading_paused && !message_queue_full(&socket->incoming);
    socket->reading_paused &= !resume;
    return resume;
}

static int message_receive(websocket *socket, cubby_wait wait, bool keeps_turn,
                           cubby_value **message, cubby_error *error) {
    queued_message *taken = NULL;
    int resume = incoming_take(socket, wait, keeps_turn, &taken, error);
    if (!taken) {
        return resume;
    }
    if (resume) {
        websocket_loop_notify(socket);
    }
    bool cut = taken->cut;
    CUBBY_AUTO_VALUE cubby_value *made =
        taken->binary ? cubby_bytes_take(&taken->bytes) : cubby_string_take(&taken->bytes);
    queued_message_free(taken);
    if (cubby_value_failed(made)) {
        return cubby_fail_memory(error);
    }
    *message = CUBBY_MOVE(made);
    return cut ? cubby_fail(error, CUBBY_TOO_LARGE, "a message is over the limit of %zu bytes",
                            socket->max_receive_bytes)
               : 0;
}

int websocket_receive(websocket *socket, cubby_wait wait, cubby_value **message,
                      cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *received = NULL;
    CUBBY_TRY(message_receive(socket, wait, false, &received, error));
    *message = CUBBY_MOVE(received);
    return 0;
}

int websocket_receive_in_turn(websocket *socket, cubby_value **message, cubby_error *error) {
    return message_receive(socket, cubby_wait_forever(), true, message, error);
}

void websocket_pass_turn(websocket *socket) {
    pthread_mutex_lock(&socket->mutex);
    socket->turn_taken = false;
    bool has_news = socket->incoming.count > 0 || socket->closing || socket->finished;
    pthread_mutex_unlock(&socket->mutex);
    if (has_news) {
        pthread_cond_signal(&socket->incoming.changed);
    }
}

void websocket_set_shortcut(websocket *socket, websocket_shortcut *shortcut, void *user) {
    CUBBY_LOCK(&socket->mutex);
    socket->shortcut = shortcut;
    socket->shortcut_user = user;
}

void websocket_close(websocket *socket, int code, const char *reason) {
    {
        CUBBY_LOCK(&socket->mutex);
        if (socket->closing || socket->finished) {
            return;
        }
        cubby_text kept =
            cubby_text_head_bytes(cubby_text_of(reason), sizeof socket->close_reason - 1);
        snprintf(socket->close_reason, sizeof socket->close_reason, "%.*s", (int)kept.size,
                 kept.data);
        socket->close_code = code;
        socket->closing = true;
        socket->reading_paused = false;
        if (socket->ending.code == 0) {
            cubby_fail(&socket->ending, CUBBY_DISCONNECTED, "the connection was closed%s%s",
                       kept.size ? ": " : "", socket->close_reason);
        }
        pthread_cond_broadcast(&socket->incoming.changed);
        pthread_cond_broadcast(&socket->outgoing.changed);
    }
    cubby_cancel_set(socket->ended);
    websocket_loop_notify(socket);
}

void websocket_free(websocket *socket) {
    if (!socket) {
        return;
    }
    websocket_close(socket, 1000, "");
    {
        CUBBY_LOCK(&socket->mutex);
        cubby_wait wait = cubby_wait_for(DRAIN_TIMEOUT_MS);
        while (socket->established && !socket->finished &&
               cubby_wait_cond(wait, &socket->outgoing.changed, &socket->mutex, "a close", NULL) ==
                   0) {
        }
        socket->abandoned = true;
    }
    websocket_loop_notify(socket);
    websocket_release(socket);
}

/* The relay's two directions, each on a thread of its own. */
#include "box/doors/langbot/relay.h"

#include <cubby/log.h>
#include <string.h>

enum {
    ATTACH_TIMEOUT_MS = 2000,
    WRITE_TIMEOUT_MS = 120000,
    READ_BYTES = 256 << 10,
    CLOSE_NORMAL = 1000,
    CLOSE_GOING_AWAY = 1001,
    CLOSE_TOO_BIG = 1009,
    CLOSE_FAILED = 1011,
};

typedef struct relay {
    managed_stdio *stdio;
    websocket *socket;
} relay;

static cubby_wait while_connected(const relay *self) {
    return (cubby_wait){.deadline_ms = CUBBY_NEVER, .cancel = websocket_ended(self->socket)};
}

static int send_line(const relay *self, cubby_text line, cubby_error *error) {
    line.size -= cubby_text_ends_with(line, "\r");
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    if (self->stdio->skipping || cubby_buffer_append_utf8(&text, line) < 0) {
        self->stdio->skipping = false;
        cubby_log(CUBBY_LOG_WARNING, "dropped a managed process's line of more than 16 MiB");
        return 0;
    }
    return line.size == 0 ? 0
                          : websocket_send(self->socket, false, cubby_buffer_text(&text),
                                           while_connected(self), error);
}

/* Sends the whole lines that have been read. One that could not be sent stays for the next client.
 */
static int send_lines(const relay *self, cubby_error *error) {
    managed_stdio *stdio = self->stdio;
    cubby_text all = cubby_buffer_text(&stdio->unsent);
    size_t sent = 0;
    int result = 0;
    for (const char *end; result == 0 && (end = memchr(all.data + stdio->searched, '\n',
                                                       all.size - stdio->searched));) {
        size_t size = (size_t)(end - all.data) - sent;
        result = send_line(self, (cubby_text){all.data + sent, size}, error);
        sent += result == 0 ? size + 1 : 0;
        stdio->searched = sent;
    }
    if (result == 0 && all.size - sent > CUBBY_MAX_MESSAGE_BYTES) {
        stdio->skipping = true;
        sent = all.size;
    }
    cubby_buffer_consume(&stdio->unsent, sent);
    stdio->searched = result == 0 ? stdio->unsent.size : 0;
    return result;
}

static int copy_output(const relay *self, cubby_error *error) {
    managed_stdio *stdio = self->stdio;
    for (;;) {
        CUBBY_TRY(send_lines(self, error));
        process_status status = process_inspect(stdio->process);
        if (status.end != PROCESS_RUNNING && stdio->offset >= status.written[PROCESS_STDOUT]) {
            return send_line(self, cubby_buffer_text(&stdio->unsent), error);
        }
        uint64_t offsets[] = {stdio->offset, UINT64_MAX};
        CUBBY_TRY(process_poll(stdio->process, offsets, while_connected(self), error));
        process_read(stdio->process, PROCESS_STDOUT, &stdio->offset, READ_BYTES, &stdio->unsent);
        CUBBY_TRY(cubby_buffer_check(&stdio->unsent, "a line", error));
        process_acknowledge(stdio->process, PROCESS_STDOUT, stdio->offset);
    }
}

static void *run_output(void *user) {
    const relay *self = user;
    cubby_error error;
    bool failed = copy_output(self, &error) < 0;
    websocket_close(self->socket, failed ? CLOSE_FAILED : CLOSE_NORMAL,
                    failed ? "its output cannot be relayed" : "the process has ended");
    return NULL;
}

static void *run_input(void *user) {
    const relay *self = user;
    cubby_error error;
    for (;;) {
        CUBBY_AUTO_VALUE cubby_value *message = NULL;
        if (websocket_receive(self->socket, cubby_wait_forever(), &message, &error) < 0) {
            websocket_close(self->socket,
                            error.code == CUBBY_TOO_LARGE ? CLOSE_TOO_BIG : CLOSE_FAILED,
                            error.message);
            return NULL;
        }
        CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES + 1);
        cubby_buffer_append_text(&line, cubby_as_text(message));
        cubby_buffer_append_string(&line, "\n");
        cubby_wait wait = cubby_wait_within(while_connected(self), WRITE_TIMEOUT_MS);
        if (process_write(self->stdio->process, cubby_buffer_text(&line), wait, &error) ==
            CUBBY_TIMED_OUT) {
            websocket_close(self->socket, CLOSE_FAILED, "the process does not read its input");
            return NULL;
        }
    }
}

static int serve_attached(managed_stdio *stdio, door_request *request, cubby_error *error) {
    relay self = {.stdio = stdio};
    websocket_options options = {.subprotocol = "mcp"};
    CUBBY_TRY(door_upgrade(request, &options, &self.socket, error));
    void *(*const directions[])(void *) = {run_output, run_input};
    pthread_t threads[CUBBY_COUNT(directions)];
    size_t started = 0;
    while (started < CUBBY_COUNT(directions) &&
           pthread_create(&threads[started], NULL, directions[started], &self) == 0) {
        started++;
    }
    if (started < CUBBY_COUNT(directions)) {
        websocket_close(self.socket, CLOSE_FAILED, "the service cannot start another thread");
    } else if (door_await_drain(request, websocket_ended(self.socket))) {
        websocket_close(self.socket, CLOSE_GOING_AWAY, "the service is stopping");
    }
    while (started > 0) {
        pthread_join(threads[--started], NULL);
    }
    websocket_free(self.socket);
    return 0;
}

int relay_serve(managed *one, door_request *request, cubby_error *error) {
    managed_stdio *stdio = NULL;
    CUBBY_TRY(managed_attach(one, cubby_wait_within(door_wait(request), ATTACH_TIMEOUT_MS), &stdio,
                             error));
    int result = serve_attached(stdio, request, error);
    managed_detach(one);
    return result;
}

/* Reading MCP messages from standard input, and answering each from a thread of its own. */
#include "box/doors/mcp/stdio.h"

#include "sdk/core/file.h"

#include <cubby/encoding.h>
#include <poll.h>
#include <string.h>

#define PARTING_MS 1500

/* The TypeScript SDK closes the connection once it holds 10 MiB, counting the read that ends a
 * line and begins the next. */
#define MAX_LINE_BYTES (((size_t)10 << 20) - ((size_t)64 << 10))

typedef struct transport {
    mcp_server server;
    mcp_peer peer;
    pthread_mutex_t output_mutex;
    pthread_mutex_t mutex;
    pthread_cond_t done;
    size_t running;
} transport;

typedef struct job {
    transport *owner;
    mcp_call *call;
} job;

static int line_write(cubby_buffer *line, const cubby_value *message) {
    CUBBY_TRY(cubby_json_write(line, message, NULL));
    return cubby_buffer_append_string(line, "\n");
}

static void send_take(transport *self, cubby_value *reply) {
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(MAX_LINE_BYTES);
    if (reply != NULL && line_write(&line, reply) == CUBBY_TOO_LARGE) {
        CUBBY_AUTO_VALUE cubby_value *failure = json_rpc_failure(
            cubby_get(reply, "id"), JSON_RPC_INTERNAL_ERROR,
            "the result is over the 10 MiB that an MCP client takes on stdio: ask for "
            "less, or copy files with `cubby box cp` or `cubby mcp --share`");
        cubby_buffer_clear(&line);
        line_write(&line, failure);
    }
    if (line.size > 0 && line.failure == 0) {
        CUBBY_LOCK(&self->output_mutex);
        /* A client that has stopped reading closes our input too. */
        fd_write_all(STDOUT_FILENO, cubby_buffer_text(&line), self->peer.wait, "a reply", NULL);
    }
    cubby_value_free(reply);
}

static void on_heartbeat(void *user, const cubby_value *progress) {
    if (progress != NULL) {
        send_take(user, cubby_value_ref(progress));
    }
}

static void *job_run(void *user) {
    job work = *(job *)user;
    free(user);
    send_take(work.owner, mcp_finish(work.call, on_heartbeat, work.owner));
    CUBBY_LOCK(&work.owner->mutex);
    work.owner->running--;
    pthread_cond_broadcast(&work.owner->done);
    return NULL;
}

static bool job_start(transport *self, mcp_call *call) {
    job *work = malloc(sizeof *work);
    pthread_t thread;
    CUBBY_LOCK(&self->mutex);
    if (work != NULL) {
        *work = (job){self, call};
    }
    if (work == NULL || pthread_create(&thread, NULL, job_run, work) != 0) {
        free(work);
        return false;
    }
    pthread_detach(thread);
    self->running++;
    return true;
}

static void line_take(transport *self, cubby_buffer *line) {
    mcp_call *call = NULL;
    if (line->failure != 0) {
        send_take(self, json_rpc_failure(NULL, JSON_RPC_INVALID_REQUEST,
                                         "the message is over the limit of 16 MiB"));
    } else if (cubby_text_trim(cubby_buffer_text(line)).size > 0) {
        send_take(self, mcp_accept(&self->server, &self->peer, cubby_buffer_text(line), &call));
    }
    if (call != NULL && !job_start(self, call)) {
        send_take(self, mcp_finish(call, on_heartbeat, self));
    }
    cubby_buffer_clear(line);
}

static int read_lines(transport *self, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (;;) {
        CUBBY_TRY(cubby_wait_fd(self->peer.wait, STDIN_FILENO, POLLIN, "the client", error));
        char piece[65536];
        ssize_t count = read(STDIN_FILENO, piece, sizeof piece);
        if (count == 0) {
            line_take(self, &line);
            return 0;
        }
        if (count < 0 && errno != EINTR && errno != EAGAIN) {
            return cubby_fail_errno(error, "cannot read standard input");
        }
        for (const char *at = piece; at < piece + (count < 0 ? 0 : count);) {
            const char *end = memchr(at, '\n', (size_t)(piece + count - at));
            cubby_buffer_append(&line, at, (size_t)((end == NULL ? piece + count : end) - at));
            if (end == NULL) {
                break;
            }
            line_take(self, &line);
            at = end + 1;
        }
    }
}

static void await_jobs(transport *self, cubby_wait wait) {
    CUBBY_LOCK(&self->mutex);
    while (self->running > 0 &&
           cubby_wait_cond(wait, &self->done, &self->mutex, "calls", NULL) == 0) {
    }
}

int mcp_serve_stdio(const mcp_peer *peer, cubby_error *error) {
    transport self = {MCP_SERVER_INIT,           *peer,
                      PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                      PTHREAD_COND_INITIALIZER,  0};
    self.peer.wait.cancel = cubby_cancel_new(peer->wait.cancel);
    if (self.peer.wait.cancel == NULL) {
        return cubby_fail_memory(error);
    }
    int result = read_lines(&self, error);
    await_jobs(&self, cubby_wait_within(peer->wait, PARTING_MS));
    cubby_cancel_set(self.peer.wait.cancel);
    await_jobs(&self, cubby_wait_forever());
    cubby_cancel_free(self.peer.wait.cancel);
    return result;
}

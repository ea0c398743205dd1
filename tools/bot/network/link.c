/* The reader hands each answer to the thread that waits for it. */
#include "tools/bot/network/link.h"

#include "tools/bot/network/events.h"

#include <cubby/encoding.h>
#include <cubby/log.h>

#define CONNECT_MS 20000
#define MAX_FRAME_BYTES ((size_t)4 << 20)

typedef struct waiting_call {
    LIST_ENTRY(waiting_call) next;
    int64_t id;
    pthread_cond_t ended;
    bool is_over;
    cubby_value *answer; /* NULL if the connection ended first. */
} waiting_call;

int link_connect(json_link *self, const char *url, const char *token, cubby_wait wait,
                 cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *headers =
        CUBBY_OBJECT_OF({"Authorization", *token ? cubby_string_printf("Bearer %s", token) : NULL});
    websocket_options options = {.headers = headers, .max_receive_bytes = MAX_FRAME_BYTES};
    http_websocket made = {0};
    CUBBY_TRY(
        http_websocket_open(&made, url, &options, cubby_wait_within(wait, CONNECT_MS), error));
    CUBBY_LOCK(&self->lock);
    self->connection = made;
    pthread_cond_broadcast(&self->opened);
    return 0;
}

/* Ends the call of this answer or, without one, every call. */
static void end_calls_locked(json_link *self, const cubby_value *answer) {
    waiting_call *call;
    LIST_FOREACH(call, &self->calls, next) {
        if (!call->is_over && (!answer || call->id == cubby_get_int(answer, self->id_key, 0))) {
            call->is_over = true;
            call->answer = answer ? cubby_value_ref(answer) : NULL;
            pthread_cond_signal(&call->ended);
        }
    }
}

void link_disconnect(json_link *self) {
    pthread_mutex_lock(&self->lock);
    http_websocket ended = self->connection;
    self->connection = (http_websocket){0};
    end_calls_locked(self, NULL);
    pthread_mutex_unlock(&self->lock);
    http_websocket_close(&ended);
}

/* An answer may well be longer than any event, so only a frame that does not parse is cut. */
static int parse(cubby_text text, cubby_value **frame, cubby_error *error) {
    if (cubby_json_parse(text, frame, error) == 0) {
        return 0;
    }
    CUBBY_AUTO_BUFFER cubby_buffer copy = cubby_buffer_init(MAX_FRAME_BYTES);
    cubby_buffer_append_text(&copy, text);
    return events_parse(&copy, 1, frame, error);
}

int link_read(json_link *self, cubby_wait wait, cubby_value **frame, cubby_error *error) {
    for (;;) {
        CUBBY_AUTO_VALUE cubby_value *text = NULL;
        cubby_value_clear(frame);
        int code = websocket_receive(self->connection.socket, wait, &text, error);
        CUBBY_TRY(code == CUBBY_TOO_LARGE ? 0 : code);
        if (code < 0 || parse(cubby_as_text(text), frame, error) < 0) {
            cubby_log(CUBBY_LOG_WARNING, "passed over a frame from %s: %s", self->peer,
                      error->message);
        } else if (cubby_value_is(cubby_get(*frame, self->id_key), CUBBY_INT)) {
            CUBBY_LOCK(&self->lock);
            end_calls_locked(self, *frame);
        } else {
            return 0;
        }
    }
}

int link_read_probing(json_link *self, const cubby_value *probe, int64_t quiet_ms,
                      int64_t answer_ms, cubby_wait wait, cubby_value **frame, cubby_error *error) {
    int code = link_read(self, cubby_wait_within(wait, quiet_ms), frame, error);
    if (code == CUBBY_TIMED_OUT) {
        link_post_take(self, cubby_value_ref(probe), NULL);
        code = link_read(self, cubby_wait_within(wait, answer_ms), frame, error);
    }
    return code == CUBBY_TIMED_OUT
               ? cubby_fail(error, code, "the connection to %s has gone silent", self->peer)
               : code;
}

/* The socket's queue needs no bound of ours: a thread waits for one call before it makes another.
 */
static int write_locked(json_link *self, const cubby_value *frame, cubby_error *error) {
    if (!self->connection.socket) {
        return cubby_fail(error, CUBBY_DISCONNECTED, "%s is not connected", self->peer);
    }
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_FRAME_BYTES);
    CUBBY_TRY(cubby_json_write(&text, frame, error));
    return websocket_post_take(self->connection.socket, false, &text, error);
}

int link_post_take(json_link *self, cubby_value *frame, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *taken = frame;
    CUBBY_LOCK(&self->lock);
    return write_locked(self, taken, error);
}

/* Replies that an earlier process left are sent while the reader is still connecting. */
int link_call_take(json_link *self, cubby_value *frame, cubby_wait wait, cubby_value **answer,
                   cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *taken = frame;
    cubby_wait connecting = cubby_wait_within(wait, CONNECT_MS);
    CUBBY_LOCK(&self->lock);
    while (!self->connection.socket) {
        CUBBY_TRY(cubby_wait_cond(connecting, &self->opened, &self->lock, self->peer, error));
    }
    waiting_call call = {.id = ++self->last_id, .ended = PTHREAD_COND_INITIALIZER};
    cubby_object_set_take(taken, self->id_key, cubby_int(call.id));
    int code = write_locked(self, taken, error);
    cubby_value_clear(&taken);
    LIST_INSERT_HEAD(&self->calls, &call, next);
    while (code == 0 && !call.is_over) {
        code = cubby_wait_cond(wait, &call.ended, &self->lock, self->peer, error);
    }
    LIST_REMOVE(&call, next);
    pthread_cond_destroy(&call.ended);
    *answer = call.answer;
    if (call.answer) {
        return 0;
    }
    return code
               ?: cubby_fail(error, CUBBY_DISCONNECTED, "the connection ended before %s answered",
                             self->peer);
}

/* Calls are {action, params, echo}, and an answer comes back with its call's `echo`. */
#include "tools/bot/platforms/onebot/link.h"

#include "tools/bot/platforms/onebot/frames.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <string.h>

#define CONNECT_MS 20000
#define MAX_FRAME_BYTES ((size_t)4 << 20)
#define BAD_TOKEN 1403

typedef struct waiting_call {
    LIST_ENTRY(waiting_call) next;
    int64_t echo;
    pthread_cond_t ended;
    bool is_over;
    cubby_value *answer; /* NULL if the connection ended first. */
} waiting_call;

void onebot_link_init(onebot_link *self, const platform_login *login) {
    *self = (onebot_link){.login = *login};
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->opened, NULL);
}

void onebot_link_clear(onebot_link *self) {
    pthread_cond_destroy(&self->opened);
    pthread_mutex_destroy(&self->lock);
}

static int fail_token(cubby_error *error) {
    return cubby_fail(error, CUBBY_DENIED,
                      "NapCat refused the token. Copy it from the WebSocket server in NapCat's "
                      "network settings: the WebUI's token is another one");
}

int onebot_connect(onebot_link *self, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *headers = CUBBY_OBJECT_OF(
        {"Authorization",
         *self->login.token ? cubby_string_printf("Bearer %s", self->login.token) : NULL});
    websocket_options options = {.headers = headers, .max_receive_bytes = MAX_FRAME_BYTES};
    http_websocket made = {0};
    cubby_error cause;
    int code = http_websocket_open(&made, self->login.url, &options,
                                   cubby_wait_within(wait, CONNECT_MS), &cause);
    if (code < 0) {
        return code == CUBBY_DENIED
                   ? fail_token(error)
                   : cubby_fail(error, code,
                                "%s. The url must name a WebSocket server in NapCat's network "
                                "settings (usually port 3001), and not its HTTP server (3000) or "
                                "its WebUI (6099). NapCat opens it only once it is logged in to QQ",
                                cause.message);
    }
    CUBBY_LOCK(&self->lock);
    self->connection = made;
    pthread_cond_broadcast(&self->opened);
    return 0;
}

/* Ends the call of this answer or, without one, every call. */
static void end_calls(onebot_link *self, const cubby_value *answer) {
    waiting_call *call;
    LIST_FOREACH(call, &self->calls, next) {
        if (!call->is_over && (!answer || call->echo == cubby_get_int(answer, "echo", 0))) {
            call->is_over = true;
            call->answer = answer ? cubby_value_ref(answer) : NULL;
            pthread_cond_signal(&call->ended);
        }
    }
}

void onebot_disconnect(onebot_link *self) {
    pthread_mutex_lock(&self->lock);
    http_websocket ended = self->connection;
    self->connection = (http_websocket){0};
    end_calls(self, NULL);
    pthread_mutex_unlock(&self->lock);
    http_websocket_close(&ended);
}

int onebot_read(onebot_link *self, cubby_wait wait, cubby_value **frame, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *text = NULL;
    CUBBY_AUTO_VALUE cubby_value *read = NULL;
    cubby_error cause;
    int code = websocket_receive(self->connection.socket, wait, &text, &cause);
    if (code < 0 && code != CUBBY_TOO_LARGE) {
        return cubby_fail(error, code, "%s", cause.message);
    }
    if (code < 0 || cubby_json_parse(cubby_as_text(text), &read, &cause) < 0) {
        cubby_log(CUBBY_LOG_WARNING, "passed over a frame from NapCat: %s", cause.message);
    } else if (cubby_value_is(cubby_get(read, "echo"), CUBBY_INT)) {
        CUBBY_LOCK(&self->lock);
        end_calls(self, read);
    } else if (cubby_get_int(read, "retcode", 0) == BAD_TOKEN) {
        return fail_token(error);
    } else {
        *frame = CUBBY_MOVE(read);
    }
    return 0;
}

/* The socket's queue needs no bound of ours: a thread waits for one call before it makes another.
 */
static int write_locked(onebot_link *self, const char *action, const cubby_value *params,
                        const cubby_value *echo, cubby_error *error) {
    if (!self->connection.socket) {
        return cubby_fail(error, CUBBY_DISCONNECTED, "NapCat is not connected");
    }
    CUBBY_AUTO_VALUE cubby_value *call =
        CUBBY_OBJECT_OF({"action", cubby_string(action)},
                        {"params", params ? cubby_value_ref(params) : cubby_object()},
                        {"echo", cubby_value_ref(echo)});
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(MAX_FRAME_BYTES);
    CUBBY_TRY(cubby_json_write(&text, call, error));
    return websocket_post_take(self->connection.socket, false, &text, error);
}

int onebot_post_take(onebot_link *self, const char *action, cubby_value *params,
                     cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *taken = params;
    CUBBY_AUTO_VALUE cubby_value *echo = cubby_string(action);
    CUBBY_LOCK(&self->lock);
    return write_locked(self, action, taken, echo, error);
}

/* Replies that an earlier process left are sent while the reader is still connecting. */
static int exchange_take(onebot_link *self, const char *action, cubby_value *params,
                         cubby_wait wait, cubby_value **answer, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *taken = params;
    cubby_wait connecting = cubby_wait_within(wait, CONNECT_MS);
    CUBBY_LOCK(&self->lock);
    while (!self->connection.socket) {
        CUBBY_TRY(cubby_wait_cond(connecting, &self->opened, &self->lock, "a connection to NapCat",
                                  error));
    }
    waiting_call call = {.echo = ++self->last_echo, .ended = PTHREAD_COND_INITIALIZER};
    CUBBY_AUTO_VALUE cubby_value *echo = cubby_int(call.echo);
    int code = write_locked(self, action, taken, echo, error);
    cubby_value_clear(&taken);
    LIST_INSERT_HEAD(&self->calls, &call, next);
    while (code == 0 && !call.is_over) {
        code = cubby_wait_cond(wait, &call.ended, &self->lock, "NapCat's answer", error);
    }
    LIST_REMOVE(&call, next);
    pthread_cond_destroy(&call.ended);
    *answer = call.answer;
    return call.answer ? 0
                       : (code
                              ?: cubby_fail(error, CUBBY_DISCONNECTED,
                                            "the connection ended before NapCat answered"));
}

int onebot_call_take(onebot_link *self, const char *action, cubby_value *params, int64_t limit_ms,
                     cubby_wait wait, cubby_value **data, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    CUBBY_TRY(
        exchange_take(self, action, params, cubby_wait_within(wait, limit_ms), &answer, error));
    CUBBY_TRY(onebot_result(action, answer, self->login.token, error));
    if (data) {
        *data = cubby_value_ref(cubby_get(answer, "data"));
    }
    return 0;
}

bool onebot_answered(int code) {
    return code == CUBBY_INVALID || code == CUBBY_NOT_FOUND || code == CUBBY_REMOTE ||
           code == CUBBY_UNAVAILABLE;
}

/* A link and its threads. They take turns at reading: the one that reads a request passes the
 * reading on and serves the request itself, so no hand-over delays it. A small reply needs none of
 * them: the I/O thread gives it to its caller. */
#include "sdk/net/rpc_state.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <string.h>

#define MAX_SHORTCUT_BYTES ((size_t)64 << 10) /* Other links wait while it is decoded. */

/* After a rush, threads beyond these end. The delay keeps a busy link from making them anew all the
 * time. */
#define KEPT_READERS 8
#define RETIRE_DELAY_MS 1000

static void *thread_main(void *argument);

int rpc_link_check(const rpc *link, cubby_error *error) {
    return link->ending.code ? cubby_fail(error, link->ending.code, "%s", link->ending.message) : 0;
}

int rpc_check(rpc *link, cubby_error *error) {
    CUBBY_LOCK(&link->mutex);
    return rpc_link_check(link, error);
}

void rpc_link_end(rpc *link, const cubby_error *cause) {
    {
        CUBBY_LOCK(&link->mutex);
        if (link->ending.code == 0) {
            cubby_fail(&link->ending, CUBBY_DISCONNECTED, "%s", cause->message);
        }
        rpc_calls_wake(link);
        rpc_requests_wake(link);
        pthread_cond_broadcast(&link->all_answered);
    }
    websocket_close(link->socket, 1000, "");
    cubby_cancel_set(link->ended);
}

static void frame_reject(rpc *link, const cubby_value *frame, cubby_error *cause) {
    bool binary = cubby_value_is(frame, CUBBY_BYTES);
    bool is_response = rpc_wire_is_response(binary, cubby_as_text(frame));
    int64_t id = rpc_wire_id(binary, cubby_as_text(frame));
    cubby_error_prefix(cause, "cannot read the %s", is_response ? "reply" : "request");
    if (is_response) {
        rpc_calls_fail_one(link, id, cause);
    } else {
        cubby_log(CUBBY_LOG_WARNING, "%s", cause->message);
        rpc_request_refuse_id(link, id, cause);
    }
}

static bool reply_shortcut(void *user, bool binary, cubby_text frame) {
    CUBBY_AUTO_VALUE cubby_value *message = NULL;
    if (frame.size > MAX_SHORTCUT_BYTES || !rpc_wire_is_response(binary, frame) ||
        rpc_wire_decode(binary, frame, &message, NULL) < 0 || !cubby_get(message, "code")) {
        return false;
    }
    if (rpc_check(user, NULL) == 0) {
        rpc_calls_deliver(user, message, frame.size);
    }
    return true;
}

/* Takes the turn and deals with one frame. Sets `request` if it needs a handler. */
static int frame_read(rpc *link, rpc_request **request, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *frame = NULL;
    CUBBY_AUTO_VALUE cubby_value *message = NULL;
    int status = websocket_receive_in_turn(link->socket, &frame, error);
    CUBBY_TRY(rpc_check(link, error));
    if (!frame) {
        return status;
    }
    cubby_text bytes = cubby_as_text(frame);
    if (status < 0 ||
        rpc_wire_decode(cubby_value_is(frame, CUBBY_BYTES), bytes, &message, error) < 0) {
        frame_reject(link, frame, error);
    } else if (cubby_get(message, "code")) {
        rpc_calls_deliver(link, message, bytes.size);
    } else {
        *request = rpc_request_admit(link, message);
    }
    return 0;
}

/* A thread that is still sending its answer no longer counts as a request, so allow for both. */
static size_t max_threads(const rpc *link) {
    return 2 * link->options.max_requests + 1;
}

/* With the mutex held. */
static int thread_add(rpc *link, cubby_error *error) {
    if (link->thread_count == max_threads(link) ||
        pthread_create(&link->threads[link->thread_count], NULL, thread_main, link) != 0) {
        return cubby_fail(error, CUBBY_BUSY, "the connection is busy: no thread can be started");
    }
    link->thread_count++;
    link->reader_count++;
    link->grown_at_ms = cubby_now_ms();
    return 0;
}

/* A thread may serve a request only if another is left to read. */
static int reading_leave(rpc *link, cubby_error *error) {
    CUBBY_LOCK(&link->mutex);
    CUBBY_TRY(rpc_link_check(link, error));
    if (link->reader_count == 1) {
        CUBBY_TRY(thread_add(link, error));
    }
    link->reader_count--;
    return 0;
}

/* False if this thread is to end. It then joins the one that ended before it. */
static bool reading_rejoin(rpc *link) {
    CUBBY_LOCK(&link->mutex);
    if (link->reader_count < KEPT_READERS || link->ending.code != 0 ||
        cubby_now_ms() < link->grown_at_ms + RETIRE_DELAY_MS) {
        link->reader_count++;
        return true;
    }
    size_t own = 0;
    while (!pthread_equal(link->threads[own], pthread_self())) {
        own++;
    }
    link->threads[own] = link->threads[--link->thread_count];
    if (link->has_retired) {
        pthread_join(link->retired, NULL); /* It has let go of the mutex for good. */
    }
    link->retired = pthread_self();
    link->has_retired = true;
    return false;
}

/* Each thread closes the socket in its last turn, so no shortcut outlives the threads. */
static void *thread_main(void *argument) {
    rpc *link = argument;
    for (bool ended = false; !ended;) {
        cubby_error error;
        rpc_request *request = NULL;
        if (frame_read(link, &request, &error) < 0) {
            rpc_link_end(link, &error);
            ended = true;
        } else if (request && reading_leave(link, &error) < 0) {
            rpc_request_serve_take(CUBBY_MOVE(request), &error);
        }
        websocket_pass_turn(link->socket);
        if (request) {
            rpc_request_serve_take(request, NULL);
            ended = !reading_rejoin(link);
        }
    }
    return NULL;
}

/* A random start keeps a reply that was meant for an earlier connection from matching a call. */
static int64_t first_id(void) {
    char digits[12];
    cubby_random_hex(digits, sizeof digits);
    return strtoll(digits, NULL, 16) + 1;
}

static int link_start(rpc *link, cubby_error *error) {
    link->ended = cubby_cancel_new(NULL);
    link->threads = calloc(max_threads(link), sizeof *link->threads);
    if (!link->ended || !link->threads) {
        return cubby_fail_memory(error);
    }
    CUBBY_LOCK(&link->mutex);
    CUBBY_TRY(thread_add(link, error));
    websocket_set_shortcut(link->socket, reply_shortcut, link);
    return 0;
}

static void link_destroy(rpc *link) {
    websocket_free(link->socket);
    cubby_cancel_free(link->ended);
    for (size_t i = 0; i < RPC_REPLY_CONDITIONS; i++) {
        pthread_cond_destroy(&link->replied[i]);
    }
    pthread_cond_destroy(&link->room_made);
    pthread_cond_destroy(&link->all_answered);
    pthread_mutex_destroy(&link->mutex);
    free(link->threads);
    free(link);
}

int rpc_open_take(websocket *socket, const rpc_options *options, rpc **link, cubby_error *error) {
    rpc *made = calloc(1, sizeof *made);
    if (!made) {
        websocket_free(socket);
        return cubby_fail_memory(error);
    }
    made->socket = socket;
    made->options = options ? *options : (rpc_options){0};
    made->options.max_requests = made->options.max_requests ?: RPC_MAX_IN_FLIGHT;
    made->binary = strcmp(websocket_subprotocol(socket), RPC_SUBPROTOCOL) == 0;
    made->last_id = first_id();
    pthread_mutex_init(&made->mutex, NULL);
    pthread_cond_init(&made->room_made, NULL);
    pthread_cond_init(&made->all_answered, NULL);
    for (size_t i = 0; i < RPC_REPLY_CONDITIONS; i++) {
        pthread_cond_init(&made->replied[i], NULL);
    }
    *link = made;
    int status = link_start(made, error);
    if (status < 0) {
        link_destroy(CUBBY_MOVE(*link));
    }
    return status;
}

cubby_cancel *rpc_ended(rpc *link) {
    return link->ended;
}

int rpc_drain(rpc *link, cubby_wait wait, cubby_error *error) {
    CUBBY_LOCK(&link->mutex);
    link->draining = true;
    while (link->unanswered_count > 0) {
        CUBBY_TRY(rpc_link_check(link, error));
        CUBBY_TRY(
            cubby_wait_cond(wait, &link->all_answered, &link->mutex, "running requests", error));
    }
    return 0;
}

void rpc_close(rpc *link) {
    rpc_link_end(link, &(cubby_error){CUBBY_DISCONNECTED, "the connection was closed"});
}

void rpc_free(rpc *link) {
    if (!link) {
        return;
    }
    rpc_close(link); /* No thread is added or retires after this. */
    for (size_t i = 0; i < link->thread_count; i++) {
        pthread_join(link->threads[i], NULL);
    }
    if (link->has_retired) {
        pthread_join(link->retired, NULL);
    }
    link_destroy(link);
}

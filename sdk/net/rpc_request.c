/* Requests from the peer: admission, the built-in actions, streams and answers. */
#include "sdk/net/rpc_state.h"

#include <string.h>

#define ANSWER_TIMEOUT_MS 120000

struct rpc_request {
    rpc *link;
    int64_t id;
    cubby_value *message;
    cubby_cancel *cancel;
    bool windowed; /* The peer acknowledges a stream's items. */

    /* Under the link's mutex. */
    LIST_ENTRY(rpc_request) next;
    pthread_cond_t may_send;
    int references; /* Its thread's, and the reader's while it cancels. */
    bool streaming;
    bool sending;
    int64_t sent;
    int64_t acknowledged;
    cubby_value *failure; /* From rpc_request_fail(). */
};

static cubby_value *object_or_empty(const cubby_value *data) {
    return cubby_value_is(data, CUBBY_OBJECT) || (data && cubby_value_failed(data))
               ? cubby_value_ref(data)
               : cubby_object();
}

static cubby_value *response_new(int64_t id, const cubby_value *data, const char *chunk_status,
                                 int64_t stream_index) {
    return CUBBY_OBJECT_OF({"seq_id", cubby_int(id)}, {"code", cubby_int(0)},
                           {"message", cubby_string("success")}, {"data", object_or_empty(data)},
                           {"chunk_status", cubby_string(chunk_status)},
                           {"stream_index", stream_index ? cubby_int(stream_index) : NULL});
}

static cubby_value *refusal_new(int64_t id, cubby_text message, const cubby_value *data) {
    return CUBBY_OBJECT_OF({"seq_id", cubby_int(id)}, {"code", cubby_int(1)},
                           {"message", cubby_string_text(message)}, {"data", object_or_empty(data)},
                           {"chunk_status", cubby_string("continue")});
}

static cubby_value *refusal_of(const rpc *link, int64_t id, const cubby_error *cause) {
    CUBBY_AUTO_VALUE cubby_value *data =
        link->options.carry_codes
            ? CUBBY_OBJECT_OF({RPC_CODE_KEY, cubby_string(cubby_code_name(cause->code))})
            : NULL;
    return refusal_new(id, cubby_text_of(cause->message), data);
}

void rpc_request_refuse_id(rpc *link, int64_t id, const cubby_error *cause) {
    rpc_wire_post_take(link, refusal_of(link, id, cause));
}

static void request_release(rpc_request *request) {
    {
        CUBBY_LOCK(&request->link->mutex);
        if (--request->references > 0) {
            return;
        }
    }
    cubby_cancel_free(request->cancel);
    cubby_value_free(request->message);
    cubby_value_free(request->failure);
    pthread_cond_destroy(&request->may_send);
    free(request);
}

/* With the mutex held. */
static rpc_request *request_find(rpc *link, const cubby_value *data) {
    int64_t id = cubby_get_int(data, "seq_id", RPC_NO_ID);
    rpc_request *request;
    LIST_FOREACH(request, &link->requests, next) {
        if (request->id == id) {
            break;
        }
    }
    return request;
}

void rpc_requests_wake(rpc *link) {
    rpc_request *request;
    LIST_FOREACH(request, &link->requests, next) {
        pthread_cond_broadcast(&request->may_send);
    }
}

static cubby_value *cancel_serve(rpc *link, const cubby_value *data) {
    rpc_request *target;
    {
        CUBBY_LOCK(&link->mutex);
        target = request_find(link, data);
        if (!target) {
            return CUBBY_OBJECT_OF({"cancelled", cubby_bool(false)});
        }
        target->references++;
    }
    cubby_cancel_set(target->cancel);
    pthread_mutex_lock(&link->mutex);
    pthread_cond_broadcast(&target->may_send);
    pthread_mutex_unlock(&link->mutex);
    request_release(target);
    return CUBBY_OBJECT_OF({"cancelled", cubby_bool(true)});
}

static cubby_value *ack_serve(rpc *link, const cubby_value *data) {
    CUBBY_LOCK(&link->mutex);
    rpc_request *target = request_find(link, data);
    int64_t index = cubby_get_int(data, "index", -1);
    bool accepted =
        target && index >= target->acknowledged && index <= target->sent + target->sending;
    if (accepted) {
        target->acknowledged = index;
        pthread_cond_broadcast(&target->may_send);
    }
    return CUBBY_OBJECT_OF({"accepted", cubby_bool(accepted)});
}

static cubby_value *ping_serve(rpc *link, const cubby_value *data) {
    (void)link;
    (void)data;
    return CUBBY_OBJECT_OF({"message", cubby_string("pong")});
}

/* Served by the reader itself, so that they work however busy the handlers are. */
static const struct {
    const char *action;
    cubby_value *(*serve)(rpc *link, const cubby_value *data);
} built_in[] = {{RPC_PING, ping_serve}, {RPC_CANCEL, cancel_serve}, {RPC_STREAM_ACK, ack_serve}};

static int request_check(rpc *link, const cubby_value *message, cubby_error *error) {
    const char *action = cubby_get_string(message, "action", NULL);
    if (!action || !cubby_value_is(cubby_get(message, "seq_id"), CUBBY_INT) ||
        !cubby_value_is(cubby_get(message, "data"), CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "a request needs an integer 'seq_id', a string 'action' and an "
                          "object 'data'");
    }
    if (!link->options.handler) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "the action %s is not served here", action);
    }
    return 0;
}

static int request_enlist(rpc_request *request, cubby_error *error) {
    rpc *link = request->link;
    CUBBY_LOCK(&link->mutex);
    if (link->draining) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "the peer is shutting down");
    }
    if (link->request_count >= link->options.max_requests) {
        return cubby_fail(error, CUBBY_BUSY, "the connection is busy with %zu requests",
                          link->request_count);
    }
    LIST_INSERT_HEAD(&link->requests, request, next);
    link->request_count++;
    link->unanswered_count++;
    return 0;
}

static rpc_request *request_new(rpc *link, int64_t id, const cubby_value *message) {
    rpc_request *request = calloc(1, sizeof *request);
    cubby_cancel *cancel = request ? cubby_cancel_new(link->ended) : NULL;
    if (!cancel) {
        free(request);
        return NULL;
    }
    *request = (rpc_request){.link = link,
                             .id = id,
                             .message = cubby_value_ref(message),
                             .cancel = cancel,
                             .windowed = cubby_get_int(message, "stream_flow_control", 0) == 1,
                             .references = 1};
    pthread_cond_init(&request->may_send, NULL);
    return request;
}

rpc_request *rpc_request_admit(rpc *link, const cubby_value *message) {
    int64_t id = cubby_get_int(message, "seq_id", RPC_NO_ID);
    for (size_t i = 0; i < CUBBY_COUNT(built_in); i++) {
        if (cubby_text_equals(cubby_get_text(message, "action"), built_in[i].action)) {
            CUBBY_AUTO_VALUE cubby_value *data =
                built_in[i].serve(link, cubby_get(message, "data"));
            rpc_wire_post_take(link, response_new(id, data, "continue", 0));
            return NULL;
        }
    }
    cubby_error error;
    if (request_check(link, message, &error) == 0) {
        rpc_request *request = request_new(link, id, message);
        if (!request) {
            cubby_fail_memory(&error);
        } else if (request_enlist(request, &error) < 0) {
            request_release(request);
        } else {
            return request;
        }
    }
    rpc_request_refuse_id(link, id, &error);
    return NULL;
}

static cubby_value *handler_run(rpc_request *request) {
    rpc *link = request->link;
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    cubby_error error = {.message = "the request failed"};
    int status = link->options.handler(link->options.user, request, &reply, &error);
    if (status >= 0) {
        return response_new(request->id, reply, request->streaming ? "end" : "continue", 0);
    }
    error.code = status;
    return request->failure ? CUBBY_MOVE(request->failure) : refusal_of(link, request->id, &error);
}

static void answer_send(rpc_request *request, const cubby_value *answer) {
    cubby_error error;
    int status = rpc_wire_send(request->link, answer, cubby_wait_for(ANSWER_TIMEOUT_MS), &error);
    if (status == CUBBY_TIMED_OUT) {
        rpc_link_end(request->link, &error);
    } else if (status < 0) {
        cubby_error_prefix(&error, "cannot send the reply to %s", rpc_request_action(request));
        rpc_request_refuse_id(request->link, request->id, &error);
    }
}

void rpc_request_serve_take(rpc_request *request, const cubby_error *refusal) {
    rpc *link = request->link;
    CUBBY_AUTO_VALUE cubby_value *answer = refusal ? NULL : handler_run(request);

    /* Its place is free before the peer can know, so a peer at the limit is never refused. */
    pthread_mutex_lock(&link->mutex);
    LIST_REMOVE(request, next);
    link->request_count--;
    pthread_mutex_unlock(&link->mutex);

    if (refusal) {
        rpc_request_refuse_id(link, request->id, refusal);
    } else {
        answer_send(request, answer);
    }
    request_release(request);

    CUBBY_LOCK(&link->mutex);
    if (--link->unanswered_count == 0) {
        pthread_cond_broadcast(&link->all_answered);
    }
}

rpc *rpc_request_link(const rpc_request *request) {
    return request->link;
}

const char *rpc_request_action(const rpc_request *request) {
    return cubby_get_string(request->message, "action", "");
}

const cubby_value *rpc_request_data(const rpc_request *request) {
    return cubby_get(request->message, "data");
}

const cubby_value *rpc_request_context(const rpc_request *request) {
    return cubby_get(request->message, "context");
}

cubby_cancel *rpc_request_cancel(const rpc_request *request) {
    return request->cancel;
}

void rpc_request_stream(rpc_request *request) {
    CUBBY_LOCK(&request->link->mutex);
    request->streaming = true;
}

/* One thread sends at a time, so that items leave in the order of their numbers. */
static int turn_take(rpc_request *request, cubby_wait wait, int64_t *index, cubby_error *error) {
    rpc *link = request->link;
    CUBBY_LOCK(&link->mutex);
    request->streaming = true;
    for (;;) {
        CUBBY_TRY(rpc_link_check(link, error));
        if (cubby_cancel_is_set(request->cancel)) {
            return cubby_fail(error, CUBBY_CANCELLED, "the peer cancelled the stream");
        }
        if (!request->sending &&
            (!request->windowed || request->sent - request->acknowledged < RPC_STREAM_WINDOW)) {
            request->sending = true;
            *index = request->windowed ? request->sent + 1 : 0;
            return 0;
        }
        int status = cubby_wait_cond(wait, &request->may_send, &link->mutex,
                                     "the peer to read the stream", error);
        if (status < 0) {
            return rpc_link_check(link, error) ?: status;
        }
    }
}

int rpc_request_send(rpc_request *request, const cubby_value *item, cubby_wait wait,
                     cubby_error *error) {
    int64_t index = 0;
    CUBBY_TRY(turn_take(request, wait, &index, error));
    CUBBY_AUTO_VALUE cubby_value *response = response_new(request->id, item, "continue", index);
    int status = rpc_wire_send(request->link, response, wait, error);

    CUBBY_LOCK(&request->link->mutex);
    request->sent += status == 0;
    request->sending = false;
    pthread_cond_broadcast(&request->may_send);
    return status;
}

int rpc_request_fail(rpc_request *request, cubby_text message, const cubby_value *data) {
    cubby_value_free(request->failure);
    request->failure = refusal_new(request->id, message, data);
    return CUBBY_REMOTE;
}

/* Calls to the peer: starting them, and handing out what comes back. */
#include "sdk/net/rpc_state.h"

#include <cubby/run.h>
#include <string.h>

/* LangBot refuses more than RPC_MAX_IN_FLIGHT. A cancel check must get through a full link. */
#define MAX_CALLS (RPC_MAX_IN_FLIGHT - 8)
#define MAX_CALLS_WITH_CANCEL_CHECKS (RPC_MAX_IN_FLIGHT - 1)
#define CANCEL_CHECK "run_get"

/* For a peer that streams without waiting for acknowledgements. */
#define MAX_UNREAD_COUNT 4096
#define MAX_UNREAD_BYTES CUBBY_MAX_MESSAGE_BYTES

#define RETRIES_PER_CANCEL 32

typedef struct unread_response {
    STAILQ_ENTRY(unread_response) next;
    cubby_value *message;
    size_t wire_bytes;
} unread_response;

struct cubby_call {
    rpc *link;
    int64_t id;
    char action[64];
    cubby_value *context;
    cubby_value *failure;

    /* Under the link's mutex. */
    LIST_ENTRY(cubby_call) next;
    STAILQ_HEAD(, unread_response) unread;
    size_t unread_count;
    size_t unread_bytes;
    pthread_cond_t *waiter;
    bool in_flight; /* It holds one of the link's places. */
    bool sent;
    bool streaming;     /* It is read with cubby_call_next(). */
    bool complete;      /* The peer has sent its last word. */
    cubby_value *fault; /* {code, message} of what went wrong on this side. */
};

/* All up to rpc_calls_deliver() are called with the mutex held. */

static void place_release(cubby_call *call) {
    if (call->in_flight) {
        call->in_flight = false;
        call->link->calls_in_flight--;
        pthread_cond_broadcast(&call->link->room_made);
    }
}

static void call_wake(const cubby_call *call) {
    if (call->waiter) {
        pthread_cond_broadcast(call->waiter);
    }
}

void rpc_calls_wake(rpc *link) {
    cubby_call *call;
    LIST_FOREACH(call, &link->calls, next) {
        call_wake(call);
    }
    pthread_cond_broadcast(&link->room_made);
}

static cubby_call *call_awaiting(rpc *link, int64_t id) {
    cubby_call *call;
    LIST_FOREACH(call, &link->calls, next) {
        if (call->id == id) {
            return call->complete || call->fault ? NULL : call;
        }
    }
    return NULL;
}

static void call_spoil(cubby_call *call, int code, const char *message) {
    call->fault = CUBBY_OBJECT_OF({"code", cubby_int(code)}, {"message", cubby_string(message)});
    place_release(call);
    call_wake(call);
}

static bool response_is_refusal(const cubby_value *response) {
    return cubby_get_int(response, "code", 1) != 0;
}

static bool response_is_end(const cubby_value *response) {
    return cubby_text_equals(cubby_get_text(response, "chunk_status"), "end");
}

static void call_receive(cubby_call *call, const cubby_value *response, size_t wire_bytes) {
    if (call->unread_count > RPC_STREAM_WINDOW &&
        (call->unread_count >= MAX_UNREAD_COUNT || call->unread_bytes >= MAX_UNREAD_BYTES)) {
        call_spoil(call, CUBBY_LIMIT, "the peer streams faster than it is read");
        return;
    }
    unread_response *entry = malloc(sizeof *entry);
    if (!entry) {
        call_spoil(call, CUBBY_NO_MEMORY, "out of memory");
        return;
    }
    *entry = (unread_response){.message = cubby_value_ref(response), .wire_bytes = wire_bytes};
    STAILQ_INSERT_TAIL(&call->unread, entry, next);
    call->unread_count++;
    call->unread_bytes += wire_bytes;

    /* A plain reply looks like a stream's item but for the index. */
    call->complete = response_is_refusal(response) || response_is_end(response);
    if (call->complete || cubby_get_int(response, "stream_index", 0) == 0) {
        place_release(call);
    }
}

static cubby_value *unread_pop(cubby_call *call) {
    CUBBY_AUTO_FREE unread_response *entry = STAILQ_FIRST(&call->unread);
    STAILQ_REMOVE_HEAD(&call->unread, next);
    call->unread_count--;
    call->unread_bytes -= entry->wire_bytes;
    return entry->message;
}

static cubby_value *request_new_take(int64_t id, const char *action, cubby_value *data,
                                     const cubby_value *context) {
    bool has_context = cubby_value_is(context, CUBBY_OBJECT);
    return CUBBY_OBJECT_OF({"seq_id", cubby_int(id)}, {"action", cubby_string(action)},
                           {"data", data},
                           {"context", has_context ? cubby_value_ref(context) : NULL},
                           {"stream_flow_control", cubby_int(1)});
}

/* Its own id is the target's, negated, so that a refusal says what to cancel again. */
static void cancel_post(rpc *link, int64_t id, const cubby_value *context) {
    rpc_wire_post_take(link, request_new_take(-id, RPC_CANCEL,
                                              CUBBY_OBJECT_OF({"seq_id", cubby_int(id)}), context));
}

void rpc_calls_deliver(rpc *link, const cubby_value *response, size_t wire_bytes) {
    int64_t id = cubby_get_int(response, "seq_id", RPC_NO_ID);
    pthread_mutex_lock(&link->mutex);
    cubby_call *call = call_awaiting(link, id);
    pthread_cond_t *waiter = call ? call->waiter : NULL;
    if (call) {
        call_receive(call, response, wire_bytes);
    }
    /* LangBot serves four cancels at once, and refuses the rest. */
    bool cancels_again = id < RPC_NO_ID && id >= -link->last_id && link->cancel_retries > 0 &&
                         strstr(cubby_get_string(response, "message", ""), "busy");
    link->cancel_retries -= cancels_again;
    pthread_mutex_unlock(&link->mutex);
    if (waiter) {
        pthread_cond_broadcast(waiter);
    }
    if (cancels_again) {
        cancel_post(link, -id, NULL);
    }
}

void rpc_calls_fail_one(rpc *link, int64_t id, const cubby_error *cause) {
    CUBBY_LOCK(&link->mutex);
    cubby_call *call = call_awaiting(link, id);
    if (call) {
        call_spoil(call, cause->code, cause->message);
    }
}

static int place_take(cubby_call *call, cubby_wait wait, cubby_error *error) {
    rpc *link = call->link;
    size_t limit = strcmp(call->action, CANCEL_CHECK) ? MAX_CALLS : MAX_CALLS_WITH_CANCEL_CHECKS;
    CUBBY_LOCK(&link->mutex);
    LIST_INSERT_HEAD(&link->calls, call, next);
    call->id = ++link->last_id;
    int status = cubby_wait_check(wait, call->action, error);
    while (status == 0 && link->ending.code == 0 && link->calls_in_flight >= limit) {
        status = cubby_wait_cond(wait, &link->room_made, &link->mutex, "room for a call", error);
    }
    CUBBY_TRY(rpc_link_check(link, error) ?: status);
    call->in_flight = true;
    link->calls_in_flight++;
    return 0;
}

int rpc_call_start(rpc *link, const char *action, const cubby_value *data,
                   const cubby_value *context, cubby_wait wait, rpc_call **call,
                   cubby_error *error) {
    CUBBY_AUTO_CALL cubby_call *made = calloc(1, sizeof *made);
    if (!made) {
        return cubby_fail_memory(error);
    }
    made->link = link;
    made->context = cubby_value_ref(context);
    memcpy(made->action, action, strnlen(action, sizeof made->action - 1));
    STAILQ_INIT(&made->unread);
    CUBBY_TRY(place_take(made, wait, error));

    CUBBY_AUTO_VALUE cubby_value *request =
        request_new_take(made->id, action, data ? cubby_value_ref(data) : cubby_object(), context);
    CUBBY_TRY(rpc_wire_send(link, request, wait, error));
    made->sent = true;
    *call = CUBBY_MOVE(made);
    return 0;
}

static bool call_ready(const cubby_call *call) {
    return call->unread_count > 0 || call->complete || call->fault || call->link->ending.code;
}

/* With the mutex held. An answer or a lost link counts for more than the end of the wait. */
static int calls_wait(rpc *link, cubby_call *const *calls, size_t count, cubby_wait wait,
                      const char *what, size_t *index, cubby_error *error) {
    pthread_cond_t *woken = NULL;
    int status = 0;
    for (;;) {
        for (*index = 0; *index < count && !(calls[*index] && call_ready(calls[*index]));) {
            ++*index;
        }
        bool waiting = *index == count && status == 0;
        for (size_t i = 0; i < count; i++) {
            if (calls[i]) {
                woken = woken ?: &link->replied[calls[i]->id % RPC_REPLY_CONDITIONS];
                calls[i]->waiter = waiting ? woken : NULL;
            }
        }
        if (!waiting) {
            return *index < count ? 0 : status;
        }
        status = cubby_wait_cond(wait, woken, &link->mutex, what, error);
    }
}

int cubby_call_wait_any(cubby_call *const *calls, size_t count, cubby_wait wait, size_t *index,
                        cubby_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (calls[i]) {
            rpc *link = calls[i]->link;
            CUBBY_LOCK(&link->mutex);
            return calls_wait(link, calls, count, wait, calls[i]->action, index, error);
        }
    }
    return cubby_fail(error, CUBBY_INVALID, "there is no call to wait for");
}

static int failure_report(const cubby_call *call, cubby_error *error) {
    const char *name = cubby_as_string(cubby_get_path(call->failure, "data." RPC_CODE_KEY), "");
    cubby_text message = cubby_get_text(call->failure, "message");
    return cubby_fail(error,
                      call->link->options.carry_codes ? cubby_code_from_name(name) : CUBBY_REMOTE,
                      "%s", message.size ? message.data : "the peer refused, and gave no reason");
}

/* Gives the next response that is no refusal, or NULL if the last one has been given. */
static int response_take(cubby_call *call, bool streaming, cubby_wait wait, cubby_value **response,
                         cubby_error *error) {
    rpc *link = call->link;
    CUBBY_LOCK(&link->mutex);
    call->streaming |= streaming;
    size_t index;
    CUBBY_TRY(calls_wait(link, &call, 1, wait, call->action, &index, error));
    if (call->unread_count > 0) {
        *response = unread_pop(call);
        call->complete |= !streaming && !call->in_flight;
        if (response_is_refusal(*response)) {
            call->failure =
                CUBBY_OBJECT_OF({"message", cubby_value_ref(cubby_get(*response, "message"))},
                                {"data", cubby_value_ref(cubby_get(*response, "data"))});
        }
    } else if (call->fault) {
        return cubby_fail(error, (int)cubby_get_int(call->fault, "code", CUBBY_NO_MEMORY), "%s: %s",
                          call->action, cubby_get_string(call->fault, "message", "out of memory"));
    } else if (!call->complete) {
        return rpc_link_check(link, error);
    }
    return call->failure ? failure_report(call, error) : 0;
}

static void data_give(const cubby_value *response, cubby_value **out) {
    const cubby_value *data = cubby_get(response, "data");
    if (out) {
        *out = cubby_value_is(data, CUBBY_OBJECT) ? cubby_value_ref(data) : cubby_object();
    }
}

int cubby_call_finish(cubby_call *call, cubby_wait wait, cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *response = NULL;
    CUBBY_TRY(response_take(call, false, wait, &response, error));
    if (!response) {
        return cubby_fail(error, CUBBY_INVALID, "the reply to %s has been given already",
                          call->action);
    }
    data_give(response, reply);
    return 0;
}

static void ack_post(cubby_call *call, int64_t index) {
    int64_t id;
    {
        CUBBY_LOCK(&call->link->mutex);
        if (call->complete) {
            return;
        }
        id = ++call->link->last_id;
    }
    cubby_value *data =
        CUBBY_OBJECT_OF({"seq_id", cubby_int(call->id)}, {"index", cubby_int(index)});
    rpc_wire_post_take(call->link, request_new_take(id, RPC_STREAM_ACK, data, call->context));
}

int cubby_call_next(cubby_call *call, cubby_wait wait, cubby_value **item, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *response = NULL;
    CUBBY_TRY(response_take(call, true, wait, &response, error));
    if (!response || response_is_end(response)) {
        return 0;
    }
    int64_t index = cubby_get_int(response, "stream_index", 0);
    if (index > 0 && index % (RPC_STREAM_WINDOW / 2) == 0) {
        ack_post(call, index);
    }
    data_give(response, item);
    return 1;
}

const cubby_value *cubby_call_failure(const cubby_call *call) {
    return call ? call->failure : NULL;
}

void cubby_call_free(cubby_call *call) {
    if (!call) {
        return;
    }
    rpc *link = call->link;
    pthread_mutex_lock(&link->mutex);
    bool stands = call->sent && !call->complete && link->ending.code == 0 &&
                  (call->in_flight || call->streaming || call->fault);
    link->cancel_retries += stands ? RETRIES_PER_CANCEL : 0;
    pthread_mutex_unlock(&link->mutex);

    /* The cancel leaves before the call that takes this one's place. */
    if (stands) {
        cancel_post(link, call->id, call->context);
    }
    pthread_mutex_lock(&link->mutex);
    LIST_REMOVE(call, next);
    place_release(call);
    pthread_mutex_unlock(&link->mutex);

    while (call->unread_count > 0) {
        cubby_value_free(unread_pop(call));
    }
    cubby_value_free(call->context);
    cubby_value_free(call->failure);
    cubby_value_free(call->fault);
    free(call);
}

void cubby_call_clear(cubby_call **call) {
    cubby_call_free(CUBBY_MOVE(*call));
}

int rpc_ask(rpc *link, const char *action, const cubby_value *data, cubby_wait wait,
            cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_CALL cubby_call *call = NULL;
    CUBBY_TRY(rpc_call_start(link, action, data, NULL, wait, &call, error));
    return cubby_call_finish(call, wait, reply, error);
}

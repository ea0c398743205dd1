/* One line to each replica, for one client. */
#include "box/cluster/mirror.h"

#include "box/cluster/internal.h"

#define GUESS_KEY "cubby_guess"       /* In a call's context. */
#define DECLINED_KEY "cubby_declined" /* In its reply. */

enum {
    GATHER_TIMEOUT_MS = 55000,
};

struct mirror {
    cluster *replicas;
    const char *path;
    cubby_value *headers;
    bool carry_codes;
    line lines[CLUSTER_MAX_PEERS];

    pthread_mutex_t mutex;
    cubby_value *greeting;
};

mirror *mirror_new(cluster *replicas, const char *path, const cubby_value *headers,
                   bool carry_codes) {
    mirror *self = calloc(1, sizeof *self);
    if (self) {
        self->replicas = replicas;
        self->path = path;
        self->headers = cubby_value_ref(headers);
        self->carry_codes = carry_codes;
    }
    return self;
}

void mirror_free(mirror *self) {
    if (!self) {
        return;
    }
    for (size_t i = 0; i < CUBBY_COUNT(self->lines); i++) {
        line_clear(&self->lines[i]);
    }
    cubby_value_free(self->headers);
    cubby_value_free(self->greeting);
    free(self);
}

void mirror_set_greeting(mirror *self, const char *action, const cubby_value *data) {
    CUBBY_LOCK(&self->mutex);
    cubby_value_free(self->greeting);
    self->greeting =
        CUBBY_OBJECT_OF({"action", cubby_string(action)}, {"data", cubby_value_ref(data)});
}

static int start(mirror *self, replica *other, const char *action, const cubby_value *data,
                 const cubby_value *context, cubby_wait wait, line_call *started,
                 cubby_error *error) {
    pthread_mutex_lock(&self->mutex);
    CUBBY_AUTO_VALUE cubby_value *greeting = cubby_value_ref(self->greeting);
    pthread_mutex_unlock(&self->mutex);
    line_plan plan = {self->replicas->loop, other->address,    self->path,
                      self->headers,        self->carry_codes, greeting};
    int result = line_call_start(&self->lines[other->index], &plan, action, data, context, wait,
                                 started, error);
    return result == 0 || result == CUBBY_CANCELLED || result == CUBBY_TOO_LARGE
               ? result
               : cubby_fail(error, CUBBY_UNAVAILABLE, "the replica %s did not take the call: %s",
                            other->address, error->message);
}

static int explain_loss(int result, const replica *other, const line_call *started,
                        cubby_error *error) {
    return result == CUBBY_DISCONNECTED && !cubby_call_failure(started->call)
               ? cubby_fail(error, CUBBY_UNAVAILABLE,
                            "the replica %s went down during the call, which may have run: %s",
                            other->address, error->message)
               : result;
}

static int pass_stream(rpc_call *call, rpc_request *request, cubby_wait wait, cubby_error *error) {
    rpc_request_stream(request);
    for (;;) {
        CUBBY_AUTO_VALUE cubby_value *item = NULL;
        int more = cubby_call_next(call, wait, &item, error);
        if (more <= 0) {
            return more;
        }
        CUBBY_TRY(rpc_request_send(request, item, wait, error));
    }
}

int mirror_forward(mirror *self, const cluster_target *target, rpc_request *request, bool streams,
                   cubby_value **reply, cubby_error *error) {
    cubby_wait wait = {CUBBY_NEVER, rpc_request_cancel(request)};
    replica *owner = NULL;
    CUBBY_TRY(cluster_locate(self->replicas, target, wait, &owner, error));
    if (!owner) {
        return 0;
    }
    AUTO_LINE_CALL line_call started = {0};
    CUBBY_TRY(start(self, owner, rpc_request_action(request), rpc_request_data(request),
                    rpc_request_context(request), wait, &started, error));
    int result = streams ? pass_stream(started.call, request, wait, error)
                         : cubby_call_finish(started.call, wait, reply, error);
    return explain_loss(result, owner, &started, error) ?: 1;
}

int mirror_forward_hopefully(mirror *self, const cluster_target *target, rpc_request *request,
                             cubby_value **reply, cubby_error *error) {
    replica *guess = cluster_last_owner(self->replicas, &target->key);
    if (guess) {
        cubby_wait wait = {CUBBY_NEVER, rpc_request_cancel(request)};
        CUBBY_AUTO_VALUE cubby_value *context = cubby_value_copy(rpc_request_context(request));
        cubby_object_set_take(context, GUESS_KEY, cubby_bool(true));
        AUTO_LINE_CALL line_call started = {0};
        CUBBY_TRY(start(self, guess, rpc_request_action(request), rpc_request_data(request),
                        context, wait, &started, error));
        int result = cubby_call_finish(started.call, wait, reply, error);
        if (result < 0 || !cubby_get_bool(*reply, DECLINED_KEY, false)) {
            return explain_loss(result, guess, &started, error) ?: 1;
        }
        cubby_value_clear(reply);
    }
    return mirror_forward(self, target, request, false, reply, error);
}

bool mirror_decline(cluster *replicas, const box_key *key, const rpc_request *request,
                    cubby_value **reply) {
    if (!cubby_get_bool(rpc_request_context(request), GUESS_KEY, false) ||
        cluster_holds(replicas, key)) {
        return false;
    }
    *reply = CUBBY_OBJECT_OF({DECLINED_KEY, cubby_bool(true)});
    return true;
}

int mirror_gather(mirror *self, const char *action, const cubby_value *data,
                  const cubby_value *context, cubby_wait wait, cubby_value *replies,
                  cubby_error *error) {
    wait = cubby_wait_within(wait, GATHER_TIMEOUT_MS);
    replica_list present;
    int result = cluster_roll_call(self->replicas, wait, &present, error);
    line_call calls[CLUSTER_MAX_PEERS] = {0};
    for (size_t i = 0; i < present.count; i++) {
        result =
            start(self, present.each[i], action, data, context, wait, &calls[i], error) ?: result;
    }
    for (size_t i = 0; i < present.count; i++) {
        cubby_value *reply = NULL;
        int finished = calls[i].call ? cubby_call_finish(calls[i].call, wait, &reply, error) : 0;
        result = explain_loss(finished, present.each[i], &calls[i], error) ?: result;
        if (reply) {
            cubby_array_push_take(replies, reply);
        }
        line_call_clear(&calls[i]);
    }
    return result;
}

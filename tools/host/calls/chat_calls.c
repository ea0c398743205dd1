/* The calls about the run and its conversation: prompt, history, state, status and steering. */
#include "tools/host/internal.h"

#include <cubby/log.h>
#include <string.h>

int serve_prompt(host_call *call, cubby_value **reply, cubby_error *error) {
    (void)error;
    *reply = CUBBY_OBJECT_OF({"prompt", grants_prompt(call->turn)});
    return 0;
}

int serve_history_page(host_call *call, cubby_value **reply, cubby_error *error) {
    const host_turn *turn = call->turn;
    const char *asked = cubby_get_string(call->data, "conversation_id", "");
    const cubby_value *own = cubby_get_path(turn->context, "conversation.conversation_id");
    if (asked[0] && strcmp(asked, turn->conversation) != 0 &&
        !cubby_text_equals(cubby_as_text(own), asked)) {
        return cubby_fail(error, CUBBY_DENIED, "Conversation %s is not accessible by this run",
                          asked);
    }
    int code = history_page(call->host->database, turn->conversation, call->data, reply, error);
    return code < 0 ? cubby_error_prefix(error, "History page error") : 0;
}

static int find_state(const host_turn *turn, const cubby_value *data, state_owner *owner,
                      const char **key, cubby_error *error) {
    const char *scope = cubby_get_string(data, "scope", "");
    *owner = context_state_owner(turn, scope);
    *key = cubby_get_string(data, "key", "");
    if (!scope[0] || !(*key)[0]) {
        return cubby_fail(error, CUBBY_INVALID, "%s is required", scope[0] ? "key" : "scope");
    }
    if (!owner->subject) {
        return cubby_fail(error, CUBBY_DENIED, "Scope \"%s\" is not enabled by binding policy",
                          scope);
    }
    if (strcmp(*key, "conversation_id") == 0) {
        *key = "external.conversation_id";
    }
    return 0;
}

int serve_state_get(host_call *call, cubby_value **reply, cubby_error *error) {
    state_owner owner;
    const char *key = NULL;
    CUBBY_TRY(find_state(call->turn, call->data, &owner, &key, error));
    CUBBY_AUTO_VALUE cubby_value *values = NULL;
    CUBBY_TRY(state_read(call->host->database, owner, key, &values, error));
    *reply = CUBBY_OBJECT_OF({"value", cubby_value_ref(cubby_at(values, 0))});
    return 0;
}

int turn_state_set(host_turn *turn, const cubby_value *data, cubby_error *error) {
    state_owner owner;
    const char *key = NULL;
    CUBBY_TRY(find_state(turn, data, &owner, &key, error));
    return state_write(turn->host->database, owner, key, cubby_get(data, "value"), error);
}

int serve_state_set(host_call *call, cubby_value **reply, cubby_error *error) {
    CUBBY_TRY(turn_state_set(call->turn, call->data, error));
    *reply = CUBBY_OBJECT_OF({"success", cubby_bool(true)});
    return 0;
}

int serve_run_get(host_call *call, cubby_value **reply, cubby_error *error) {
    const host_turn *turn = call->turn;
    const char *target = cubby_get_string(call->data, "target_run_id", turn->id);
    if (strcmp(target, turn->id) != 0) {
        return cubby_fail(error, CUBBY_DENIED, "Run %s is not accessible by this run", target);
    }
    CUBBY_LOCK(&call->host->lock);
    int64_t cancelled_at = turn->cancel_requested_at;
    *reply = CUBBY_OBJECT_OF(
        {"run_id", cubby_string(turn->id)}, {"conversation_id", cubby_string(turn->conversation)},
        {"status", cubby_string("running")},
        {"cancel_requested_at", cancelled_at ? cubby_int(cancelled_at) : cubby_null()});
    return 0;
}

/* A cancelled run is given nothing, since it would never answer. */
static cubby_value *take_steering(host_turn *turn, size_t limit) {
    CUBBY_LOCK(&turn->host->lock);
    cubby_value *taken = cubby_array();
    while (!turn->cancel_requested_at && !turn->ended && cubby_count(turn->steering) > 0 &&
           cubby_count(taken) < limit) {
        cubby_array_push_take(taken, cubby_value_ref(cubby_at(turn->steering, 0)));
        cubby_array_remove(turn->steering, 0, 1);
    }
    return taken;
}

int serve_steering_pull(host_call *call, cubby_value **reply, cubby_error *error) {
    int64_t limit = cubby_get_int(call->data, "limit", INT32_MAX);
    if (limit <= 0) {
        return cubby_fail(error, CUBBY_INVALID, "limit must be > 0");
    }
    bool one = cubby_text_starts_with(cubby_get_text(call->data, "mode"), "one");
    CUBBY_AUTO_VALUE cubby_value *taken = take_steering(call->turn, one ? 1 : (size_t)limit);
    cubby_value *items = context_steering_items(call->turn, taken);
    for (size_t i = 0; i < cubby_count(items); i++) {
        if (turn_record_input(call->turn, cubby_at(items, i), error) < 0) {
            cubby_log(CUBBY_LOG_WARNING, "a message is not in the history: %s", error->message);
        }
    }
    *reply = CUBBY_OBJECT_OF({"items", items});
    return 0;
}

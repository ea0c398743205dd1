/* The calls about the run and its conversation: prompt, history, state and status. */
#include "tools/host/internal.h"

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
    cubby_value *value = NULL;
    CUBBY_TRY(
        state_read_one(call->host->database, owner, key, call->turn->parsed_state, &value, error));
    *reply = CUBBY_OBJECT_OF({"value", value});
    return 0;
}

int turn_state_set(host_turn *turn, const cubby_value *data, cubby_error *error) {
    state_owner owner;
    const char *key = NULL;
    CUBBY_TRY(find_state(turn, data, &owner, &key, error));
    CUBBY_TRY(state_write(turn->host->database, owner, key, cubby_get(data, "value"), error));
    CUBBY_LOCK(&turn->host->lock);
    turn->owes_sync = true;
    return 0;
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

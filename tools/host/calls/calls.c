/* A plugin's call: whose run it is, whether that run may make it, and who serves it. */
#include "tools/host/internal.h"
#include "tools/host/turn/spending.h"

#include <string.h>

typedef struct action {
    const char *name;
    call_handler *serve;
    int64_t timeout_ms; /* 0: the request brings its own, or files move, and only silence counts. */
    const char *api;    /* Its key in `available_apis`, if it has one. */
    const char *api_title; /* What a refusal calls it. */
    bool is_preparation;   /* It costs nothing, and the chat and the box see nothing of it. */
} action;

static int bind_and_count(host_call *call, cubby_value **reply, cubby_error *error) {
    CUBBY_TRY(serve_bind_box(call, reply, error));
    spending_take_box(call->turn);
    return 0;
}

static const action actions[] = {
    {"invoke_llm", serve_invoke_llm, 0},
    {"invoke_llm_stream", serve_invoke_llm_stream, 0},
    {"count_tokens", serve_count_tokens, 30000, .is_preparation = true},
    {"invoke_rerank", serve_invoke_rerank, 60000},
    {"retrieve_knowledge_base", serve_retrieve, 120000},
    {"get_tool_detail", serve_tool_detail, 30000},
    {"call_tool", serve_call_tool, 180000},
    {"call_platform_api", serve_platform_api, 0},
    {"get_prompt", serve_prompt, 15000, "prompt_get", "Get prompt", true},
    {"history_page", serve_history_page, 30000, "history_page", "History page", true},
    {"state_get", serve_state_get, 15000, "state", "State get", true},
    {"state_set", serve_state_set, 15000, "state", "State set", true},
    {"run_get", serve_run_get, 15000, "run_get", "Run get"},
    {"steering_pull", serve_steering_pull, 15000, "steering_pull", "Steering pull"},
    {"get_box_status", serve_box_status, 180000, "box", "Box API", true},
    {"acquire_box", serve_acquire_box, 180000, "box", "Box API"},
    {"bind_box", bind_and_count, 180000, "box", "Box API"},
    {"import_box_attachments", serve_import, 0, "box", "Box API"},
    {"export_box_files", serve_export, 0, "box", "Box API"},
};

static int serve_action(host_call *call, cubby_value **reply, cubby_error *error) {
    const char *name = host_call_action(call);
    const action *found = NULL;
    for (size_t i = 0; !found && i < CUBBY_COUNT(actions); i++) {
        found = strcmp(name, actions[i].name) == 0 ? &actions[i] : NULL;
    }
    if (!found) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "Action %s not found", name);
    }
    const char *run_id = cubby_get_string(call->data, "run_id", "");
    if (!call->turn) {
        return run_id[0]
                   ? cubby_fail(error, CUBBY_DENIED, "Run session %s not found or expired", run_id)
                   : cubby_fail(error, CUBBY_INVALID, "run_id is required");
    }
    CUBBY_TRY(found->is_preparation ? 0 : turn_check_sender(call->turn, error));
    const cubby_value *apis = cubby_get_path(call->turn->context, "context.available_apis");
    if (found->api && !cubby_get_bool(apis, found->api, false)) {
        return cubby_fail(error, CUBBY_DENIED, "%s access not authorized", found->api_title);
    }
    call->wait = host_call_wait(call);
    if (found->timeout_ms) {
        call->wait = cubby_wait_within(call->wait, found->timeout_ms);
    }
    return found->serve(call, reply, error);
}

/* LangBot's relay puts the name of its exception before every failure. */
int host_call_serve(host_call *call, cubby_value **reply, cubby_error *error) {
    cubby_value_clear(&call->refusal);
    int code = serve_action(call, reply, error);
    if (code < 0 && !call->refusal) {
        cubby_error_prefix(error, code == CUBBY_TIMED_OUT ? RELAY_TIMEOUT_NAME : RELAY_ERROR_NAME);
    }
    return code;
}

/* Only the connection that was given a run may speak for it. */
static void join_turn(host_call *call) {
    cubby_text run_id = cubby_get_text(call->data, "run_id");
    CUBBY_LOCK(&call->host->lock);
    for (host_turn *turn = call->host->live_turns; turn; turn = turn->next_live) {
        if (cubby_text_equals(run_id, turn->id) &&
            turn->link.rpc == rpc_request_link(call->request)) {
            call->turn = turn;
            call->next_of_turn = turn->calls;
            turn->calls = call;
        }
    }
}

static void leave_turn(host_call *call) {
    CUBBY_LOCK(&call->host->lock);
    if (call->turn) {
        host_call **slot = &call->turn->calls;
        while (*slot != call) {
            slot = &(*slot)->next_of_turn;
        }
        *slot = call->next_of_turn;
        pthread_cond_broadcast(&call->turn->changed);
    }
}

static void observe_call_take(host_call *call, const char *kind, const char *key,
                              cubby_value *value) {
    host_observe_take(call->host, call->turn, kind,
                      CUBBY_OBJECT_OF({"action", cubby_string(host_call_action(call))},
                                      {"data", cubby_value_ref(call->data)}, {key, value}));
}

int call_dispatch(void *user, rpc_request *request, cubby_value **reply, cubby_error *error) {
    host_call call = {.host = user,
                      .request = request,
                      .data = rpc_request_data(request),
                      .cancel = cubby_cancel_new(rpc_request_cancel(request))};
    if (!call.cancel) {
        return cubby_fail_memory(error);
    }
    join_turn(&call);
    observe_call_take(&call, "call", "reply", NULL);
    const host_options *options = &call.host->options;
    int code = options->intercept ? options->intercept(options->user, &call, reply, error)
                                  : host_call_serve(&call, reply, error);
    if (code >= 0) {
        observe_call_take(&call, "reply", "reply",
                          *reply ? cubby_value_ref(*reply) : cubby_object());
    } else if (call.refusal && code == CUBBY_REMOTE) {
        const cubby_value *message = cubby_get(call.refusal, "message");
        observe_call_take(&call, "reply", "error", cubby_value_ref(message));
        code = rpc_request_fail(request, cubby_as_text(message), cubby_get(call.refusal, "data"));
    } else {
        observe_call_take(&call, "reply", "error", cubby_string(error->message));
    }
    if (code < 0) {
        cubby_value_clear(reply);
    }
    leave_turn(&call);
    cubby_value_free(call.refusal);
    cubby_cancel_free(call.cancel);
    return code;
}

host_turn *host_call_turn(const host_call *call) {
    return call->turn;
}

const char *host_call_action(const host_call *call) {
    return rpc_request_action(call->request);
}

const cubby_value *host_call_data(const host_call *call) {
    return call->data;
}

cubby_wait host_call_wait(const host_call *call) {
    return (cubby_wait){CUBBY_NEVER, call->cancel};
}

int host_call_send(host_call *call, const cubby_value *item, cubby_error *error) {
    rpc_request_stream(call->request);
    return rpc_request_send(call->request, item, host_call_wait(call), error);
}

int host_call_refuse(host_call *call, cubby_text message, const cubby_value *data,
                     cubby_error *error) {
    cubby_value_free(call->refusal);
    call->refusal = CUBBY_OBJECT_OF({"message", cubby_string_text(message)},
                                    {"data", data ? cubby_value_ref(data) : NULL});
    return cubby_fail(error, CUBBY_REMOTE, "%.*s", (int)message.size, message.data);
}

void host_call_disconnect(host_call *call) {
    rpc_close(rpc_request_link(call->request));
}

/* The host's actions: what each is called, takes and gives, and how long it may take. */
#include <cubby/host.h>

#define MAX_PAGE_ITEMS 100

/* A host that gives up says why, so its limit should run out before ours. */
#define RELAY_GRACE_MS 5000

struct cubby_action {
    const char *name;
    int64_t timeout_s;
    const char *api;    /* Its gate in `available_apis`, if it has one. */
    const char *member; /* The part of the reply that is the result; NULL for all of it. */
    cubby_type type;    /* Of the result; CUBBY_NULL for any. */
    bool moves_files;
};

static const struct cubby_action
    MODEL = {"invoke_llm", 120, NULL, NULL, CUBBY_OBJECT},
    STREAM = {"invoke_llm_stream", 120, NULL, NULL, CUBBY_OBJECT},
    TOKENS = {"count_tokens", 30, NULL, "tokens", CUBBY_INT},
    RETRIEVE = {"retrieve_knowledge_base", 120, NULL, "results", CUBBY_ARRAY},
    RERANK = {"invoke_rerank", 60, NULL, "results", CUBBY_ARRAY},
    TOOL_DETAIL = {"get_tool_detail", 30, NULL, "tool", CUBBY_OBJECT},
    TOOL = {"call_tool", 180, NULL, "result", CUBBY_NULL},
    PROMPT = {"get_prompt", 15, "prompt_get", "prompt", CUBBY_ARRAY},
    HISTORY = {"history_page", 30, "history_page", NULL, CUBBY_OBJECT},
    STATE_GET = {"state_get", 15, "state", "value", CUBBY_NULL},
    STATE_SET = {"state_set", 15, "state", NULL, CUBBY_OBJECT},
    RUN_STATUS = {"run_get", 15, "run_get", NULL, CUBBY_OBJECT},
    STEERING = {"steering_pull", 15, "steering_pull", "items", CUBBY_ARRAY},
    BOX_STATUS = {"get_box_status", 180, "box", NULL, CUBBY_OBJECT},
    BOX_ACQUIRE = {"acquire_box", 180, "box", "id", CUBBY_STRING},
    BOX_BIND = {"bind_box", 180, "box", "outbox", CUBBY_STRING},
    BOX_IMPORT = {"import_box_attachments", 180, "box", "items", CUBBY_ARRAY, true},
    BOX_EXPORT = {"export_box_files", 180, "box", NULL, CUBBY_OBJECT, true},
    SEND_FILES = {"call_platform_api", 15, NULL, "result", CUBBY_NULL, true};

void cubby_request_clear(cubby_request *request) {
    cubby_call_clear(&request->call);
    cubby_value_clear(&request->data);
    request->action = NULL;
}

bool cubby_host_offers(const cubby_run *run, const char *name) {
    const cubby_value *apis = cubby_get_path(cubby_run_context(run), "context.available_apis");
    return cubby_get_bool(apis, name, false);
}

static int64_t usual_timeout_ms(const struct cubby_action *action) {
    return action->timeout_s * 1000 + RELAY_GRACE_MS;
}

/* A host that states its cap on files gives up by itself on one that has stalled. */
static bool is_timed_by_host(const cubby_request *request, const cubby_run *run) {
    return request->action->moves_files &&
           request->timeout_ms == usual_timeout_ms(request->action) &&
           cubby_as_int(cubby_get_path(cubby_run_context(run), "runtime.metadata.max_file_bytes"),
                        0) > 0;
}

void cubby_request_send(cubby_request *request, cubby_run *run, cubby_wait wait) {
    const struct cubby_action *action = request->action;
    if (action->api && !cubby_host_offers(run, action->api)) {
        cubby_fail(&request->unsent, CUBBY_DENIED, "the host does not offer %s to this run",
                   action->name);
        return;
    }
    cubby_call_start(run, action->name, request->data, cubby_wait_within(wait, request->timeout_ms),
                     &request->call, &request->unsent);
    request->deadline_ms =
        is_timed_by_host(request, run) ? CUBBY_NEVER : cubby_now_ms() + request->timeout_ms;
    cubby_value_clear(&request->data);
}

/* Checks that the request was sent, and shortens `wait` to its limit. */
static int request_ready(const cubby_request *request, cubby_wait *wait, cubby_error *error) {
    if (!request->call) {
        return request->unsent.code < 0
                   ? cubby_fail(error, request->unsent.code, "%s", request->unsent.message)
                   : cubby_fail(error, CUBBY_INVALID, "the request was not sent");
    }
    if (request->deadline_ms < wait->deadline_ms) {
        wait->deadline_ms = request->deadline_ms;
    }
    return 0;
}

int cubby_request_finish(cubby_request *request, cubby_wait wait, cubby_value **result,
                         cubby_error *error) {
    CUBBY_TRY(request_ready(request, &wait, error));
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(cubby_call_finish(request->call, wait, &reply, error));
    const struct cubby_action *action = request->action;
    const cubby_value *found = action->member ? cubby_get(reply, action->member) : reply;
    if (action->type != CUBBY_NULL && !cubby_value_is(found, action->type)) {
        return cubby_fail(error, CUBBY_INVALID, "the host's reply to %s has %s for %s, not %s",
                          action->name, cubby_type_name(cubby_value_type(found)),
                          action->member ? action->member : "data", cubby_type_name(action->type));
    }
    if (result) {
        *result = cubby_value_ref(found);
    }
    return 0;
}

int cubby_request_next(cubby_request *request, cubby_wait wait, cubby_value **item,
                       cubby_error *error) {
    CUBBY_TRY(request_ready(request, &wait, error));
    int status = cubby_call_next(request->call, wait, item, error);
    if (status > 0) {
        request->deadline_ms = cubby_now_ms() + request->timeout_ms;
    }
    return status;
}

int cubby_request_call(cubby_request *request, cubby_run *run, cubby_wait wait,
                       cubby_value **result, cubby_error *error) {
    cubby_request_send(request, run, wait);
    return cubby_request_finish(request, wait, result, error);
}

static cubby_request request_take(const struct cubby_action *action, cubby_value *data) {
    return (cubby_request){action, data, usual_timeout_ms(action)};
}

static cubby_request model_request(const struct cubby_action *action,
                                   const cubby_model_query *query) {
    const char *reasoning = query->reasoning ? query->reasoning : "provider_default";
    cubby_value *data = CUBBY_OBJECT_OF(
        {"llm_model_uuid", cubby_string(query->model)},
        {"messages", cubby_value_ref(query->messages)},
        {"funcs", query->tools ? cubby_value_ref(query->tools) : cubby_array()},
        {"extra_args", cubby_object()}, {"reasoning_level", cubby_string(reasoning)},
        {"remove_think", action == &TOKENS ? NULL : cubby_bool(query->remove_think)});
    cubby_request request = request_take(action, data);
    if (query->timeout_ms > 0) {
        cubby_object_set_take(data, "timeout", cubby_int((query->timeout_ms + 999) / 1000));
        request.timeout_ms = query->timeout_ms + RELAY_GRACE_MS;
    }
    return request;
}

cubby_request cubby_request_model(const cubby_model_query *query) {
    return model_request(&MODEL, query);
}

cubby_request cubby_request_stream(const cubby_model_query *query) {
    return model_request(&STREAM, query);
}

cubby_request cubby_request_tokens(const cubby_model_query *query) {
    return model_request(&TOKENS, query);
}

cubby_request cubby_request_retrieve(const char *base, cubby_text query, int64_t top_k) {
    return request_take(&RETRIEVE,
                        CUBBY_OBJECT_OF({"kb_id", cubby_string(base)},
                                        {"query_text", cubby_string_text(query)},
                                        {"top_k", cubby_int(top_k)}, {"filters", cubby_object()}));
}

cubby_request cubby_request_rerank(const char *model, cubby_text query,
                                   const cubby_value *documents, int64_t top_k) {
    return request_take(&RERANK, CUBBY_OBJECT_OF({"rerank_model_uuid", cubby_string(model)},
                                                 {"query", cubby_string_text(query)},
                                                 {"documents", cubby_value_ref(documents)},
                                                 {"top_k", cubby_int(top_k)}));
}

cubby_request cubby_request_tool_detail(const char *name) {
    return request_take(&TOOL_DETAIL, CUBBY_OBJECT_OF({"tool_name", cubby_string(name)}));
}

cubby_request cubby_request_tool(const char *name, const cubby_value *parameters) {
    return request_take(&TOOL, CUBBY_OBJECT_OF({"tool_name", cubby_string(name)},
                                               {"parameters", cubby_value_ref(parameters)}));
}

cubby_request cubby_request_prompt(void) {
    return request_take(&PROMPT, NULL);
}

cubby_request cubby_request_history(const char *conversation, const char *after, int64_t limit) {
    return request_take(
        &HISTORY,
        CUBBY_OBJECT_OF({"conversation_id", cubby_string(conversation)},
                        {"direction", cubby_string(after ? "forward" : "backward")},
                        {"before_cursor", cubby_null()}, {"after_cursor", cubby_string(after)},
                        {"limit", cubby_int(limit < MAX_PAGE_ITEMS ? limit : MAX_PAGE_ITEMS)}));
}

cubby_request cubby_request_state_get(const char *scope, const char *key) {
    return request_take(
        &STATE_GET, CUBBY_OBJECT_OF({"scope", cubby_string(scope)}, {"key", cubby_string(key)}));
}

cubby_request cubby_request_state_set(const char *scope, const char *key,
                                      const cubby_value *value) {
    return request_take(&STATE_SET,
                        CUBBY_OBJECT_OF({"scope", cubby_string(scope)}, {"key", cubby_string(key)},
                                        {"value", cubby_value_ref(value)}));
}

cubby_request cubby_request_run_status(const char *run_id) {
    return request_take(&RUN_STATUS, CUBBY_OBJECT_OF({"target_run_id", cubby_string(run_id)}));
}

cubby_request cubby_request_steering(void) {
    return request_take(&STEERING, CUBBY_OBJECT_OF({"mode", cubby_string("all")}));
}

cubby_request cubby_request_box_status(void) {
    return request_take(&BOX_STATUS, NULL);
}

cubby_request cubby_request_box_acquire(const char *reuse_key) {
    return request_take(&BOX_ACQUIRE, CUBBY_OBJECT_OF({"reuse_key", cubby_string(reuse_key)},
                                                      {"options", cubby_object()}));
}

cubby_request cubby_request_box_bind(const char *box_id) {
    return request_take(&BOX_BIND, CUBBY_OBJECT_OF({"box_id", cubby_string(box_id)}));
}

cubby_request cubby_request_box_import(const cubby_value *refs) {
    return request_take(&BOX_IMPORT, CUBBY_OBJECT_OF({"attachment_ids", cubby_value_ref(refs)}));
}

cubby_request cubby_request_box_export(const cubby_value *paths) {
    return request_take(&BOX_EXPORT, CUBBY_OBJECT_OF({"paths", cubby_value_ref(paths)}));
}

cubby_request cubby_request_send_files(const cubby_value *file_ids) {
    return request_take(&SEND_FILES,
                        CUBBY_OBJECT_OF({"action", cubby_string("send_message")},
                                        {"context_tool", cubby_string("event_reply")},
                                        {"params", CUBBY_OBJECT_OF({"message", cubby_array()})},
                                        {"file_ids", cubby_value_ref(file_ids)}));
}

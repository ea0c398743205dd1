/* The calls that reach a model or a knowledge base. */
#include "tools/host/internal.h"
#include "tools/model/model.h"

static int find_model(host_call *call, const char *operation, model **found, cubby_error *error) {
    const char *id = cubby_get_string(call->data, "llm_model_uuid", "");
    CUBBY_TRY(grants_check(call->turn, "model", id, operation, NULL, error));
    if (!(*found = grants_model(call->turn, id))) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "LLM model with llm_model_uuid %s not found", id);
    }
    return 0;
}

int serve_invoke_llm(host_call *call, cubby_value **reply, cubby_error *error) {
    model *model = NULL;
    CUBBY_TRY(find_model(call, "invoke", &model, error));
    CUBBY_AUTO_VALUE cubby_value *facts = host_turn_facts(call->turn);
    return model_invoke(model, &(model_call){call->data, facts, call->wait}, reply, error);
}

static int send_item(void *user, const cubby_value *item, cubby_error *error) {
    return host_call_send(user, item, error);
}

int serve_invoke_llm_stream(host_call *call, cubby_value **reply, cubby_error *error) {
    (void)reply;
    model *model = NULL;
    CUBBY_TRY(find_model(call, "stream", &model, error));
    CUBBY_AUTO_VALUE cubby_value *facts = host_turn_facts(call->turn);
    rpc_request_stream(call->request);
    return model_stream(model, &(model_call){call->data, facts, call->wait}, send_item, call,
                        error);
}

int serve_count_tokens(host_call *call, cubby_value **reply, cubby_error *error) {
    model *model = NULL;
    CUBBY_TRY(find_model(call, "count_tokens", &model, error));
    *reply = CUBBY_OBJECT_OF({"tokens", cubby_int(model_count_tokens(call->data))});
    return 0;
}

/* This host has no rerank model and no knowledge base. An overlay may grant one, which an
 * interceptor then plays. */

int serve_invoke_rerank(host_call *call, cubby_value **reply, cubby_error *error) {
    (void)reply;
    const char *id = cubby_get_string(call->data, "rerank_model_uuid", "");
    CUBBY_TRY(grants_check(call->turn, "model", id, "rerank", NULL, error));
    return cubby_fail(error, CUBBY_NOT_FOUND, "Rerank model with rerank_model_uuid %s not found",
                      id);
}

int serve_retrieve(host_call *call, cubby_value **reply, cubby_error *error) {
    (void)reply;
    const char *id = cubby_get_string(call->data, "kb_id", "");
    CUBBY_TRY(grants_check(call->turn, "knowledge_base", id, "retrieve", NULL, error));
    return cubby_fail(error, CUBBY_NOT_FOUND, "Knowledge base %s not found", id);
}

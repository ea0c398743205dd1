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

static void count_call(host_call *call, const cubby_value *usage) {
    CUBBY_LOCK(&call->host->lock);
    token_use_add(&call->turn->tokens, usage);
}

int serve_invoke_llm(host_call *call, cubby_value **reply, cubby_error *error) {
    model *model = NULL;
    CUBBY_TRY(find_model(call, "invoke", &model, error));
    CUBBY_AUTO_VALUE cubby_value *facts = host_turn_facts(call->turn);
    CUBBY_TRY(model_invoke(model, &(model_call){call->data, facts, call->wait}, reply, error));
    count_call(call, cubby_get(*reply, "usage"));
    return 0;
}

struct stream {
    host_call *call;
    bool begun;
    cubby_value *usage;
};

static int send_item(void *user, const cubby_value *item, cubby_error *error) {
    struct stream *stream = user;
    stream->begun = true;
    if (cubby_get(item, "usage")) {
        cubby_value_free(stream->usage);
        stream->usage = cubby_value_ref(cubby_get(item, "usage"));
    }
    return host_call_send(stream->call, item, error);
}

int serve_invoke_llm_stream(host_call *call, cubby_value **reply, cubby_error *error) {
    (void)reply;
    model *model = NULL;
    CUBBY_TRY(find_model(call, "stream", &model, error));
    CUBBY_AUTO_VALUE cubby_value *facts = host_turn_facts(call->turn);
    rpc_request_stream(call->request);
    struct stream stream = {call};
    int code = model_stream(model, &(model_call){call->data, facts, call->wait}, send_item, &stream,
                            error);
    if (stream.begun) {
        count_call(call, stream.usage);
    }
    cubby_value_free(stream.usage);
    return code;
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

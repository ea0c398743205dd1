/* The calls that reach a model or a knowledge base. */
#include "tools/host/internal.h"
#include "tools/host/turn/spending.h"
#include "tools/model/model.h"

static int find_model(host_call *call, const char *operation, model **found, cubby_error *error) {
    const char *id = cubby_get_string(call->data, "llm_model_uuid", "");
    CUBBY_TRY(grants_check(call->turn, "model", id, operation, NULL, error));
    if (!(*found = grants_model(call->turn, id))) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "LLM model with llm_model_uuid %s not found", id);
    }
    return 0;
}

/* The words are for the chat, and the data tells them from a provider's. A woken turn has a summary
 * of what it was for. */
static int begin_call(host_call *call, spending *begun, cubby_error *error) {
    cubby_error refusal;
    if (spending_begin(call->turn, model_count_tokens(call->data), begun, &refusal) == 0) {
        return 0;
    }
    const char *summary = cubby_get_string(call->turn->message, "summary", "");
    CUBBY_AUTO_VALUE cubby_value *words = cubby_string_printf("%s %s", summary, refusal.message);
    CUBBY_AUTO_VALUE cubby_value *data = CUBBY_OBJECT_OF({"ends_run", cubby_bool(true)});
    return host_call_refuse(call, cubby_text_trim(cubby_as_text(words)), data, error);
}

/* What a model has given so far. */
struct answer {
    host_call *call;
    bool begun;
    cubby_value *usage;
    int64_t weight;
};

/* A server that refuses a request charges nothing. One that we hang up on has read it. */
static void end_call(const spending *begun, int code, struct answer *answer) {
    bool is_free =
        !answer->begun && cubby_wait_check(answer->call->wait, "the model", NULL) == 0 && code < 0;
    token_use used = token_use_of_call(answer->usage, begun->charged.estimated +
                                                          model_tokens_of_weight(answer->weight));
    spending_end(begun, is_free ? &(token_use){0} : &used);
    cubby_value_clear(&answer->usage);
}

int serve_invoke_llm(host_call *call, cubby_value **reply, cubby_error *error) {
    model *model = NULL;
    spending begun;
    CUBBY_TRY(find_model(call, "invoke", &model, error));
    CUBBY_TRY(begin_call(call, &begun, error));
    CUBBY_AUTO_VALUE cubby_value *facts = host_turn_facts(call->turn);
    int code = model_invoke(model, &(model_call){call->data, facts, call->wait}, reply, error);
    struct answer answer = {call, code == 0};
    if (code == 0) {
        answer.usage = cubby_value_ref(cubby_get(*reply, "usage"));
        answer.weight = model_weigh_answer(cubby_get(*reply, "message"));
    }
    end_call(&begun, code, &answer);
    return code;
}

static int send_item(void *user, const cubby_value *item, cubby_error *error) {
    struct answer *answer = user;
    answer->begun = true;
    answer->weight += model_weigh_answer(cubby_get(item, "chunk"));
    if (cubby_get(item, "usage")) {
        cubby_value_free(answer->usage);
        answer->usage = cubby_value_ref(cubby_get(item, "usage"));
    }
    return host_call_send(answer->call, item, error);
}

int serve_invoke_llm_stream(host_call *call, cubby_value **reply, cubby_error *error) {
    (void)reply;
    model *model = NULL;
    spending begun;
    CUBBY_TRY(find_model(call, "stream", &model, error));
    CUBBY_TRY(begin_call(call, &begun, error));
    CUBBY_AUTO_VALUE cubby_value *facts = host_turn_facts(call->turn);
    rpc_request_stream(call->request);
    struct answer answer = {call};
    int code = model_stream(model, &(model_call){call->data, facts, call->wait}, send_item, &answer,
                            error);
    end_call(&begun, code, &answer);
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

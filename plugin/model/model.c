/* One turn: each model in order until one commits, streamed or whole. */
#include "plugin/model/model.h"

#include "plugin/model/answer.h"

#include <cubby/log.h>
#include <string.h>

/* For an answer or a chunk in a run with no deadline. A local model can be this slow. */
#define UNTIMED_LIMIT_MS 600000

/* A host reports an overflow in words only, and in the operator's language. */
static const char *const OVERFLOW_WORDS[] = {
    "Context length exceeded",
    "上下文长度超限",
    "上下文長度超出限制",
    "コンテキスト長の上限を超えました",
    "Se superó el límite de contexto",
    "Превышена длина контекста",
    "Đã vượt quá độ dài ngữ cảnh",
    "ความยาวบริบทเกินขีดจำกัด",
};

static bool is_overflow(const cubby_error *error) {
    for (size_t i = 0; i < CUBBY_COUNT(OVERFLOW_WORDS); i++) {
        if (strstr(error->message, OVERFLOW_WORDS[i])) {
            return true;
        }
    }
    return false;
}

void models_clear(struct models *models) {
    cubby_value_clear(&models->choices);
    usage_clear(&models->usage);
}

static cubby_model_query query_for(const struct models *models, const cubby_value *choice,
                                   const cubby_value *messages, const cubby_value *tools) {
    cubby_wait wait = models->link->wait;
    return (cubby_model_query){
        .model = cubby_get_string(choice, "id", ""),
        .messages = messages,
        .tools = tools,
        .reasoning = cubby_get_string(choice, "reasoning", NULL),
        .remove_think = models->remove_think,
        .timeout_ms = wait.deadline_ms == CUBBY_NEVER ? UNTIMED_LIMIT_MS : cubby_wait_left_ms(wait),
    };
}

cubby_model_query models_primary_query(const struct models *models, const cubby_value *messages,
                                       const cubby_value *tools) {
    return query_for(models, cubby_at(models->choices, 0), messages, tools);
}

static int ask_whole(struct models *models, const cubby_model_query *query, struct answer *answer,
                     cubby_value **usage, cubby_error *error) {
    CUBBY_AUTO_REQUEST cubby_request request = cubby_request_model(query);
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    CUBBY_TRY(link_call(models->link, &request, &reply, error));
    const cubby_value *message = cubby_get(reply, "message");
    if (!cubby_value_is(message, CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_INVALID, "the reply holds no message");
    }
    *usage = cubby_value_ref(cubby_get(reply, "usage"));
    CUBBY_TRY(answer_add_message(answer, message, error));
    output_add_text(models->output, cubby_buffer_text(&answer->text));
    return 0;
}

/* Gives 1 with the stream's next item, or 0 at its end. Held-back text goes out meanwhile. */
static int next_item(struct models *models, cubby_request *request, cubby_value **item,
                     cubby_error *error) {
    for (int ready = 0; !ready;) {
        output_flush(models->output);
        size_t index = 0;
        ready = link_wait(models->link, &request, 1, output_due_ms(models->output), &index, error);
        CUBBY_TRY(ready);
    }
    return cubby_request_next(request, models->link->wait, item, error);
}

static int ask_streaming(struct models *models, const cubby_model_query *query,
                         struct answer *answer, cubby_value **usage, cubby_error *error) {
    CUBBY_AUTO_REQUEST cubby_request request = cubby_request_stream(query);
    link_send(models->link, &request);
    for (size_t shown = 0;;) {
        CUBBY_AUTO_VALUE cubby_value *item = NULL;
        int more = next_item(models, &request, &item, error);
        CUBBY_TRY(more);
        if (!more) {
            break;
        }
        if (cubby_value_is(cubby_get(item, "usage"), CUBBY_OBJECT)) {
            cubby_value_free(*usage);
            *usage = cubby_value_ref(cubby_get(item, "usage"));
        }
        CUBBY_TRY(answer_add_chunk(answer, cubby_get(item, "chunk"), error));
        if (answer->committed) {
            cubby_text all = cubby_buffer_text(&answer->text);
            output_add_text(models->output, (cubby_text){all.data + shown, all.size - shown});
            shown = all.size;
        }
    }
    if (!answer->committed) {
        return cubby_fail(error, CUBBY_REMOTE, "the stream ended with no answer");
    }
    return answer->final
               ? 0
               : cubby_fail(error, CUBBY_REMOTE, "the stream ended before its final chunk");
}

static int ask_one(struct models *models, const cubby_value *choice, const cubby_value *messages,
                   const cubby_value *tools, cubby_value **message, cubby_error *error) {
    AUTO_ANSWER struct answer answer;
    answer_init(&answer);
    CUBBY_AUTO_VALUE cubby_value *usage = NULL;
    cubby_model_query query = query_for(models, choice, messages, tools);
    bool streams = models->output->streams && cubby_get_bool(choice, "streams", true);
    int status = (streams ? ask_streaming : ask_whole)(models, &query, &answer, &usage, error);
    models->committed = answer.committed;
    if (answer.committed || usage) {
        usage_add(&models->usage, usage);
    }
    if (status < 0) {
        return cubby_error_prefix(error, "model %s", query.model);
    }
    models->serving = choice;
    models->turn_tokens = usage_turn_tokens(usage);
    *message = answer_message(&answer);
    return 0;
}

int models_ask(struct models *models, const cubby_value *messages, const cubby_value *tools,
               cubby_value **message, cubby_error *error) {
    size_t count = models->serving ? 1 : cubby_count(models->choices);
    bool all_overflowed = true;
    models->overflowed = false;
    for (size_t i = 0;; i++) {
        const cubby_value *choice =
            models->serving ? models->serving : cubby_at(models->choices, i);
        int status = ask_one(models, choice, messages, tools, message, error);
        if (status == 0 || models->committed || link_check_stop(models->link, NULL) < 0) {
            return status;
        }
        all_overflowed &= is_overflow(error);
        if (i + 1 >= count) {
            models->overflowed = all_overflowed;
            return status;
        }
        cubby_log(CUBBY_LOG_WARNING, "run %s: trying the next model after %s",
                  cubby_run_id(models->link->run), error->message);
    }
}

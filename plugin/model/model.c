/* One turn of one model, streamed or whole. */
#include "plugin/model/model.h"

#include "plugin/context/inert.h"
#include "plugin/context/layout.h"
#include "plugin/model/answer.h"

#include <cubby/log.h>
#include <string.h>

/* For an answer or a chunk in a run with no deadline. A local model can be this slow. */
#define UNTIMED_LIMIT_MS 1800000

void models_clear(struct models *models) {
    cubby_value_clear(&models->choices);
    cubby_value_clear(&models->broken_off);
    usage_clear(&models->usage);
}

cubby_model_query models_query(const struct models *models, const cubby_value *choice,
                               const cubby_value *messages, const cubby_value *tools) {
    cubby_wait wait = models->link->wait;
    return (cubby_model_query){
        .model = cubby_get_string(choice, "id", ""),
        .messages = messages,
        .tools = tools,
        .reasoning = cubby_get_string(choice, "reasoning", NULL),
        /* LangBot's own removal drops all that follows a mention of <think>. */
        .remove_think = false,
        .timeout_ms = wait.deadline_ms == CUBBY_NEVER ? UNTIMED_LIMIT_MS : cubby_wait_left_ms(wait),
    };
}

static void show_new_text(struct models *models, const struct answer *answer, bool more) {
    cubby_text all = cubby_buffer_text(&answer->text);
    written_call_scan(&models->scan, all, false);
    if (answer->committed) {
        CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        models->shown += inert_append_answer(
            &text, (cubby_text){all.data + models->shown, models->scan.clean - models->shown},
            more);
        output_add_text(models->output, cubby_buffer_text(&text));
    }
}

/* Once the text is whole: ends it before a call that is written in it. The rest may be shown. */
static void drop_written_call(struct models *models, struct answer *answer) {
    written_call_scan(&models->scan, cubby_buffer_text(&answer->text), true);
    if (models->scan.found) {
        models->wrote_call = true;
        cubby_buffer_truncate(&answer->text, models->scan.clean);
    }
    models->scan = (struct written_call){0};
}

/* The host may end a run, as for a daily cap. That is no fault of the model's or of the request's,
 * so nothing else is tried. */
static int heed_host(struct models *models, const cubby_request *request, int status,
                     cubby_error *error) {
    const cubby_value *failure =
        status == CUBBY_REMOTE && request->call ? cubby_call_failure(request->call) : NULL;
    if (models->link->refusal || !cubby_as_bool(cubby_get_path(failure, "data.ends_run"), false)) {
        return status;
    }
    models->link->refusal = cubby_string_text(cubby_get_text(failure, "message"));
    return link_check_stop(models->link, error);
}

static int ask_whole(struct models *models, cubby_request *request, struct answer *answer,
                     cubby_value **usage, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    int status = link_call(models->link, request, &reply, error);
    CUBBY_TRY(heed_host(models, request, status, error));
    const cubby_value *message = cubby_get(reply, "message");
    if (!cubby_value_is(message, CUBBY_OBJECT)) {
        return cubby_fail(error, CUBBY_INVALID, "the reply holds no message");
    }
    *usage = cubby_value_ref(cubby_get(reply, "usage"));
    return answer_add_message(answer, message, error);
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

static int ask_streaming(struct models *models, cubby_request *request, bool shows,
                         struct answer *answer, cubby_value **usage, cubby_error *error) {
    link_send(models->link, request);
    for (;;) {
        CUBBY_AUTO_VALUE cubby_value *item = NULL;
        int more = next_item(models, request, &item, error);
        if (more <= 0) {
            return heed_host(models, request, more, error);
        }
        if (cubby_value_is(cubby_get(item, "usage"), CUBBY_OBJECT)) {
            cubby_value_free(*usage);
            *usage = cubby_value_ref(cubby_get(item, "usage"));
        }
        CUBBY_TRY(answer_add_chunk(answer, cubby_get(item, "chunk"), error));
        if (shows) {
            show_new_text(models, answer, true);
        }
    }
}

/* A reply that was cut before it said anything is the user's to hear of, if no model is left. */
static int finish(struct models *models, struct answer *answer, bool last, cubby_error *error) {
    answer_end(answer);
    drop_written_call(models, answer);
    const char *reason = cubby_get_string(answer->fields, "finish_reason", "none");
    if (!answer->committed && !(answer->cut && last)) {
        return cubby_fail(error, CUBBY_REMOTE, "the stream ended with no answer%s%.64s",
                          answer->cut ? ", for the reason " : "", answer->cut ? reason : "");
    }
    if (!answer->final) {
        return cubby_fail(error, CUBBY_REMOTE, "the stream ended before its final chunk");
    }
    if (answer->cut) {
        cubby_log(CUBBY_LOG_WARNING, "run %s: the model's reply was cut off, for the reason %.64s",
                  cubby_run_id(models->link->run), reason);
    }
    answer_tell_cut(answer);
    show_new_text(models, answer, false);
    return 0;
}

int models_ask_one(struct models *models, const cubby_value *choice, const cubby_model_query *query,
                   bool last, cubby_value **message, cubby_error *error) {
    AUTO_ANSWER struct answer answer;
    answer_init(&answer, models->remove_think);
    models->shown = 0;
    models->scan = (struct written_call){query->tools, models->allows_examples};
    models->wrote_call = false;
    CUBBY_AUTO_VALUE cubby_value *usage = NULL;
    bool streams = models->output->streams && cubby_get_bool(choice, "streams", true);
    CUBBY_AUTO_REQUEST cubby_request request =
        streams ? cubby_request_stream(query) : cubby_request_model(query);
    int status = streams ? ask_streaming(models, &request, true, &answer, &usage, error)
                         : ask_whole(models, &request, &answer, &usage, error);
    status = status < 0 ? status : finish(models, &answer, last, error);
    drop_written_call(models, &answer);
    models->committed = answer.committed;
    if (answer.committed || usage) {
        usage_add(&models->usage, usage);
    }
    cubby_value_free(models->broken_off);
    models->broken_off = status == CUBBY_REMOTE ? answer_broken_off(&answer) : NULL;
    if (status < 0) {
        return cubby_error_prefix(error, "model %s", query->model);
    }
    models->serving = choice;
    models->turn_tokens = usage_turn_tokens(usage);
    CUBBY_AUTO_VALUE cubby_value *given = answer_message(&answer);
    *message = layout_restore_answer(given);
    return 0;
}

int models_ask_aside(struct models *models, const cubby_model_query *query, bool streams,
                     cubby_value **text, cubby_value **usage, cubby_error *error) {
    AUTO_ANSWER struct answer answer;
    answer_init(&answer, true);
    CUBBY_AUTO_REQUEST cubby_request request =
        streams ? cubby_request_stream(query) : cubby_request_model(query);
    request.timeout_ms = query->timeout_ms;
    CUBBY_TRY(streams ? ask_streaming(models, &request, false, &answer, usage, error)
                      : ask_whole(models, &request, &answer, usage, error));
    answer_end(&answer);
    if (!answer.final) {
        return cubby_fail(error, CUBBY_REMOTE, "the stream ended before its final chunk");
    }
    *text = cubby_string_take(&answer.text);
    return 0;
}

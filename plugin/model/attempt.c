/* What is tried, and in which order, until a model answers. */
#include "plugin/model/attempt.h"

#include "plugin/memory/withheld.h"
#include "plugin/model/refusal.h"
#include "plugin/sight/vision.h"

#include <cubby/log.h>

struct attempt {
    struct budget *budget;
    struct context *context;
    bool last; /* No other model will be tried. */
    cubby_value **message;
};

static bool may_go_on(struct models *models) {
    return !models->committed && link_check_stop(models->link, NULL) == 0;
}

static int send_messages(const struct attempt *attempt, const cubby_value *messages,
                         cubby_error *error) {
    struct budget *budget = attempt->budget;
    const cubby_value *choice = budget->window.choice;
    cubby_model_query query = models_query(budget->models, choice, messages, budget->tools);
    CUBBY_TRY(
        models_ask_one(budget->models, choice, &query, attempt->last, attempt->message, error));
    window_check_cut(&budget->window, budget->models->usage.prompt_tokens, messages, budget->tools);
    return 0;
}

/* A host may hide that an image was refused, or call a large one an overflow. */
static int ask(const struct attempt *attempt, cubby_error *error) {
    struct models *models = attempt->budget->models;
    CUBBY_AUTO_VALUE cubby_value *messages = budget_messages(attempt->budget, attempt->context);
    if (!vision_any_image(messages)) {
        return send_messages(attempt, messages, error);
    }
    bool sees =
        vision_has(models->link, cubby_get_string(attempt->budget->window.choice, "id", ""));
    if (sees) {
        int status = send_messages(attempt, messages, error);
        if (status == 0 || !may_go_on(models) || refusal_window(error) > 0) {
            return status;
        }
    }
    CUBBY_AUTO_VALUE cubby_value *fewer = context_messages_without_tool_images(attempt->context);
    CUBBY_AUTO_VALUE cubby_value *plain = vision_without_images(fewer);
    CUBBY_TRY(send_messages(attempt, plain, error));
    models->link->blind = true;
    return 0;
}

/* Asks again with less for as long as the request is too long and can shrink. */
static int ask_until_it_fits(const struct attempt *attempt, cubby_error *error) {
    struct budget *budget = attempt->budget;
    struct models *models = budget->models;
    int status = ask(attempt, error);
    /* If the model answers a few words, the failure may only have been a passing one. */
    if (status < 0 && may_go_on(models) && refusal_read(error) == REFUSAL_UNEXPLAINED &&
        window_may_be_cause(&budget->window, budget_count(budget, attempt->context), error)) {
        status = ask(attempt, error);
    }
    while (status < 0 && may_go_on(models)) {
        int64_t tokens = budget_count(budget, attempt->context);
        models->overflowed = window_is_cause(&budget->window, tokens, error);
        if (!models->overflowed || !budget_tighten(budget, attempt->context, tokens, error)) {
            break;
        }
        models->overflowed = false;
        status = ask(attempt, error);
    }
    return status;
}

static int ask_model(const struct attempt *attempt, const cubby_value *choice, cubby_error *error) {
    struct budget *budget = attempt->budget;
    budget->models->overflowed = false;
    budget_begin(budget, attempt->context, choice);
    int status = ask_until_it_fits(attempt, error);
    budget_end(budget, attempt->context, status == 0);
    return status;
}

static int ask_each_model(struct budget *budget, struct context *context, cubby_value **message,
                          cubby_error *error) {
    struct models *models = budget->models;
    for (size_t i = 0;; i++) {
        bool last = models->serving || i + 1 >= cubby_count(models->choices);
        int status = ask_model(&(struct attempt){budget, context, last, message},
                               models->serving ?: cubby_at(models->choices, i), error);
        if (status == 0 || last || !may_go_on(models)) {
            return models->overflowed
                       ? cubby_error_prefix(error, "the model's window is too small, even for the "
                                                   "prompt and the tools")
                       : status;
        }
        cubby_log(CUBBY_LOG_WARNING, "run %s: trying the next model after %s",
                  cubby_run_id(models->link->run), error->message);
    }
}

/* A model that has answered in this run has taken the history. */
static bool history_may_be_cause(struct models *models, int status, const cubby_error *error) {
    return status < 0 && !models->serving && may_go_on(models) &&
           refusal_read(error) == REFUSAL_UNEXPLAINED;
}

int attempt_answer(struct budget *budget, struct context *context, cubby_value **message,
                   cubby_error *error) {
    struct models *models = budget->models;
    int status = ask_each_model(budget, context, message, error);
    CUBBY_AUTO_VALUE cubby_value *suspects =
        history_may_be_cause(models, status, error) ? withheld_suspects(context->history) : NULL;
    if (!suspects || !window_answers(&budget->window)) {
        return status;
    }
    /* Whole once more, so that the end of an outage costs no turn. */
    status = ask_each_model(budget, context, message, error);
    if (!history_may_be_cause(models, status, error)) {
        return status;
    }
    withheld_apply(&context->history, suspects);
    CUBBY_TRY(ask_each_model(budget, context, message, error));
    withheld_store(models->link, suspects);
    return 0;
}

/* What is tried, and in which order, until a model answers. */
#include "plugin/model/attempt.h"

static int ask(struct budget *budget, const struct context *context, cubby_value **message,
               cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *messages = context_messages(context);
    return models_ask(budget->models, messages, budget->tools, message, error);
}

int attempt_answer(struct budget *budget, struct context *context, cubby_value **message,
                   cubby_error *error) {
    budget_fold_history(budget, context);
    budget_fit(budget, context);
    int status = ask(budget, context, message, error);
    if (status < 0 && budget->models->overflowed && budget_tighten(budget, context)) {
        status = ask(budget, context, message, error);
    }
    if (status == 0) {
        budget_note_turn(budget, context);
    } else if (budget->models->overflowed) {
        cubby_error_prefix(error, "set context-window-tokens to the model's window or less");
    }
    return status;
}

/* Getting the model's next message: each model in order, with a request that fits it. */
#ifndef PLUGIN_MODEL_ATTEMPT_H
#define PLUGIN_MODEL_ATTEMPT_H

#include "plugin/context/budget.h"

/* Shows the message's text as it comes. The context is left as the model that answered got it. */
int attempt_answer(struct budget *budget, struct context *context, cubby_value **message,
                   cubby_error *error);

#endif

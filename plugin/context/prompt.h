/* The messages that open every request. Pure. */
#ifndef PLUGIN_CONTEXT_PROMPT_H
#define PLUGIN_CONTEXT_PROMPT_H

#include "plugin/context/context.h"
#include <cubby/zone.h>

struct prompt_extras {
    const cubby_zone *date; /* The zone of the times in messages; NULL if they have none. */
    bool box, platform_tools;
};

/* Fills the context's prompt from a list of messages, and adds a system message with the extras,
 * the skills and the rules of an Agent run. It is the same for each turn of a chat. `run` is the
 * host's context. */
int prompt_build(struct context *context, const cubby_value *messages, const cubby_value *run,
                 struct prompt_extras extras, cubby_error *error);

#endif

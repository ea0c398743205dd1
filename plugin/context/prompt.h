/* The messages that open every request. Pure. */
#ifndef PLUGIN_CONTEXT_PROMPT_H
#define PLUGIN_CONTEXT_PROMPT_H

#include "plugin/context/context.h"
#include "plugin/zone/zone.h"

struct prompt_extras {
    const struct zone *date; /* NULL for none. */
    bool box, platform_tools;
};

/* Fills the context's prompt from a list of messages, adding the extras, the skills and the rules
 * of an Agent run to the first system message. `run` is the host's context. */
int prompt_build(struct context *context, const cubby_value *messages, const cubby_value *run,
                 struct prompt_extras extras, cubby_error *error);

#endif

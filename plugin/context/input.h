/* What arrived from the chat, as messages. Pure; the caller frees what it is given. */
#ifndef PLUGIN_CONTEXT_INPUT_H
#define PLUGIN_CONTEXT_INPUT_H

#include "plugin/link.h"

/* The text of an `input`. */
cubby_value *input_text(const cubby_value *input);

/* A user's message, with its header. `item` is the run's context, or an item of `steering_pull`.
 * `attachments` have been placed in the box, or marked as not in it. */
cubby_value *input_user_message(const struct link *link, const cubby_value *item,
                                const cubby_value *attachments);

/* The facts of the event in a host's context; NULL for a plain message that has none. */
cubby_value *input_event_facts(const cubby_value *run);

#endif

/* Users' messages on their way into a run: its first one, and those sent while it works. */
#ifndef PLUGIN_STEERING_H
#define PLUGIN_STEERING_H

#include "plugin/box/box.h"
#include "plugin/context/context.h"
#include "plugin/output.h"

struct steering {
    struct box *box;
    struct context *context;
    struct output *output;
    cubby_value *notices; /* Lines for the chat, as keys. NULL until there is one. */
    bool warned;          /* The model has been told that quotations are lost. */
};

void steering_clear(struct steering *steering);

/* Shows the model a user's message. `attachments` are as input_message() takes them. */
void steering_add(struct steering *steering, const cubby_value *input,
                  const cubby_value *attachments);

/* Adds what users have sent since the last turn; false if there was nothing. A message from a
 * member who has another box is left out. */
bool steering_pull(struct steering *steering);

/* For a run that has failed: a last look for such messages, whose senders must still be told. */
void steering_abandon(struct steering *steering);

/* What the chat must be told at the end of the run, of the messages and files that did not join it;
 * NULL if nothing. The caller frees it. */
cubby_value *steering_notice(const struct steering *steering);

#endif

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
};

/* Shows the model a user's message. `attachments` are as input_message() takes them. */
void steering_add(struct steering *steering, const cubby_value *input,
                  const cubby_value *attachments);

/* Adds what users have sent since the last turn; false if there was nothing. */
bool steering_pull(struct steering *steering);

#endif
